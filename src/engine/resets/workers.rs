//! Tells a series that restarted from one whose readings come from several workers in turn.
//!
//! Workers behind one port each have their own totals, so the readings jump between them: 900, 300, 905,
//! 302. The first fall cannot be told from a restart. What shows workers is the *rebound*, a jump straight
//! back to about the old total. Once they are known, only the highest worker is counted.
//!
//! The examples below follow a fall from 900 to 300.

use super::evidence::ResetEvidence;
use crate::state::record;

/// For how many readings a fall is remembered, and so is the finding that there are several workers.
/// After 30 readings with no sign of them, a fall is a reset again.
const REMEMBERED_READINGS: u8 = 30;
/// A rebound comes within this many readings of the fall. In 300, 301, 302, 303, 905, the jump is traffic.
const REBOUND_WINDOW: u8 = 3;
/// A series that rests at 0 was reloaded, so there only the next reading can be a rebound: 900, 0, 905.
const REBOUND_WINDOW_FROM_ZERO: u8 = 1;
/// A rebound jumps by at least a third of the old total. In 300, 700, 920, the last step of 220 is traffic.
const MIN_JUMP_DIVISOR: f64 = 3.0;
/// A rebound overshoots the old total by under half of its jump. 1,400 is one (500 of 1,100); 1,500 is not.
const MAX_OVERSHOOT_DIVISOR: f64 = 2.0;
/// A rebound that overshoots by under a tenth of its jump is too close for chance, and is held back.
/// 950 is (50 of 650); 1,000 is counted at once (100 of 700).
const CLOSE_OVERSHOOT_DIVISOR: f64 = 10.0;
/// How many rebounds in a row are held back. In 300, 905, 906, 907, 908, the last counts all 608.
const MAX_HELD_REBOUNDS: u8 = 3;
/// A fall to within a hundredth of the last rise undoes that rise: the first worker answers again.
/// In 300, 900, 305 it does; 306 would be a reset.
const UNDONE_RISE_DIVISOR: f64 = 100.0;

#[derive(Debug, Clone, Default)]
pub struct Workers {
    fall: Option<Fall>,
    /// The level before the last reading's growth.
    rose_from: Option<f64>,
    /// For how many more readings there are taken to be several workers.
    several_for: u8,
}

/// The last fall that was taken for a reset.
#[derive(Debug, Clone)]
struct Fall {
    from: f64,
    to: f64,
    /// In readings.
    age: u8,
    /// How many readings since have been back at about `from`.
    rebounds: u8,
}

/// What a reading above the baseline is.
pub enum Rise {
    Growth,
    /// Held back. If it was growth, a later reading includes it.
    Undecided,
    /// Growth of the worker that is counted, after a rebound from another.
    LowerWorker,
    /// Another worker's total, which is counted from here on.
    HigherWorker,
}

impl Workers {
    /// Ages what is remembered. Call it before each reading is judged.
    pub fn next_reading(&mut self, evidence: &ResetEvidence) {
        if evidence.interrupted || evidence.single_process {
            *self = Self::default();
            return;
        }
        self.several_for = self.several_for.saturating_sub(1);
        if let Some(fall) = &mut self.fall {
            fall.age = fall.age.saturating_add(1);
            if fall.age > REMEMBERED_READINGS {
                self.fall = None;
            }
        }
    }

    /// A fall after an interruption is a plain restart, so it is not remembered.
    pub fn note_reset(&mut self, from: f64, to: f64, evidence: &ResetEvidence) {
        self.fall = if evidence.interrupted { None } else { Some(Fall { from, to, age: 0, rebounds: 0 }) };
    }

    pub fn classify_rise(&mut self, baseline: f64, level: f64) -> Rise {
        self.rose_from = Some(baseline);
        let Some(fall) = self.fall.as_mut().filter(|fall| baseline < fall.from) else { return Rise::Growth };
        let jump = level - baseline;
        let overshoot = level - fall.from;
        if overshoot < 0.0 {
            if fall.rebounds == 0 {
                return Rise::Growth;
            }
            self.several_for = REMEMBERED_READINGS;
            return Rise::LowerWorker;
        }
        if self.several_for > 0 {
            self.fall = None;
            self.several_for = REMEMBERED_READINGS;
            return Rise::HigherWorker;
        }
        let window = if fall.to > 0.0 { REBOUND_WINDOW } else { REBOUND_WINDOW_FROM_ZERO };
        let is_rebound = fall.age <= window
            && jump >= fall.from / MIN_JUMP_DIVISOR
            && overshoot < jump / MAX_OVERSHOOT_DIVISOR;
        if fall.rebounds == 0 && !is_rebound {
            return Rise::Growth;
        }
        fall.rebounds = fall.rebounds.saturating_add(1);
        let is_suspect = fall.to > 0.0 && (fall.rebounds > 1 || overshoot < jump / CLOSE_OVERSHOOT_DIVISOR);
        if is_suspect && fall.rebounds <= MAX_HELD_REBOUNDS { Rise::Undecided } else { Rise::Growth }
    }

    /// Whether a reading below the baseline is another worker's.
    pub fn explain_fall(&mut self, baseline: f64, level: f64) -> bool {
        let undoes_rise = self.rose_from.take().is_some_and(|from| {
            from > 0.0 && (0.0..(baseline - from) / UNDONE_RISE_DIVISOR).contains(&(level - from))
        });
        let undoes_rebound = self.fall.as_ref().is_some_and(|fall| fall.rebounds > 0 && level >= fall.to);
        let is_explained = undoes_rise || undoes_rebound || self.several_for > 0;
        if is_explained {
            self.several_for = REMEMBERED_READINGS;
        }
        is_explained
    }
}

impl From<&Workers> for record::Workers {
    fn from(workers: &Workers) -> Self {
        Self {
            fall: workers.fall.as_ref().map(Into::into),
            rose_from: workers.rose_from,
            several_for: workers.several_for.into(),
        }
    }
}

impl From<record::Workers> for Workers {
    fn from(stored: record::Workers) -> Self {
        Self {
            fall: stored.fall.map(Into::into),
            rose_from: stored.rose_from,
            several_for: record::saturating_u8(stored.several_for),
        }
    }
}

impl From<&Fall> for record::Fall {
    fn from(fall: &Fall) -> Self {
        Self { from: fall.from, to: fall.to, age: fall.age.into(), rebounds: fall.rebounds.into() }
    }
}

impl From<record::Fall> for Fall {
    fn from(stored: record::Fall) -> Self {
        Self {
            from: stored.from,
            to: stored.to,
            age: record::saturating_u8(stored.age),
            rebounds: record::saturating_u8(stored.rebounds),
        }
    }
}
