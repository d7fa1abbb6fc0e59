//! How much memory an engine holds, and how it gives some back.
//!
//! The footprint is an estimate from counts and sizes. A test holds it to what the allocator reports.

use foldhash::HashSet;

use super::Engine;
use super::class::Class;
use super::plan::Plan;
use super::planning::{MEMORY_PER_WEIGHT, MemoryRoom};
use super::stream::{Standing, Stream, Total};
use crate::model::Attributes;
use crate::model::drops::DropReason;

/// A target without series: its settings, task and connection, and its own metrics.
const BASE_BYTES: usize = 8 << 10;
/// A line's cell, the entry that finds it, and its slot in the template.
const LINE_BYTES: usize = 62;
/// A series' baseline, and its entries in the checkpoint and the plan.
const SERIES_BYTES: usize = 480;
const STREAM_BYTES: usize = 316;
/// A bucket's total, baseline and gains.
const BUCKET_BYTES: usize = 40;
/// A refined histogram's three layouts and its estimator, once it has seen varied requests.
const REFINED_BYTES: usize = 4 << 10;
/// An attribute set's three allocations, and what each pair takes beyond its text.
const ATTRIBUTE_SET_BYTES: usize = 112;
const ATTRIBUTE_BYTES: usize = 16;
const DESCRIPTOR_BYTES: usize = 200;
const PENDING_SPAN_BYTES: usize = 176;
/// One objective of one model: its counters, and a minute or so of first tokens that wait to be paired.
const OBJECTIVE_BYTES: usize = 2 << 10;

/// A shed engine keeps this percentage of its share, so that it can take in some new series.
const KEPT_PERCENT: usize = 80;

impl Engine {
    /// In bytes.
    pub fn footprint(&self) -> usize {
        BASE_BYTES
            + self.plan.cells.len() * LINE_BYTES
            + self.checkpoint.series.len() * SERIES_BYTES
            + self.checkpoint.objectives.judge_count() * OBJECTIVE_BYTES
            + self.pending_spans.len() * PENDING_SPAN_BYTES
            + self.checkpoint.streams.values().map(stream_bytes).sum::<usize>()
    }

    /// Sets the footprint up to which new series are taken in; `None` is no limit. Series that were left
    /// out get another chance once it is a tenth larger.
    pub fn allow_memory(&mut self, bytes: Option<usize>) {
        self.memory_allowance = bytes;
        if let Some(too_little) = self.plan.too_little_memory
            && bytes.is_none_or(|bytes| bytes > too_little + too_little / 10)
        {
            self.plan.shape = None;
        }
    }

    /// Whether the latest page had series that the allowance left out.
    pub fn is_short_of_memory(&self) -> bool {
        self.plan.too_little_memory.is_some()
    }

    pub(super) fn memory_room(&self) -> Option<MemoryRoom> {
        let allowance = self.memory_allowance?;
        Some(MemoryRoom { allowance, weight: allowance.saturating_sub(self.footprint()) / MEMORY_PER_WEIGHT })
    }

    /// Forgets streams and the series that feed them: unmapped ones first, then the youngest. So what the
    /// server showed before a flood keeps its totals and baselines.
    pub fn shed_to(&mut self, bytes: usize) {
        let kept_share = (bytes / 100 * KEPT_PERCENT) as f64 / self.footprint() as f64;
        let streams = &mut self.checkpoint.streams;
        let mut ranked: Vec<_> = streams
            .iter()
            .map(|(id, stream)| (stream.class == Class::Unmapped, stream.start, *id, stream_bytes(stream)))
            .collect();
        ranked.sort_unstable();
        let total: usize = ranked.iter().map(|(.., bytes)| bytes).sum();
        let mut room = total as f64 * kept_share;
        for (_, _, id, bytes) in ranked {
            room -= bytes as f64;
            if room < 0.0 {
                streams.swap_remove(&id);
            }
        }
        let plan =
            std::mem::replace(&mut self.plan, Plan { too_little_memory: Some(bytes), ..Plan::default() });
        let kept_feeds = plan.feeds.iter().filter(|feed| streams.contains_key(&feed.stream));
        let kept: HashSet<u64> =
            kept_feeds.filter_map(|feed| Some(plan.series.get(feed.series as usize)?.key)).collect();
        let before = self.checkpoint.series.len();
        self.checkpoint.forget_series(|key, _| !kept.contains(&key));
        self.checkpoint.compact();
        self.drops.add(DropReason::MemoryLimit, (before - self.checkpoint.series.len()) as u64);
    }
}

/// What several streams share is divided among them.
fn stream_bytes(stream: &Stream) -> usize {
    let total = match &stream.total {
        Total::Absent | Total::Gauge(_) | Total::Counter(_) => 0,
        Total::Histogram(histogram) => histogram.counts.len() * BUCKET_BYTES,
        Total::Refined(_) => REFINED_BYTES,
    };
    let merged = match &stream.standing {
        Standing::Part(merged) => attribute_bytes(&merged.attributes),
        _ => 0,
    };
    let descriptor = DESCRIPTOR_BYTES + stream.metric.name.len() + stream.metric.description.len();
    STREAM_BYTES
        + total
        + attribute_bytes(&stream.attributes)
        + merged
        + descriptor / std::sync::Arc::strong_count(&stream.metric)
}

fn attribute_bytes(attributes: &Attributes) -> usize {
    let all: usize = attributes.iter().map(|(key, value)| ATTRIBUTE_BYTES + key.len() + value.len()).sum();
    (ATTRIBUTE_SET_BYTES + all) / attributes.owners()
}
