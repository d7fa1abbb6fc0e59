//! Tells a series that restarted from one whose readings come from several workers in turn.
//!
//! The first jump cannot be told from a restart, or from traffic. What gives workers away is the jump back.

use crate::state::record;

/// For how many readings a fall, and the finding that there are several workers, are remembered.
const MEMORY: u8 = 30;
/// Within how many readings of a fall a leap back is suspect, and for how many it is then held back.
const SOON: u8 = 3;

#[derive(Debug, Clone, Default)]
pub struct Workers {
    fall: Option<Fall>,
    /// The level before the last reading's growth.
    rose_from: Option<f64>,
    /// While above 0, the highest worker is followed and lower readings are ignored.
    several: u8,
}

/// The last fall that was taken for a reset.
#[derive(Debug, Clone)]
struct Fall {
    from: f64,
    to: f64,
    age: u8,
    /// How many readings since have been back at about `from`.
    leaps: u8,
}

/// What a reading above the baseline is.
pub enum Rise {
    Growth,
    /// The next few readings will tell; if it was growth, they bring it along.
    Doubtful,
    /// Growth of the worker that was followed, after a doubtful reading from another.
    LowerWorker,
    HigherWorker,
}

impl Workers {
    pub fn next_reading(&mut self, interrupted: bool) {
        self.several = self.several.saturating_sub(1);
        self.fall.take_if(|fall| {
            fall.age = fall.age.saturating_add(1);
            fall.age > MEMORY
        });
        if interrupted {
            *self = Self::default();
        }
    }

    /// After an interruption, a restart is no surprise.
    pub fn note_reset(&mut self, from: f64, to: f64, interrupted: bool) {
        self.fall = (!interrupted).then_some(Fall { from, to, age: 0, leaps: 0 });
    }

    pub fn rise(&mut self, baseline: f64, level: f64) -> Rise {
        self.rose_from = Some(baseline);
        let Some(fall) = self.fall.as_mut().filter(|fall| baseline < fall.from) else { return Rise::Growth };
        let (leap, overshoot) = (level - baseline, level - fall.from);
        // A series that rests at 0 has been reloaded.
        let is_soon = fall.age <= if fall.to > 0.0 { SOON } else { 1 };
        if overshoot < 0.0 && fall.leaps > 0 {
            self.several = MEMORY;
            Rise::LowerWorker
        } else if overshoot < 0.0 {
            Rise::Growth
        } else if self.several > 0 {
            (self.fall, self.several) = (None, MEMORY);
            Rise::HigherWorker
        } else if fall.leaps > 0 || (is_soon && leap >= fall.from / 3.0 && overshoot < leap / 2.0) {
            fall.leaps = fall.leaps.saturating_add(1);
            let is_uncanny = fall.to > 0.0 && (fall.leaps > 1 || overshoot < leap / 10.0);
            if is_uncanny && fall.leaps <= SOON { Rise::Doubtful } else { Rise::Growth }
        } else {
            Rise::Growth
        }
    }

    /// Whether a reading below the baseline is another worker's.
    pub fn explain_fall(&mut self, baseline: f64, level: f64) -> bool {
        let undoes_rise =
            |from: f64| from > 0.0 && (0.0..(baseline - from) / 100.0).contains(&(level - from));
        let is_explained = self.rose_from.take().is_some_and(undoes_rise)
            || self.several > 0
            || self.fall.as_ref().is_some_and(|fall| fall.leaps > 0 && level >= fall.to);
        if is_explained {
            self.several = MEMORY;
        }
        is_explained
    }
}

impl From<&Workers> for record::Workers {
    fn from(workers: &Workers) -> Self {
        Self {
            fall: workers.fall.as_ref().map(Into::into),
            rose_from: workers.rose_from,
            several_for: workers.several.into(),
        }
    }
}

impl From<record::Workers> for Workers {
    fn from(stored: record::Workers) -> Self {
        Self {
            fall: stored.fall.map(Into::into),
            rose_from: stored.rose_from,
            several: record::saturating_u8(stored.several_for),
        }
    }
}

impl From<&Fall> for record::Fall {
    fn from(fall: &Fall) -> Self {
        Self { from: fall.from, to: fall.to, age: fall.age.into(), rebounds: fall.leaps.into() }
    }
}

impl From<record::Fall> for Fall {
    fn from(stored: record::Fall) -> Self {
        Self {
            from: stored.from,
            to: stored.to,
            age: record::saturating_u8(stored.age),
            leaps: record::saturating_u8(stored.rebounds),
        }
    }
}
