//! Applies a page that has been read into the plan's cells: series become gains, and gains become totals.

mod derived;
mod feeds;
mod first_tokens;
mod gains;
mod stalls;

use feeds::{feed_stream, preferred};
use gains::gain_of;

use super::checkpoint::Checkpoint;
use super::plan::{Cell, Gain, Plan, number_in};
use super::repairs::RepairCounts;
use super::resets::{FirstReading, ResetEvidence};
use crate::model::drops::DropCounts;
use crate::model::time::seconds;
use crate::model::{Kind, Nanos};

/// A start time up to this far ahead of our clock still shows a new series. At 12:00:00, a `_created` of
/// 12:00:40 counts whole; one of 12:02:00 comes from a wrong clock, and gives a baseline.
const MAX_CLOCK_LEAD_SECONDS: f64 = 60.0;
/// How long a server may take from its start to opening its port. If a port that was closed opens on a
/// process that started 10 minutes before we did, the first page counts whole. At 31 minutes it is a
/// baseline: what was closed was a tunnel or a proxy.
const LONGEST_LOAD_SECONDS: f64 = 1800.0;

pub struct Commit<'a> {
    pub plan: &'a mut Plan,
    pub checkpoint: &'a mut Checkpoint,
    pub drops: &'a mut DropCounts,
    pub repairs: &'a mut RepairCounts,
    pub now: Nanos,
    /// A scrape has failed since the last good one.
    pub interrupted: bool,
    /// The page had lines that could not be read.
    pub damaged: bool,
    /// The number that the page ends in, where the server usually ends it with a newline.
    pub possibly_cut_cell: Option<Cell>,
    /// Count every first reading whole, as for a recording.
    pub counts_from_zero: bool,
    pub stall_grace: Nanos,
}

impl Commit<'_> {
    /// Returns whether the server had work.
    pub fn apply(mut self) -> bool {
        self.count_series();
        let Self { plan, checkpoint, repairs, now, .. } = self;
        for stream in checkpoint.streams.values_mut() {
            stream.latest.fed = false;
            stream.latest.change = 0.0;
            stream.latest.server_count = 0;
            stream.latest.level = 0.0;
        }
        for alternatives in plan.feeds.chunk_by(|a, b| a.choice == b.choice) {
            for feeds in preferred(alternatives, plan).chunk_by(|a, b| a.stream == b.stream) {
                if let Some(stream) = feeds.first().and_then(|feed| checkpoint.streams.get_mut(&feed.stream))
                {
                    feed_stream(stream, feeds, plan);
                }
            }
        }
        for correction in &plan.corrections {
            checkpoint.correct(correction, repairs);
        }
        let from = checkpoint.last_good_scrape.unwrap_or_default();
        for stream in checkpoint.streams.values_mut() {
            if stream.latest.fed {
                stream.last_seen = now;
                stream.add_gains(from, now);
            } else if stream.metric.kind == Kind::Gauge {
                stream.set_gauge(None);
            }
        }
        for derivation in &plan.derivations {
            checkpoint.derive(derivation, from, now);
        }
        for check in &plan.first_token_checks {
            checkpoint.check_first_tokens(check);
        }
        for backlog in &plan.backlogs {
            checkpoint.update_backlog(backlog);
        }
        for detector in &plan.stalls {
            checkpoint.update_stall_time(detector, self.stall_grace, now);
        }
        checkpoint.is_busy(plan)
    }

    fn count_series(&mut self) {
        let page = ResetEvidence {
            created: None,
            process_start: self.plan.number(self.plan.process_start).filter(|start| start.is_finite()),
            previous_scrape: seconds(self.checkpoint.last_good_scrape.unwrap_or_default()),
            interrupted: self.interrupted,
            damaged: self.damaged,
            may_be_cut: false,
            torn: false,
        };
        let watched = seconds(self.checkpoint.watching_since)..seconds(self.now) + MAX_CLOCK_LEAD_SECONDS;
        let was_unreachable = self.checkpoint.last_good_scrape.is_none()
            && page.process_start.is_some_and(|start| start < watched.start - LONGEST_LOAD_SECONDS);
        let Plan { series, cells, .. } = &mut *self.plan;
        for series in series {
            series.gain = Gain::default();
            let Some(tracked) = self.checkpoint.series.get_mut(&series.key) else { continue };
            let last_seen = std::mem::replace(&mut tracked.last_seen, self.now);
            if series.counted {
                let number_or_sum =
                    series.distribution.as_ref().map_or(series.value, |distribution| distribution.sum);
                let evidence = ResetEvidence {
                    created: number_in(cells, series.created).filter(|at| at.is_finite()),
                    interrupted: page.interrupted || Some(last_seen) != self.checkpoint.last_good_scrape,
                    may_be_cut: self.possibly_cut_cell.is_some() && self.possibly_cut_cell == number_or_sum,
                    ..page
                };
                let began_watched = |start: f64| watched.contains(&start);
                let is_new = tracked.is_new.unwrap_or_else(|| match evidence.created {
                    Some(created) => began_watched(created),
                    None => {
                        (tracked.was_absent && !was_unreachable)
                            || page.process_start.is_some_and(began_watched)
                    }
                });
                let is_new = is_new || self.counts_from_zero;
                let first_reading =
                    if is_new { FirstReading::CountWhole } else { FirstReading::TakeAsBaseline };
                series.gain =
                    gain_of(series, cells, tracked, first_reading, &evidence, self.drops, self.repairs)
                        .unwrap_or_default();
                // Decided at first sight, even if this reading was unreadable.
                tracked.is_new = Some(is_new);
            } else {
                tracked.is_new = Some(false);
            }
        }
    }
}
