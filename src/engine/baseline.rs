//! Turns one series' running total into what it gained since the last reading.
//!
//! When the evidence is unclear an interval is lost, because a made-up spike is worse.

use super::repairs::{Repair, RepairCounts};
use super::workers::{Rise, Workers};
use crate::model::{Bounds, Histogram, Totals};
use crate::state::record;

/// A restart that lands this close under the old total is less likely than a stale read.
const STALE_READ_SHARE: f64 = 0.02;
/// Under an unchanged `_created`, it takes a deeper fall.
const STALE_READ_SHARE_OF_SAME_SERIES: f64 = 0.1;
/// How many readings that lag are ignored.
const PATIENCE: u8 = 30;
/// A process's start time is worked out from the boot time, which can move by a second.
const PROCESS_START_JITTER: f64 = 1.0;

/// What a reading comes with, besides its numbers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Circumstances {
    /// These two are Unix seconds.
    pub created: Option<f64>,
    pub process_start: Option<f64>,
    /// When the page before this one was read, in Unix seconds.
    pub previous_scrape: f64,
    /// A scrape failed or lacked the series since its last reading, as in a restart or a reload.
    pub interrupted: bool,
    /// The page had lines that could not be read.
    pub damaged: bool,
    /// The page ends in this series' number, which may have lost digits.
    pub may_be_cut: bool,
    /// The histogram's lines disagree with each other.
    pub torn: bool,
}

impl Circumstances {
    fn start(&self) -> f64 {
        self.created.or(self.process_start).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Baseline {
    /// A counter's value or a histogram's count.
    level: f64,
    created: Option<f64>,
    process_start: Option<f64>,
    /// The latest start ever read. To go back to it is to reach another worker again.
    newest_start: f64,
    buckets: Option<Buckets>,
    workers: Workers,
    readings_behind: u8,
}

#[derive(Debug, Clone)]
struct Buckets {
    bounds: Bounds,
    cumulative: Vec<u64>,
    /// `None` for a histogram that shows none.
    sum: Option<f64>,
}

/// How a histogram's buckets compare with the last reading's.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Parts {
    Sound,
    /// A bucket lost some of its count.
    Dipped,
    /// A bucket lost most of its count, or the sum fell while the series was away.
    Fell,
    /// Lines are gone that will probably be back.
    Missing,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Verdict {
    Grew,
    Restarted,
    Ignore,
    StartOver,
}

impl Baseline {
    pub fn is_sound(&self) -> bool {
        self.buckets.as_ref().is_none_or(|buckets| buckets.cumulative.len() == buckets.bounds.len() + 1)
    }

    /// For a series whose first reading counts whole, pass `from_zero`; otherwise it is the baseline.
    pub fn count(
        slot: &mut Option<Box<Self>>,
        value: f64,
        from_zero: bool,
        around: &Circumstances,
        repairs: &mut RepairCounts,
    ) -> f64 {
        let (baseline, verdict) = Self::judge_in(slot, value, Parts::Sound, from_zero, around, repairs);
        let gained = match verdict {
            Verdict::Ignore => return 0.0,
            Verdict::Grew => value - baseline.level,
            Verdict::Restarted => value,
            Verdict::StartOver => 0.0,
        };
        baseline.level = value;
        gained
    }

    /// `reading` comes in with the server's cumulative counts, and leaves with each bucket's gain.
    pub fn count_buckets(
        slot: &mut Option<Box<Self>>,
        reading: &mut Histogram,
        sum: Option<f64>,
        from_zero: bool,
        around: &Circumstances,
        repairs: &mut RepairCounts,
    ) {
        let count = reading.counts.last().copied().unwrap_or_default();
        let earlier = slot.as_ref().and_then(|baseline| baseline.buckets.as_ref());
        let parts = earlier.map_or(Parts::Sound, |earlier| earlier.compare(reading, sum, around));
        let (baseline, verdict) = Self::judge_in(slot, count as f64, parts, from_zero, around, repairs);
        let (mut earlier, verdict) = match (verdict, baseline.buckets.take()) {
            (Verdict::Ignore, earlier) => {
                baseline.buckets = earlier;
                return reading.clear();
            }
            (Verdict::Grew, Some(earlier)) => (earlier.on_bounds_of(reading), verdict),
            (Verdict::Restarted, _) => {
                (Buckets::at(reading, vec![0; reading.counts.len()], Some(0.0)), verdict)
            }
            _ => (Buckets::at(reading, reading.counts.clone(), sum), Verdict::StartOver),
        };
        earlier.advance(reading, sum);
        if verdict != Verdict::StartOver && reading.totals.sum().is_none() && sum.is_some() {
            repairs.add(Repair::SpoiledSum, 1);
        }
        (baseline.level, baseline.buckets) = (count as f64, Some(earlier));
    }

    fn judge_in<'a>(
        slot: &'a mut Option<Box<Self>>,
        level: f64,
        parts: Parts,
        from_zero: bool,
        around: &Circumstances,
        repairs: &mut RepairCounts,
    ) -> (&'a mut Self, Verdict) {
        let first = slot.is_none().then_some(if from_zero { Verdict::Restarted } else { Verdict::StartOver });
        let baseline = &mut **slot.get_or_insert_default();
        let mut verdict = first.unwrap_or_else(|| baseline.judge(level, parts, around, repairs));
        if verdict == Verdict::Ignore {
            baseline.readings_behind = baseline.readings_behind.saturating_add(1);
            if baseline.readings_behind <= PATIENCE {
                return (baseline, verdict);
            }
            verdict = Verdict::StartOver;
        }
        baseline.readings_behind = 0;
        baseline.created = around.created.or(baseline.created.filter(|_| verdict == Verdict::Grew));
        baseline.process_start = around.process_start;
        baseline.newest_start = baseline.newest_start.max(around.start());
        (baseline, verdict)
    }

    fn judge(
        &mut self,
        level: f64,
        parts: Parts,
        around: &Circumstances,
        repairs: &mut RepairCounts,
    ) -> Verdict {
        self.workers.next_reading(around.interrupted);
        let (verdict, repair) = match self.start_moved(around) {
            Some(true) if around.start() > self.newest_start => (Verdict::Restarted, Repair::Reset),
            Some(later) if later || around.interrupted => (Verdict::StartOver, Repair::Flapping),
            Some(_) => (Verdict::Ignore, Repair::Flapping),
            None if parts == Parts::Missing || (around.may_be_cut && level < self.level) => {
                (Verdict::Ignore, Repair::TornScrape)
            }
            None if level >= self.level && parts == Parts::Sound => {
                match self.workers.rise(self.level, level) {
                    Rise::Growth => return Verdict::Grew,
                    Rise::Doubtful => return Verdict::Ignore,
                    Rise::LowerWorker => (Verdict::Grew, Repair::Flapping),
                    Rise::HigherWorker => (Verdict::StartOver, Repair::Flapping),
                }
            }
            None if self.workers.explain_fall(self.level, level) => (Verdict::Ignore, Repair::Flapping),
            None if self.is_stale(level, parts, around) => {
                // The reader of the lines has counted a torn one.
                repairs.add(Repair::TornScrape, u64::from(!around.torn));
                return Verdict::Ignore;
            }
            None => {
                self.workers.note_reset(self.level, level, around.interrupted);
                (Verdict::Restarted, Repair::Reset)
            }
        };
        repairs.add(repair, 1);
        verdict
    }

    /// Whether a reading that is behind in some way is likelier caught mid-update than restarted.
    fn is_stale(&self, level: f64, parts: Parts, around: &Circumstances) -> bool {
        let is_same_series = self.created.is_some() && self.created == around.created;
        let share = if is_same_series { STALE_READ_SHARE_OF_SAME_SERIES } else { STALE_READ_SHARE };
        let is_close = self.level - level <= self.level * share;
        match (around.interrupted, around.torn) {
            (true, _) => is_same_series && is_close,
            (false, true) => level >= self.level / 2.0,
            (false, false) => is_close && (is_same_series || parts != Parts::Fell),
        }
    }

    /// Whether the series' start is now later, or earlier; `None` if it is the same or unknown.
    fn start_moved(&self, around: &Circumstances) -> Option<bool> {
        if let (Some(then), Some(now)) = (self.created, around.created) {
            return (now != then).then_some(now > then);
        }
        let (then, now) = (self.process_start?, around.process_start?);
        let just_started = now > then && now >= around.previous_scrape - PROCESS_START_JITTER;
        (just_started || (now - then).abs() > PROCESS_START_JITTER).then_some(now > then)
    }
}

impl Buckets {
    fn at(reading: &Histogram, cumulative: Vec<u64>, sum: Option<f64>) -> Self {
        Self { bounds: reading.bounds.clone(), cumulative, sum }
    }

    /// Each finite bound's count, beside the count at the same bound in `reading`.
    fn shared<'a>(&'a self, reading: &'a Histogram) -> impl Iterator<Item = (u64, u64)> {
        self.bounds.iter().zip(&self.cumulative).enumerate().filter_map(|(index, (bound, then))| {
            let same_place = reading.bounds.get(index) == Some(bound);
            let at =
                if same_place { index } else { reading.bounds.iter().position(|other| other == bound)? };
            Some((*then, *reading.counts.get(at)?))
        })
    }

    fn compare(&self, reading: &Histogram, sum: Option<f64>, around: &Circumstances) -> Parts {
        let lost_its_sum = self.sum.is_some() && (sum.is_none() || (around.may_be_cut && sum < self.sum));
        if lost_its_sum || (around.damaged && self.bounds.len() > reading.bounds.len()) {
            Parts::Missing
        } else if (around.interrupted && self.sum_fell(sum)) || self.lost_share(reading, 0.5) {
            Parts::Fell
        } else if self.lost_share(reading, STALE_READ_SHARE) {
            Parts::Dipped
        } else {
            Parts::Sound
        }
    }

    fn sum_fell(&self, sum: Option<f64>) -> bool {
        let can_only_grow = self.bounds.first().is_some_and(|lowest| *lowest >= 0.0);
        let fell = |(then, now): (f64, f64)| {
            then.is_finite() && (0.0..then * (1.0 - STALE_READ_SHARE)).contains(&now)
        };
        can_only_grow && self.sum.zip(sum).is_some_and(fell)
    }

    /// Whether any cumulative count lost more than this share, and more than one request.
    fn lost_share(&self, reading: &Histogram, share: f64) -> bool {
        self.shared(reading)
            .any(|(then, now)| then.saturating_sub(now) as f64 > (then as f64 * share).max(1.0))
    }

    /// At a bound that is new, nothing is taken to have been gained beyond the bound before it.
    fn on_bounds_of(mut self, reading: &Histogram) -> Self {
        if self.bounds != reading.bounds {
            let mut gained = 0;
            let uppers = reading.bounds.iter().map(Some).chain([None]);
            let moved = uppers.zip(&reading.counts).map(|(upper, now)| {
                let at = upper
                    .map_or(Some(self.bounds.len()), |upper| self.bounds.iter().position(|old| old == upper));
                gained = at
                    .and_then(|at| self.cumulative.get(at))
                    .map_or(gained, |then| now.saturating_sub(*then));
                now.saturating_sub(gained)
            });
            self.cumulative = moved.collect();
        }
        self.bounds = reading.bounds.clone();
        self
    }

    fn advance(&mut self, reading: &mut Histogram, sum: Option<f64>) {
        // A torn scrape can show a request in a higher bucket than its own. No bucket may then
        // gain more than the one above it; what is held back comes with a later request.
        let mut ceiling = u64::MAX;
        for (now, then) in reading.counts.iter_mut().zip(&mut self.cumulative).rev() {
            ceiling = ceiling.min(now.saturating_sub(*then));
            *now = ceiling;
            *then = then.saturating_add(ceiling);
        }
        let mut count = 0;
        for gained in &mut reading.counts {
            (*gained, count) = (gained.saturating_sub(count), *gained);
        }
        // A sum that ran ahead of its count waits for it.
        let gained = if count == 0 && self.sum.is_some_and(f64::is_finite) {
            Some(0.0)
        } else {
            std::mem::replace(&mut self.sum, sum).zip(sum).map(|(then, now)| now - then)
        };
        let may_fall = reading.bounds.first().is_some_and(|lowest| *lowest < 0.0);
        reading.totals = Totals::new(count, gained.filter(|gained| may_fall || *gained >= 0.0));
    }
}

impl From<&Baseline> for record::Baseline {
    fn from(baseline: &Baseline) -> Self {
        Self {
            level: baseline.level,
            created: baseline.created,
            process_start: baseline.process_start,
            newest_start: baseline.newest_start,
            buckets: baseline.buckets.as_ref().map(Into::into),
            workers: (&baseline.workers).into(),
            ignored_readings: baseline.readings_behind.into(),
        }
    }
}

impl From<record::Baseline> for Baseline {
    fn from(stored: record::Baseline) -> Self {
        Self {
            level: stored.level,
            created: stored.created,
            process_start: stored.process_start,
            newest_start: stored.newest_start,
            buckets: stored.buckets.map(Into::into),
            workers: stored.workers.into(),
            readings_behind: record::saturating_u8(stored.ignored_readings),
        }
    }
}

impl From<&Buckets> for record::Buckets {
    fn from(buckets: &Buckets) -> Self {
        Self { bounds: buckets.bounds.to_vec(), cumulative: buckets.cumulative.clone(), sum: buckets.sum }
    }
}

impl From<record::Buckets> for Buckets {
    fn from(stored: record::Buckets) -> Self {
        Self { bounds: stored.bounds.into(), cumulative: stored.cumulative, sum: stored.sum }
    }
}
