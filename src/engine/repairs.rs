//! Faults in a server's numbers that the engine works around. What it leaves out is a `DropReason`.

use crate::model::drops::Counts;

/// Its name in snake case is the `reason` that users see, so it is released.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Repair {
    /// A counter began again from 0.
    Reset,
    /// The page was rendered in the middle of an update, so its lines disagree.
    TornScrape,
    /// Readings come from several processes in turn.
    Flapping,
    /// A histogram's sum is infinite, NaN or falling.
    SpoiledSum,
    /// Requests that decoded nothing were given an infinite TPOT.
    InfiniteTpot,
}

pub type RepairCounts = Counts<Repair>;

impl Repair {
    /// What happened and what to do. `None` for what is routine.
    pub fn advice(self) -> Option<&'static str> {
        match self {
            Self::Reset | Self::TornScrape => None,
            Self::Flapping => Some(
                "several workers or replicas have answered at this URL; only one at a time is counted, and \
                 without its history. Scrape each by its own address, or give the workers one PROMETHEUS_MULTIPROC_DIR",
            ),
            Self::SpoiledSum => Some(
                "a histogram's sum is infinite, NaN or falling; its buckets and count are kept, and it has \
                 no sum until the server's is usable again",
            ),
            Self::InfiniteTpot => Some(
                "requests that decoded nothing have an infinite TPOT; they are left out and the sum is \
                 estimated",
            ),
        }
    }
}
