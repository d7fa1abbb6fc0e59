//! Counts of everything that was dropped or repaired, by reason.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Incident {
    BadLine,
    LongLine,
    TooManyLabels,
    TooManySeries,
    UnusableValue,
    UnmatchedSpan,
    TooManySpans,
    Reset,
    Torn,
    Flapping,
    SpoiledSum,
    InfiniteTpot,
}

impl Incident {
    /// Whether data was left out, rather than mended.
    pub fn is_drop(self) -> bool {
        self < Self::Reset
    }

    pub fn reason(self) -> &'static str {
        self.texts().0
    }

    /// What happened and what to do; `None` for what is routine.
    pub fn advice(self) -> Option<&'static str> {
        self.texts().1
    }

    fn texts(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::BadLine => (
                "bad_line",
                Some(
                    "a line is not valid Prometheus text, so its series is skipped; check the page with `promtool check metrics`",
                ),
            ),
            Self::LongLine => (
                "long_line",
                Some("a line is skipped for its length; raise limits.max_line_bytes to keep it"),
            ),
            Self::TooManyLabels => (
                "too_many_labels",
                Some("a series is skipped for its labels; raise limits.max_labels to keep it"),
            ),
            Self::TooManySeries => (
                "too_many_series",
                Some(
                    "new series are skipped; raise limits.max_series, or leave some out with metrics.exclude or metrics.unmapped: drop",
                ),
            ),
            Self::UnusableValue => ("unusable_value", None),
            Self::UnmatchedSpan => ("unmatched_span", None),
            Self::TooManySpans => (
                "too_many_spans",
                Some(
                    "spans are skipped and their requests estimated; raise limits.max_held_spans, or sample",
                ),
            ),
            Self::Reset => ("reset", None),
            Self::Torn => ("torn_scrape", None),
            Self::Flapping => (
                "flapping",
                Some(
                    "counters jump back and forth, so several workers or replicas answer at this URL; only one is counted. Scrape each by its own address, or give the workers one PROMETHEUS_MULTIPROC_DIR",
                ),
            ),
            Self::SpoiledSum => (
                "spoiled_sum",
                Some(
                    "a histogram's sum is infinite, NaN or falling; its buckets and count are kept, and it has no sum until the server's is usable again",
                ),
            ),
            Self::InfiniteTpot => (
                "infinite_tpot",
                Some(
                    "requests that decoded nothing have an infinite TPOT; they are left out and the sum is estimated",
                ),
            ),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tally(BTreeMap<Incident, u64>);

impl Tally {
    pub(super) fn add(&mut self, incident: Incident, times: u64) {
        if times > 0 {
            let count = self.0.entry(incident).or_default();
            *count = count.saturating_add(times);
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Incident, u64)> {
        self.0.iter().map(|(incident, count)| (*incident, *count))
    }

    pub fn of(&self, incident: Incident) -> u64 {
        self.0.get(&incident).copied().unwrap_or_default()
    }
}
