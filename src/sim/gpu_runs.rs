//! Accuracy on benchmarks that ran on real GPUs. A run is a JSON Lines file with a line for each request.
//!
//! The runs have no scrapes, so their requests are counted into vLLM's buckets, and an engine reads a page of
//! those each second.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::recount::{Recount, nanos_of, observation};
use super::trial::{QUANTILES, mean, quantile_errors, true_quantile};
use crate::config::{Layout, Objective};
use crate::engine::setup::Setup;
use crate::model::names::{self, DURATION, REQUEST_LATENCIES, TPOT, TTFT};
use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord, Snapshot, Value};

type Fallible<T> = Result<T, Box<dyn Error>>;

pub const LAYOUTS: [Layout; 4] = [Layout::Server, Layout::Compact, Layout::Explicit, Layout::Exponential];
const WINDOW: Nanos = 60 * SECOND;
/// A window with fewer values of a latency is not scored.
const MIN_WINDOW_VALUES: usize = 20;

/// An objective whose limits are `factor` times a quantile of the run's own latencies.
pub struct Limits {
    pub name: &'static str,
    quantile: f64,
    factor: f64,
    metrics: &'static [&'static str],
}

pub const LIMITS: [Limits; 4] = [
    Limits { name: "1.1 × p90", quantile: 0.9, factor: 1.1, metrics: &[TTFT, TPOT] },
    Limits { name: "p75", quantile: 0.75, factor: 1.0, metrics: &[TTFT, TPOT] },
    Limits { name: "p50", quantile: 0.5, factor: 1.0, metrics: &[TTFT, TPOT] },
    Limits { name: "1.1 × p90, with duration", quantile: 0.9, factor: 1.1, metrics: &REQUEST_LATENCIES },
];

#[derive(Deserialize)]
struct Line {
    start_s: f64,
    ttft_s: f64,
    e2e_s: f64,
    output_tokens: u64,
}

pub struct Run {
    pub name: String,
    requests: Vec<RequestRecord>,
}

pub struct Scores {
    /// For each of [`LIMITS`]: the exported share that met them all, less the true share.
    pub goodput: Vec<f64>,
    /// For each of [`LAYOUTS`].
    pub percentiles: Vec<PercentileErrors>,
}

/// Relative errors: for each request latency in turn, at p50, p90 and p99.
pub struct PercentileErrors {
    pub whole: Vec<Option<f64>>,
    /// The mean over the one-minute windows.
    pub windowed: Vec<Option<f64>>,
}

/// The folder's runs, by name.
pub fn read_runs(folder: &Path) -> Fallible<Vec<Run>> {
    let mut runs = Vec::new();
    for entry in folder.read_dir().map_err(|error| format!("{}: {error}", folder.display()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            runs.push(Run::read(&path).map_err(|error| format!("{}: {error}", path.display()))?);
        }
    }
    runs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(runs)
}

impl Run {
    fn read(path: &Path) -> Fallible<Self> {
        let mut requests = Vec::new();
        for line in serde_json::Deserializer::from_str(&std::fs::read_to_string(path)?).into_iter() {
            let Line { start_s, ttft_s, e2e_s, output_tokens } = line?;
            requests.push(RequestRecord {
                start: nanos_of(start_s),
                ttft: Some(ttft_s),
                tpot: (output_tokens > 1).then(|| (e2e_s - ttft_s) / (output_tokens - 1) as f64),
                duration: e2e_s,
                ..RequestRecord::default()
            });
        }
        Ok(Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), requests })
    }

    pub fn score(&self, setup: &Setup) -> Fallible<Scores> {
        let mut setup = setup.clone();
        setup.settings.objectives = LIMITS.iter().map(|limits| self.objective(limits)).collect();
        let target = setup.settings.targets.first().cloned().unwrap_or_default();
        let mut engine = setup.engine(&target, 0).counting_from_zero();
        let mut recount = Recount::new(&self.requests);
        // For each layout: a snapshot at the start, and at the end of each window.
        let mut snapshots = LAYOUTS.map(|_| vec![Snapshot::default()]);
        let mut now = 0;
        while !recount.is_done() {
            now += SECOND;
            engine.ingest(recount.page_at(now).as_bytes(), "text/plain", now)?;
            if recount.is_done() {
                engine.release_all();
            }
            if recount.is_done() || now.is_multiple_of(WINDOW) {
                for (layout, snapshots) in LAYOUTS.into_iter().zip(&mut snapshots) {
                    snapshots.push(engine.snapshot(layout, now));
                }
            }
        }
        let last = engine.snapshot(Layout::Server, now);
        let goodput = setup.settings.objectives.iter().map(|objective| self.goodput_error(objective, &last));
        Ok(Scores {
            goodput: goodput.collect::<Option<_>>().ok_or("no request was judged")?,
            percentiles: snapshots.iter().map(|snapshots| self.percentile_errors(snapshots)).collect(),
        })
    }

    /// The values that a server counts after `from` and up to `to`, ascending.
    fn true_values(&self, metric: &str, from: Nanos, to: Nanos) -> Vec<f64> {
        let observed = self.requests.iter().filter_map(|request| observation(request, metric));
        let within = observed.filter(|(time, _)| from < *time && *time <= to);
        let mut values: Vec<f64> = within.map(|(_, value)| value).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    fn objective(&self, limits: &Limits) -> Objective {
        let limit = |metric| {
            if !limits.metrics.contains(&metric) {
                return None;
            }
            let quantile = true_quantile(&self.true_values(metric, 0, Nanos::MAX), limits.quantile)?;
            Duration::try_from_secs_f64(limits.factor * quantile).ok()
        };
        Objective {
            name: limits.name.to_owned(),
            models: Vec::new(),
            ttft: limit(TTFT),
            tpot: limit(TPOT),
            duration: limit(DURATION),
            target: 1.0,
        }
    }

    fn goodput_error(&self, objective: &Objective, snapshot: &Snapshot) -> Option<f64> {
        let exported = |metric| {
            let point = snapshot.named(metric).find(|point| {
                point.attributes.get(names::SLO_NAME) == Some(objective.name.as_str())
                    && point.attributes.get(names::SLO_CRITERION) == Some("all")
            });
            point?.value.number()
        };
        let meets = |value: Option<f64>, limit: Option<Duration>| {
            value.zip(limit).is_none_or(|(value, limit)| value <= limit.as_secs_f64())
        };
        let met = self.requests.iter().filter(|request| {
            meets(request.ttft, objective.ttft)
                && meets(request.tpot, objective.tpot)
                && meets(Some(request.duration), objective.duration)
        });
        let true_share = met.count() as f64 / self.requests.len() as f64;
        Some(exported(names::SLO_MET)? / exported(names::SLO_JUDGED)? - true_share)
    }

    fn percentile_errors(&self, snapshots: &[Snapshot]) -> PercentileErrors {
        let mut errors = PercentileErrors { whole: Vec::new(), windowed: Vec::new() };
        for metric in REQUEST_LATENCIES {
            let between = |(earlier, later)| self.errors_between(metric, earlier, later);
            let whole = snapshots.first().zip(snapshots.last()).and_then(between);
            let windows: Vec<_> =
                snapshots.iter().zip(snapshots.iter().skip(1)).filter_map(between).collect();
            for quantile in 0..QUANTILES.len() {
                errors.whole.push(whole.as_ref().map(|errors| errors[quantile]));
                errors.windowed.push(mean(windows.iter().map(|errors| errors[quantile])));
            }
        }
        errors
    }

    /// The errors of what the histogram gained from one snapshot to another.
    fn errors_between(&self, metric: &str, earlier: &Snapshot, later: &Snapshot) -> Option<Vec<f64>> {
        let value_in =
            |snapshot: &Snapshot| -> Option<Value> { Some(snapshot.named(metric).next()?.value.clone()) };
        let total = value_in(later)?;
        let gained = match value_in(earlier) {
            Some(before) => total.since(&before)?,
            None => total,
        };
        let truth = self.true_values(metric, earlier.time, later.time);
        if truth.len() < MIN_WINDOW_VALUES { None } else { quantile_errors(&gained, &truth) }
    }
}
