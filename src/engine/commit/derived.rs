//! Corrects and derives streams from what the others gained in this scrape.

use std::collections::BTreeMap;

use crate::engine::checkpoint::Checkpoint;
use crate::engine::latency::{Interval, Requests, Size, remove_infinite};
use crate::engine::plan::{Derivation, PlannedCorrection, StallDetector};
use crate::engine::repairs::{Repair, RepairCounts};
use crate::engine::stream::Stream;
use crate::model::time::seconds;
use crate::model::{Nanos, names};
use crate::schema::{Correction, Recipe};

impl Checkpoint {
    /// Lets `change` work on one stream while it reads the others.
    fn with_stream(&mut self, id: u64, change: impl FnOnce(&mut Stream, &BTreeMap<u64, Box<Stream>>)) {
        if let Some(mut stream) = self.streams.remove(&id) {
            change(&mut stream, &self.streams);
            self.streams.insert(id, stream);
        }
    }

    pub(super) fn correct(&mut self, planned: &PlannedCorrection, repairs: &mut RepairCounts) {
        self.with_stream(planned.stream, |stream, others| {
            if !stream.latest.fed {
                return;
            }
            let Some(gained) = stream.latest.gained.as_mut() else { return };
            match planned.correction {
                Correction::ZeroForOneToken => {
                    let lengths = planned.lengths.and_then(|id| others.get(&id)?.measured());
                    stream.derivation.get_or_insert_default().zeros.remove(
                        gained,
                        stream.latest.server_count,
                        lengths,
                    );
                }
                Correction::InfinityForNoTokens => {
                    repairs.add(Repair::InfiniteTpot, remove_infinite(gained));
                    if let Some(refined) = stream.refined() {
                        refined.repairs_sum = true;
                    }
                }
            }
        });
    }

    pub(super) fn derive(&mut self, derivation: &Derivation, from: Nanos, now: Nanos) {
        self.with_stream(derivation.stream, |stream, others| {
            let streams = |input: usize| {
                derivation.inputs.get(input).into_iter().flatten().filter_map(|id| others.get(id))
            };
            let measured = |input: usize| streams(input).find_map(|stream| stream.measured());
            let composer = &mut stream.derivation.get_or_insert_default().composer;
            let runs = match &derivation.recipe {
                Recipe::PerToken { .. } => {
                    if let Some(gaps) = measured(2) {
                        composer.note_gaps(gaps, now);
                    }
                    measured(0).zip(measured(1)).map(|(time, lengths)| composer.per_token(time, lengths))
                }
                Recipe::RecentGaps { requests, .. } => {
                    if let Some(gaps) = measured(0) {
                        composer.note_gaps(gaps, now);
                    }
                    let unit = match requests.as_str() {
                        names::OUTPUT_TOKENS => Size::Tokens,
                        names::TTFT => Size::Unknown,
                        _ => Size::Seconds,
                    };
                    measured(1).map(|requests| composer.recent_gaps(requests, unit))
                }
                Recipe::Sum { of } => {
                    Some(composer.sum(&(0..of.len()).map(measured).collect::<Vec<_>>(), now))
                }
                Recipe::Mean { .. } => {
                    let gain = |input: usize| streams(input).map(|stream| stream.latest.change).sum();
                    let read = |(quantile, id): &(f64, u64)| {
                        Some((*quantile, others.get(id)?.gauge().filter(|value| *value > 0.0)?))
                    };
                    let quantiles: Vec<_> = derivation.quantiles.iter().filter_map(read).collect();
                    Some(composer.mean(gain(0), gain(1), &quantiles))
                }
            };
            stream.last_seen = now;
            if let (Some(runs), Some(refined)) = (runs.filter(|runs| !runs.is_empty()), stream.refined()) {
                refined.hold(Interval::new(from, now, Requests::Composed(runs)));
            }
        });
    }

    /// Stall time is how long requests have been pending without progress, once that exceeds `grace`.
    pub(super) fn update_stall_time(&mut self, detector: &StallDetector, grace: Nanos, now: Nanos) {
        self.with_stream(detector.stream, |stream, others| {
            let pending = detector
                .pending
                .iter()
                .filter_map(|id| others.get(id)?.gauge())
                .any(|requests| requests > 0.0);
            let progressed = detector
                .progress
                .iter()
                .filter_map(|id| others.get(id))
                .any(|other| other.latest.change > 0.0);
            let quiet_since = &mut stream.derivation.get_or_insert_default().quiet_since;
            if !pending {
                *quiet_since = None;
            } else if progressed || quiet_since.is_none() {
                *quiet_since = Some(now);
            }
            let quiet = quiet_since.map(|since| now.saturating_sub(since)).filter(|quiet| *quiet > grace);
            stream.last_seen = now;
            stream.set_gauge(Some(quiet.map_or(0.0, seconds)));
        });
    }
}
