//! Runs an engine against a simulated server, and scores what it exports against the truth.

use std::sync::Arc;

use super::{Flavor, Server, Workload};
use crate::config::Layout;
use crate::engine::setup::Setup;
use crate::engine::{Engine, PageError};
use crate::model::time::{SECOND, nanos};
use crate::model::{Nanos, RequestRecord, Value, names};

pub const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];
const START: Nanos = 1_800_000_000 * SECOND;
/// The batching delay of OpenTelemetry's SDKs.
const SPAN_DELAY: Nanos = 5 * SECOND;

#[derive(Debug, Clone)]
pub struct Trial {
    pub flavor: Flavor,
    pub workload: Workload,
    pub seed: u64,
    /// For how long requests arrive. The trial goes on until all have finished.
    pub seconds: f64,
    pub scrape_interval: Nanos,
    /// One request in this many sends a span.
    pub span_sampling: Option<u64>,
    /// Families left off the page, as in an older release.
    pub without: &'static [&'static str],
}

pub struct Outcome {
    pub engine: Engine,
    pub truth: Vec<RequestRecord>,
}

impl Trial {
    pub fn new(flavor: Flavor, workload: Workload, seed: u64, seconds: f64) -> Self {
        Self { flavor, workload, seed, seconds, scrape_interval: SECOND, span_sampling: None, without: &[] }
    }

    /// Calls `watch` after each scrape.
    pub fn run(&self, setup: &Setup, mut watch: impl FnMut(&Engine)) -> Result<Outcome, PageError> {
        let requests = (self.workload.rate * self.seconds) as u64;
        let workload = Workload { requests: Some(requests), ..self.workload.clone() };
        let mut server = Server::new(self.flavor, workload, self.seed, START);
        let mut policy = setup.policy();
        if self.span_sampling.is_some() {
            policy = policy.holding_for_spans(nanos(setup.settings.spans.hold));
        }
        let mut engine = Engine::new(Arc::new(policy), Default::default(), START);
        let mut truth: Vec<RequestRecord> = Vec::new();
        // How many of `truth` have had their turn to send a span.
        let mut sent = 0;
        let mut now = START;
        let is_sampled = |request: &&RequestRecord| {
            self.span_sampling
                .is_some_and(|one_in| u64::from_be_bytes(request.span_id).is_multiple_of(one_in))
        };
        while sent < requests.saturating_sub(server.stats.rejected) as usize {
            for _ in 0..self.scrape_interval.div_ceil(SECOND) {
                server.advance_to(now + SECOND.min(self.scrape_interval));
                now += SECOND.min(self.scrape_interval);
                truth.extend(server.take_finished());
                if now.is_multiple_of(SPAN_DELAY) {
                    for request in truth.iter().skip(sent).filter(is_sampled) {
                        engine.add_request(request, now);
                    }
                    sent = truth.len();
                }
            }
            if engine.series_count() == 0 {
                // The baseline is the page of a server that has had no request.
                let unused = Server::new(self.flavor, self.workload.clone(), self.seed, START);
                engine.ingest(self.page(&unused).as_bytes(), "text/plain", START + 1)?;
            }
            engine.ingest(self.page(&server).as_bytes(), "text/plain", now)?;
            watch(&engine);
        }
        engine.release_all();
        Ok(Outcome { engine, truth })
    }

    fn page(&self, server: &Server) -> String {
        let is_kept = |line: &&str| !self.without.iter().any(|family| line.contains(family));
        server.page().split_inclusive('\n').filter(is_kept).collect()
    }
}

impl Outcome {
    /// The values that `metric` should hold, ascending.
    pub fn true_values(&self, metric: &str) -> Vec<f64> {
        let value = |request: &RequestRecord| match metric {
            names::TTFT => request.ttft,
            names::TPOT => request.tpot,
            _ => Some(request.duration),
        };
        let mut values: Vec<f64> = self.truth.iter().filter_map(value).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    /// The histogram of the model that the true requests went to.
    pub fn exported(&self, metric: &str, layout: Layout) -> Option<Value> {
        let model = self.truth.first().and_then(|request| request.model.as_deref());
        let snapshot = self.engine.snapshot(layout, 0);
        let mut points = snapshot.named(metric);
        let point = points.find(|point| model.is_none() || point.attributes.get(names::MODEL) == model)?;
        Some(point.value.clone())
    }

    /// See [`quantile_errors`].
    pub fn errors(&self, metric: &str, layout: Layout) -> Option<Vec<f64>> {
        quantile_errors(&self.exported(metric, layout)?, &self.true_values(metric))
    }

    /// The mean relative error over [`QUANTILES`] and those of `metrics` that have values.
    pub fn mean_error(&self, metrics: &[&str], layout: Layout) -> Option<f64> {
        mean(metrics.iter().filter_map(|metric| self.errors(metric, layout)).flatten())
    }

    /// The relative error of the exported sum over the exported count.
    #[cfg(feature = "internals")]
    pub fn error_of_mean(&self, metric: &str) -> Option<f64> {
        let totals = *self.exported(metric, Layout::Server)?.totals()?;
        if totals.count == 0 {
            return None;
        }
        let ours = totals.sum()? / totals.count as f64;
        Some((ours / mean(self.true_values(metric))? - 1.0).abs())
    }
}

/// The relative error at each of [`QUANTILES`], read from the buckets as a backend reads them.
pub fn quantile_errors(exported: &Value, ascending_truth: &[f64]) -> Option<Vec<f64>> {
    let error = |q: &f64| {
        let ours = match exported {
            Value::Histogram(histogram) => histogram.quantile(*q),
            Value::Exponential(histogram) => histogram.quantile(*q),
            _ => None,
        };
        Some((ours? / true_quantile(ascending_truth, *q)? - 1.0).abs())
    };
    QUANTILES.iter().map(error).collect()
}

/// The value at rank `ceil(q * n)`.
pub fn true_quantile(ascending: &[f64], q: f64) -> Option<f64> {
    let rank = (q * ascending.len() as f64).ceil() as usize;
    ascending.get(rank.checked_sub(1)?).copied()
}

/// The bounds that vLLM gives a request latency.
pub fn vllm_bounds(metric: &str) -> &'static [f64] {
    use super::stats::Measure;
    super::vllm::bounds(match metric {
        names::TTFT => Measure::Ttft,
        names::TPOT => Measure::Tpot,
        _ => Measure::Duration,
    })
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
