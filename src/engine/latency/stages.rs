//! Adds up the stages of a request, which the server reports in separate histograms.
//!
//! The histograms do not say which values belong to one request, so they are paired by nearest-neighbour
//! matching in time, without replacement. A last stage that took `d` began `d` ago, and is paired with the
//! earlier stages' values that were reported nearest to then. Each value is used once, which keeps the mean
//! right whatever the pairing.

use std::collections::VecDeque;

use super::measured::Measured;
use super::place::Placer;
use super::runs::{Runs, count_of, next_phase, scaled_to, sum_of};
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::state::record;

const MAX_WAITING_RUNS: usize = 256;
/// How long a last stage waits for an earlier one that the server reports later.
const MAX_WAIT: Nanos = 60 * SECOND;
/// A value that has waited this long belongs to a request that never finished.
const MAX_AGE: Nanos = 900 * SECOND;

#[derive(Debug, Clone, Default)]
pub struct Stages {
    stages: Vec<StageQueue>,
    phase: f64,
}

/// One stage's values that are not paired yet.
#[derive(Debug, Clone, Default)]
struct StageQueue {
    placer: Placer,
    /// Oldest first.
    waiting: VecDeque<Run>,
    /// The newest interval's mean. It is used for requests that began before we watched.
    latest: Option<f64>,
    server_count: u64,
}

#[derive(Debug, Clone, Copy)]
struct Run {
    value: f64,
    times: u64,
    reported: Nanos,
}

impl Stages {
    /// Takes each stage's interval, and returns the sums of the requests that can now be paired.
    pub fn add_up(&mut self, measured: &[Option<Measured>], now: Nanos) -> Runs {
        self.stages.resize_with(measured.len(), StageQueue::default);
        for (stage, measured) in self.stages.iter_mut().zip(measured) {
            stage.push(*measured, now);
        }
        let mut runs = Runs::new();
        let Some((last, earlier)) = self.stages.split_last_mut() else { return runs };
        while let Some(&Run { value, times, reported }) = last.waiting.front() {
            let may_wait = now.saturating_sub(reported) < MAX_WAIT;
            let is_awaited = |stage: &StageQueue| {
                let is_behind = stage.waiting.is_empty() && stage.server_count < last.server_count;
                stage.latest.is_none() || (is_behind && may_wait)
            };
            if earlier.iter().any(is_awaited) {
                break;
            }
            self.phase = next_phase(self.phase);
            let began = reported.saturating_sub((value * SECOND as f64) as Nanos);
            let partner = |stage: &StageQueue| stage.nearest(began, self.phase);
            let times = earlier
                .iter()
                .filter_map(|stage| stage.waiting.get(partner(stage)))
                .fold(times, |least, run| least.min(run.times));
            last.consume(0, times);
            let before: f64 = earlier.iter_mut().map(|stage| stage.consume(partner(stage), times)).sum();
            runs.push((before + value, times));
        }
        runs
    }
}

impl StageQueue {
    fn push(&mut self, measured: Option<Measured>, now: Nanos) {
        self.waiting.retain(|run| now.saturating_sub(run.reported) <= MAX_AGE);
        let Some(Measured { gained, server_count }) = measured else { return };
        self.server_count = server_count;
        if gained.totals.count == 0 {
            return;
        }
        let mut runs = Runs::new();
        self.placer.place(&gained.bounds, &gained.counts, gained.totals.sum(), &mut |value, times| {
            runs.push((value, times))
        });
        let sum = gained.totals.sum().filter(|sum| *sum >= 0.0).unwrap_or_else(|| sum_of(&runs));
        self.latest = Some(sum / count_of(&runs).max(1) as f64);
        let runs = scaled_to(runs, sum).into_iter();
        self.waiting.extend(runs.map(|(value, times)| Run { value, times, reported: now }));
        while self.waiting.len() > MAX_WAITING_RUNS {
            self.merge_neighbours();
        }
    }

    /// Halves the runs, keeping their count and sum.
    fn merge_neighbours(&mut self) {
        let merged = self.waiting.make_contiguous().chunks(2).map(|pair| {
            let times = pair.iter().fold(0, |all: u64, run| all.saturating_add(run.times));
            let value = pair.iter().map(|run| run.value * (run.times as f64 / times as f64)).sum();
            Run { value, times, reported: pair.last().map_or(0, |run| run.reported) }
        });
        self.waiting = merged.collect();
    }

    /// One of the runs reported nearest to `time`; `phase` (0 to 1) chooses among them.
    fn nearest(&self, time: Nanos, phase: f64) -> usize {
        let before = |time: Nanos| self.waiting.partition_point(|run| run.reported < time);
        let around = [before(time).saturating_sub(1), before(time)].into_iter();
        let reported = around.filter_map(|index| Some(self.waiting.get(index)?.reported));
        let nearest = reported.min_by_key(|reported| reported.abs_diff(time)).unwrap_or_default();
        let from = before(nearest);
        let to = before(nearest.saturating_add(1));
        from + (to.saturating_sub(from) as f64 * phase) as usize
    }

    /// Uses up `times` values of a run, and returns their value. Without such a run, returns the latest mean.
    fn consume(&mut self, index: usize, times: u64) -> f64 {
        let Some(run) = self.waiting.get_mut(index) else { return self.latest.unwrap_or_default() };
        let value = run.value;
        run.times = run.times.saturating_sub(times);
        if run.times == 0 {
            self.waiting.remove(index);
        }
        value
    }
}

impl From<&Stages> for record::Stages {
    fn from(stages: &Stages) -> Self {
        Self { stages: stages.stages.iter().map(Into::into).collect(), phase: stages.phase }
    }
}

impl From<record::Stages> for Stages {
    fn from(stored: record::Stages) -> Self {
        Self { stages: stored.stages.into_iter().map(Into::into).collect(), phase: stored.phase }
    }
}

impl From<&StageQueue> for record::Stage {
    fn from(stage: &StageQueue) -> Self {
        Self {
            placer: (&stage.placer).into(),
            waiting: stage.waiting.iter().map(Into::into).collect(),
            latest: stage.latest,
            server_count: stage.server_count,
        }
    }
}

impl From<record::Stage> for StageQueue {
    fn from(stored: record::Stage) -> Self {
        Self {
            placer: stored.placer.into(),
            waiting: stored.waiting.into_iter().map(Into::into).collect(),
            latest: stored.latest,
            server_count: stored.server_count,
        }
    }
}

impl From<&Run> for record::Run {
    fn from(run: &Run) -> Self {
        Self { value: run.value, times: run.times, reported: run.reported }
    }
}

impl From<record::Run> for Run {
    fn from(stored: record::Run) -> Self {
        Self { value: stored.value, times: stored.times, reported: stored.reported }
    }
}
