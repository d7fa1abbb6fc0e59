//! Corrects and derives streams from what the others gained in this scrape.

use crate::engine::checkpoint::{ById, Checkpoint};
use crate::engine::latency::{Interval, Measured, Requests, Size, remove_infinite};
use crate::engine::plan::{Derivation, PlannedCorrection};
use crate::engine::repairs::{Repair, RepairCounts};
use crate::engine::stream::Stream;
use crate::model::{Histogram, Nanos, names};
use crate::schema::{Correction, Recipe};

impl Checkpoint {
    /// Lets `change` work on one stream while it reads the others.
    fn with_stream(&mut self, id: u64, change: impl FnOnce(&mut Stream, &ById<Stream>)) {
        if let Some((place, _, mut stream)) = self.streams.swap_remove_full(&id) {
            change(&mut stream, &self.streams);
            let (last, _) = self.streams.insert_full(id, stream);
            self.streams.swap_indices(place, last);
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
            let several = derivation.inputs.iter().enumerate().filter(|(_, ids)| ids.len() > 1);
            let sums: Vec<_> =
                several.filter_map(|(input, _)| Some((input, sum_of(streams(input))?))).collect();
            let measured = |input: usize| match sums.iter().find(|(summed, _)| *summed == input) {
                Some((_, (gained, server_count))) => Some(Measured { gained, server_count: *server_count }),
                None => streams(input).find_map(|stream| stream.measured()),
            };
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
                Recipe::Count(_) | Recipe::Remainder(_) => None,
            };
            stream.last_seen = now;
            if let (Some(runs), Some(refined)) = (runs.filter(|runs| !runs.is_empty()), stream.refined()) {
                refined.hold(Interval::new(from, now, Requests::Composed(runs)));
            }
        });
    }
}

/// The gains and the server's count of a histogram that has several streams in one scope.
fn sum_of<'a>(streams: impl Iterator<Item = &'a Stream>) -> Option<(Histogram, u64)> {
    let mut parts = streams.filter_map(Stream::measured);
    let first = parts.next()?;
    let mut gained = first.gained.clone();
    let mut server_count = first.server_count;
    for part in parts {
        gained.add(part.gained);
        server_count = server_count.saturating_add(part.server_count);
    }
    Some((gained, server_count))
}
