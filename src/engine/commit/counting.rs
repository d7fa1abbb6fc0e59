//! Gathers the evidence on each series' start, and turns its reading into a gain.

use super::Commit;
use super::gains::gain_of;
use crate::engine::plan::{Gain, Plan, number_in};
use crate::engine::resets::{FirstReading, ResetEvidence};
use crate::model::Nanos;
use crate::model::time::seconds;

/// How far a server's clock may be from ours. At 12:00:00, a `_created` of 12:00:40 shows a new series; one
/// of 12:02:00 comes from a wrong clock, and gives a baseline. After a scrape at 12:00:00, a new start
/// time of 11:59:20 is a restart; one of 11:58:00 is another replica's.
const MAX_CLOCK_SKEW_SECONDS: f64 = 60.0;
/// How long a server may take from its start to opening its port. If a port that was closed opens on a
/// process that started 10 minutes before we did, the first page counts whole. At 31 minutes it is a
/// baseline: what was closed was a tunnel or a proxy.
const LONGEST_LOAD_SECONDS: f64 = 1800.0;

impl Commit<'_> {
    pub(super) fn count_series(&mut self) {
        let last_good_scrape = self.checkpoint.last_good_scrape;
        let is_untimed = self.is_untimed;
        let earliest_restart =
            |last_read: Nanos| if is_untimed { 0.0 } else { seconds(last_read) - MAX_CLOCK_SKEW_SECONDS };
        let page = ResetEvidence {
            created: None,
            process_start: self.plan.number(self.plan.process_start).filter(|start| start.is_finite()),
            previous_scrape: seconds(last_good_scrape.unwrap_or_default()),
            earliest_restart: earliest_restart(last_good_scrape.unwrap_or_default()),
            single_process: self.single_process,
            interrupted: self.interrupted,
            damaged: self.damaged,
            may_be_cut: false,
            torn: false,
        };
        let watched = seconds(self.checkpoint.watching_since)..seconds(self.now) + MAX_CLOCK_SKEW_SECONDS;
        let was_unreachable = last_good_scrape.is_none()
            && page.process_start.is_some_and(|start| start < watched.start - LONGEST_LOAD_SECONDS);
        let has_history = self.has_unseen_series() && self.is_other_replica(&page);
        let Plan { series, cells, .. } = &mut *self.plan;
        for series in series {
            series.gain = Gain::default();
            let Some(tracked) = self.checkpoint.series.get_mut(&series.key) else { continue };
            let last_seen = std::mem::replace(&mut tracked.last_seen, self.now);
            if !series.counted {
                tracked.is_new = Some(false);
                continue;
            }
            let number_or_sum =
                series.distribution.as_ref().map_or(series.value, |distribution| distribution.sum);
            let evidence = ResetEvidence {
                created: number_in(cells, series.created).filter(|at| at.is_finite()),
                earliest_restart: earliest_restart(last_seen),
                interrupted: page.interrupted || Some(last_seen) != last_good_scrape,
                may_be_cut: self.possibly_cut_cell.is_some() && self.possibly_cut_cell == number_or_sum,
                ..page
            };
            let began_watched = |start: f64| watched.contains(&start);
            let is_new = tracked.is_new.unwrap_or_else(|| match evidence.created {
                _ if has_history => false,
                Some(created) => began_watched(created),
                None => {
                    (tracked.was_absent && !was_unreachable) || page.process_start.is_some_and(began_watched)
                }
            });
            let mut is_new = is_new || self.counts_from_zero;
            if series.inherits && Some(last_seen) != last_good_scrape {
                tracked.baseline = None;
                is_new = self.counts_from_zero && last_good_scrape.is_none();
            }
            let first_reading = if is_new { FirstReading::CountWhole } else { FirstReading::TakeAsBaseline };
            series.gain = gain_of(series, cells, tracked, first_reading, &evidence, self.drops, self.repairs)
                .unwrap_or_default();
            // Decided at first sight, even if this reading was unreadable.
            tracked.is_new = Some(is_new);
        }
    }

    fn has_unseen_series(&self) -> bool {
        self.checkpoint.series.values().any(|tracked| tracked.is_new.is_none())
    }

    /// Whether this page and the last are two replicas'. A series that only this one has is then not new.
    fn is_other_replica(&self, page: &ResetEvidence) -> bool {
        let by_series = self.plan.series.iter().filter_map(|series| {
            let created = self.plan.number(series.created).filter(|at| at.is_finite())?;
            Some((self.checkpoint.series.get(&series.key)?, Some(created)))
        });
        let by_process = self.checkpoint.series.values().map(|tracked| (tracked, None));
        by_series.chain(by_process).any(|(tracked, created)| {
            let evidence = ResetEvidence { created, ..*page };
            Some(tracked.last_seen) == self.checkpoint.last_good_scrape
                && tracked.baseline.as_ref().is_some_and(|baseline| baseline.is_other_replica(&evidence))
        })
    }
}
