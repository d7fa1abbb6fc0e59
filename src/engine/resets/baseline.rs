//! A series' last accepted reading, and the decision on what the next one means.

use super::buckets::{BucketChange, Buckets};
use super::evidence::{ResetEvidence, STALE_READ_SHARE};
use super::workers::{Rise, Workers};
use crate::engine::repairs::{Repair, RepairCounts};
use crate::model::{Histogram, prefetch};
use crate::state::record;

/// While `_created` is unchanged a restart is less likely, so a deeper fall still passes for a stale read.
/// After 1,000, a reading of 900 is ignored and one of 899 is a reset.
const STALE_READ_SHARE_OF_SAME_SERIES: f64 = 0.1;
/// A torn histogram's count is its lowest line, which may lag far. After 1,000, a torn reading of 500 is
/// ignored and one of 499 is a reset.
const TORN_READ_SHARE: f64 = 0.5;
/// After this many ignored readings in a row, the next becomes the baseline. A series that falls from
/// 1,000 to 990 and stays there is counted on from 990 at the 31st such reading.
const MAX_IGNORED_READINGS: u8 = 30;
/// A process's start time is computed from the boot time, which can move by a second. So a start of 500.0
/// and then of 500.8 is one process, unless the previous scrape was at 501.8 or earlier.
const PROCESS_START_JITTER_SECONDS: f64 = 1.0;
/// The year 2001. A start time before it is not on the wall clock, so only its order says anything.
const EARLIEST_WALL_CLOCK_SECONDS: f64 = 1e9;

/// What to do with a series' first reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FirstReading {
    /// The series began while we watched, so all of it is new.
    CountWhole,
    /// It may hold history from before we watched.
    TakeAsBaseline,
}

#[derive(Debug, Clone, Default)]
pub struct Baseline {
    /// A counter's value or a histogram's count.
    level: f64,
    created: Option<f64>,
    process_start: Option<f64>,
    /// The latest start ever read. A return to it is a known worker answering again, and no restart.
    newest_start: f64,
    buckets: Option<Buckets>,
    workers: Workers,
    /// How many readings in a row were ignored.
    ignored_readings: u8,
    /// The last reading, if it was another replica's. Should the next be that replica's too, the URL has
    /// failed over, and counting goes on from here.
    standby: Option<Box<Self>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Verdict {
    /// Count the difference from the baseline.
    Grew,
    /// Count the reading whole.
    Restarted,
    /// Count nothing, and keep the baseline.
    Ignore,
    /// Count nothing, and take the reading as the baseline.
    Rebase,
}

/// How a series' start time compares with that of its last reading.
#[derive(Debug, Clone, Copy, PartialEq)]
enum StartTime {
    SameOrUnknown,
    /// It began since the last reading.
    Restarted,
    /// It began earlier, so its total has history that is not ours to count.
    OtherReplica,
}

impl Baseline {
    pub fn is_sound(&self) -> bool {
        self.buckets.as_ref().is_none_or(Buckets::is_sound)
            && self.standby.as_deref().is_none_or(Self::is_sound)
    }

    pub fn prefetch(&self) {
        prefetch(&[self.level, self.newest_start, self.ignored_readings.into()]);
        self.buckets.iter().for_each(Buckets::prefetch);
    }

    /// Whether a start time shows that the reading is another replica's.
    pub fn is_other_replica(&self, evidence: &ResetEvidence) -> bool {
        self.compare_start(evidence) == StartTime::OtherReplica
    }

    /// Returns a counter's gain, and updates or creates its baseline in `slot`.
    pub fn count(
        slot: &mut Option<Box<Self>>,
        value: f64,
        first_reading: FirstReading,
        evidence: &ResetEvidence,
        repairs: &mut RepairCounts,
    ) -> f64 {
        if let Some(standby) = Self::standby_for(slot, evidence, repairs) {
            return Self::count(standby, value, FirstReading::TakeAsBaseline, evidence, repairs);
        }
        let (baseline, verdict) =
            Self::take_reading(slot, value, BucketChange::Consistent, first_reading, evidence, repairs);
        let gained = match verdict {
            Verdict::Ignore => return 0.0,
            Verdict::Grew => value - baseline.level,
            Verdict::Restarted => value,
            Verdict::Rebase => 0.0,
        };
        baseline.level = value;
        gained
    }

    /// The same for a histogram. `reading` comes in with the server's cumulative counts, and leaves with
    /// each bucket's gain.
    pub fn count_buckets(
        slot: &mut Option<Box<Self>>,
        reading: &mut Histogram,
        sum: Option<f64>,
        first_reading: FirstReading,
        evidence: &ResetEvidence,
        repairs: &mut RepairCounts,
    ) {
        if let Some(standby) = Self::standby_for(slot, evidence, repairs) {
            return Self::count_buckets(
                standby,
                reading,
                sum,
                FirstReading::TakeAsBaseline,
                evidence,
                repairs,
            );
        }
        let level = reading.counts.last().copied().unwrap_or_default() as f64;
        let change = match slot.as_ref().and_then(|baseline| baseline.buckets.as_ref()) {
            Some(earlier) => earlier.compare(reading, sum, evidence),
            None => BucketChange::Consistent,
        };
        let (baseline, verdict) = Self::take_reading(slot, level, change, first_reading, evidence, repairs);
        if verdict == Verdict::Ignore {
            reading.clear();
            return;
        }
        let counted_from = match (verdict, baseline.buckets.take()) {
            (Verdict::Grew, Some(earlier)) => Some(earlier.on_bounds_of(reading)),
            (Verdict::Restarted, _) => Some(Buckets::zero(reading)),
            _ => None,
        };
        let is_counted = counted_from.is_some();
        let mut buckets = counted_from.unwrap_or_else(|| Buckets::equal_to(reading, sum));
        buckets.advance(reading, sum);
        if is_counted && reading.totals.sum().is_none() && sum.is_some() {
            repairs.add(Repair::SpoiledSum, 1);
        }
        baseline.level = level;
        baseline.buckets = Some(buckets);
    }

    /// Where to put a reading that is another replica's. One such reading may be a worker answering in turn,
    /// so the baseline stays. At the second in a row, the first becomes the baseline.
    fn standby_for<'a>(
        slot: &'a mut Option<Box<Self>>,
        evidence: &ResetEvidence,
        repairs: &mut RepairCounts,
    ) -> Option<&'a mut Option<Box<Self>>> {
        let baseline = slot.as_mut()?;
        let standby = baseline.standby.take();
        if !baseline.is_other_replica(evidence) {
            return None;
        }
        if let Some(mut standby) = standby
            && standby.compare_start(evidence) == StartTime::SameOrUnknown
        {
            standby.newest_start = standby.newest_start.max(baseline.newest_start);
            *baseline = standby;
            return None;
        }
        repairs.add(Repair::Flapping, 1);
        if evidence.interrupted || baseline.ignored_readings >= MAX_IGNORED_READINGS {
            return None;
        }
        baseline.ignored_readings += 1;
        Some(&mut baseline.standby)
    }

    /// Judges a reading, and updates everything in the baseline but its numbers.
    fn take_reading<'a>(
        slot: &'a mut Option<Box<Self>>,
        level: f64,
        change: BucketChange,
        first_reading: FirstReading,
        evidence: &ResetEvidence,
        repairs: &mut RepairCounts,
    ) -> (&'a mut Self, Verdict) {
        let mut verdict = match (slot.as_mut(), first_reading) {
            (Some(baseline), _) => baseline.judge(level, change, evidence, repairs),
            (None, FirstReading::CountWhole) => Verdict::Restarted,
            (None, FirstReading::TakeAsBaseline) => Verdict::Rebase,
        };
        let baseline = &mut **slot.get_or_insert_default();
        if verdict == Verdict::Ignore {
            baseline.ignored_readings = baseline.ignored_readings.saturating_add(1);
            if baseline.ignored_readings <= MAX_IGNORED_READINGS {
                return (baseline, verdict);
            }
            verdict = Verdict::Rebase;
        }
        baseline.ignored_readings = 0;
        // A series that carries on keeps its `_created` through a page that lacks that line.
        if evidence.created.is_some() || verdict != Verdict::Grew {
            baseline.created = evidence.created;
        }
        baseline.process_start = evidence.process_start;
        baseline.newest_start = baseline.newest_start.max(evidence.start());
        (baseline, verdict)
    }

    /// A changed start time decides. Without one, the numbers do.
    fn judge(
        &mut self,
        level: f64,
        change: BucketChange,
        evidence: &ResetEvidence,
        repairs: &mut RepairCounts,
    ) -> Verdict {
        self.workers.next_reading(evidence);
        let (verdict, repair) = match self.compare_start(evidence) {
            StartTime::Restarted => (Verdict::Restarted, Some(Repair::Reset)),
            StartTime::OtherReplica => (Verdict::Rebase, None),
            StartTime::SameOrUnknown => self.judge_numbers(level, change, evidence),
        };
        if let Some(repair) = repair {
            repairs.add(repair, 1);
        }
        verdict
    }

    fn judge_numbers(
        &mut self,
        level: f64,
        change: BucketChange,
        evidence: &ResetEvidence,
    ) -> (Verdict, Option<Repair>) {
        if change == BucketChange::LinesMissing || (evidence.may_be_cut && level < self.level) {
            return (Verdict::Ignore, Some(Repair::TornScrape));
        }
        if level >= self.level && change == BucketChange::Consistent {
            return match self.workers.classify_rise(self.level, level) {
                Rise::Growth => (Verdict::Grew, None),
                Rise::Undecided => (Verdict::Ignore, None),
                Rise::LowerWorker => (Verdict::Grew, Some(Repair::Flapping)),
                Rise::HigherWorker => (Verdict::Rebase, Some(Repair::Flapping)),
            };
        }
        if self.workers.explain_fall(self.level, level) {
            return (Verdict::Ignore, Some(Repair::Flapping));
        }
        if self.is_stale(level, change, evidence) {
            // A torn histogram was already counted when its lines were read.
            return (Verdict::Ignore, if evidence.torn { None } else { Some(Repair::TornScrape) });
        }
        self.workers.note_reset(self.level, level, evidence);
        (Verdict::Restarted, Some(Repair::Reset))
    }

    /// Whether a reading that is behind in some way was more likely caught mid-update than restarted.
    fn is_stale(&self, level: f64, change: BucketChange, evidence: &ResetEvidence) -> bool {
        let is_same_series = self.created.is_some() && self.created == evidence.created;
        let share = if is_same_series { STALE_READ_SHARE_OF_SAME_SERIES } else { STALE_READ_SHARE };
        let is_close = self.level - level <= self.level * share;
        if evidence.interrupted {
            is_same_series && is_close
        } else if evidence.torn {
            level >= self.level * (1.0 - TORN_READ_SHARE)
        } else {
            is_close && (is_same_series || change != BucketChange::Fell)
        }
    }

    fn compare_start(&self, evidence: &ResetEvidence) -> StartTime {
        let (then, now) =
            match (self.created.zip(evidence.created), self.process_start.zip(evidence.process_start)) {
                (Some(created), _) => created,
                (None, Some((then, now))) => {
                    let just_started =
                        now > then && now >= evidence.previous_scrape - PROCESS_START_JITTER_SECONDS;
                    let has_moved = just_started || (now - then).abs() > PROCESS_START_JITTER_SECONDS;
                    if !has_moved {
                        return StartTime::SameOrUnknown;
                    }
                    (then, now)
                }
                (None, None) => return StartTime::SameOrUnknown,
            };
        let is_recent = now >= evidence.earliest_restart || now < EARLIEST_WALL_CLOCK_SECONDS;
        if now == then {
            StartTime::SameOrUnknown
        } else if now > then && now > self.newest_start && is_recent {
            StartTime::Restarted
        } else {
            StartTime::OtherReplica
        }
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
            ignored_readings: baseline.ignored_readings.into(),
            standby: baseline.standby.as_deref().map(|standby| Box::new(standby.into())),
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
            ignored_readings: record::saturating_u8(stored.ignored_readings),
            standby: stored.standby.map(|standby| Box::new((*standby).into())),
        }
    }
}
