//! The lines of the stats log. Their keys are a promise; see `docs/tools.md`.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::model::text::Printable;
use crate::model::{Exponential, Nanos, RequestRecord};
use crate::summary::figures::{Figures, Interval};
use crate::summary::lengths::LengthBounds;
use crate::summary::stats::mean_of;

const FORMAT_VERSION: u32 = 1;

/// The shortest and longest output in some spans.
#[derive(Debug, Clone, Copy)]
pub struct SpanLengths {
    spans: u64,
    min: u64,
    max: u64,
}

impl Default for SpanLengths {
    fn default() -> Self {
        Self { spans: 0, min: u64::MAX, max: 0 }
    }
}

impl SpanLengths {
    pub fn add(&mut self, tokens: u64) {
        *self = self.merge(Self { spans: 1, min: tokens, max: tokens });
    }

    pub fn merge(self, other: Self) -> Self {
        Self { spans: self.spans + other.spans, min: self.min.min(other.min), max: self.max.max(other.max) }
    }
}

/// One model over one interval.
#[derive(Serialize)]
pub struct Summary<'a> {
    format_version: u32,
    r#type: &'static str,
    target: &'a str,
    model: Option<&'a str>,
    start: String,
    end: String,
    seconds: f64,
    scrapes: u64,
    finished_requests: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prefix_cache_queries: Option<u64>,
    prefix_cache_hits: Option<u64>,
    preemptions: Option<u64>,
    requests_per_second: Option<f64>,
    input_tokens_per_second: Option<f64>,
    output_tokens_per_second: Option<f64>,
    mean_batch_size: Option<f64>,
    mean_running: Option<f64>,
    mean_waiting: Option<f64>,
    mean_gpu_cache_utilization: Option<f64>,
    mean_cpu_cache_utilization: Option<f64>,
    mean_slots_utilization: Option<f64>,
    output_length: Option<OutputLength>,
    ttft: Option<Latency>,
    tpot: Option<Latency>,
    request_latency: Option<Latency>,
}

#[derive(Serialize)]
struct OutputLength {
    count: Option<u64>,
    mean: Option<f64>,
    min: u64,
    max: Option<u64>,
    /// If not, `min` and `max` are bounds.
    exact: bool,
    /// How many spans `min` and `max` come from.
    spans: Option<u64>,
}

#[derive(Serialize)]
struct Latency {
    count: u64,
    mean: Option<f64>,
    p50: Option<f64>,
    p90: Option<f64>,
    p99: Option<f64>,
}

impl<'a> Summary<'a> {
    pub fn new(
        target: &'a str,
        model: Option<&'a str>,
        interval: &Interval,
        figures: &Figures,
        spans: Option<SpanLengths>,
    ) -> Self {
        let whole = |count: Option<f64>| count.map(|count| count.round() as u64);
        let output_length = match &figures.output_lengths {
            // Spans come late, so they do not count if the server says that no request ended.
            Some(histogram) => {
                LengthBounds::of(histogram).and_then(|bounds| OutputLength::new(Some(bounds), spans))
            }
            None => OutputLength::new(None, spans),
        };
        Self {
            format_version: FORMAT_VERSION,
            r#type: "interval",
            target,
            model,
            start: timestamp(interval.start),
            end: timestamp(interval.end),
            seconds: interval.seconds(),
            scrapes: interval.scrapes,
            finished_requests: whole(figures.finished),
            input_tokens: whole(figures.input_tokens),
            output_tokens: whole(figures.output_tokens),
            prefix_cache_queries: whole(figures.prefix_queries),
            prefix_cache_hits: whole(figures.prefix_hits),
            preemptions: whole(figures.preemptions),
            requests_per_second: interval.rate(figures.finished),
            input_tokens_per_second: interval.rate(figures.input_tokens),
            output_tokens_per_second: interval.rate(figures.output_tokens),
            mean_batch_size: figures.mean_batch_size(),
            mean_running: figures.running.mean(),
            mean_waiting: figures.waiting.mean(),
            mean_gpu_cache_utilization: figures.kv_cache.mean(),
            mean_cpu_cache_utilization: figures.cpu_cache.mean(),
            mean_slots_utilization: figures.slots.mean(),
            output_length,
            ttft: figures.ttft.as_ref().map(Latency::of),
            tpot: figures.tpot.as_ref().map(Latency::of),
            request_latency: figures.duration.as_ref().map(Latency::of),
        }
    }
}

impl OutputLength {
    fn new(lengths: Option<LengthBounds>, spans: Option<SpanLengths>) -> Option<Self> {
        let (min, max, exact) = match (spans, lengths) {
            // Sampled spans may miss the extremes.
            (Some(spans), _) if lengths.is_none_or(|bounds| spans.spans >= bounds.requests) => {
                (spans.min, Some(spans.max), true)
            }
            (_, Some(bounds)) => (bounds.min as u64, bounds.max.map(|most| most as u64), bounds.is_exact()),
            (_, None) => return None,
        };
        let count = lengths.map(|bounds| bounds.requests);
        let mean = lengths.and_then(|bounds| bounds.mean);
        Some(Self { count, mean, min, max, exact, spans: spans.map(|spans| spans.spans) })
    }
}

impl Latency {
    fn of(histogram: &Exponential) -> Self {
        let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|q| histogram.quantile(q));
        Self { count: histogram.totals.count, mean: mean_of(&histogram.totals), p50, p90, p99 }
    }
}

/// The periodic line. What the server does not tell is left out.
impl fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share =
            |name: &str, share: Option<f64>| share.map(|share| format!("{name} {:.1}%", share * 100.0));
        let parts = [
            self.finished_requests.map(|count| format!("{count} finished")),
            self.requests_per_second.map(|rate| format!("{rate:.2} requests/s")),
            self.input_tokens_per_second.map(|rate| format!("prompt {rate:.1} tokens/s")),
            self.output_tokens_per_second.map(|rate| format!("generation {rate:.1} tokens/s")),
            self.mean_batch_size.map(|size| format!("mean batch size {size:.1}")),
            share("GPU cache", self.mean_gpu_cache_utilization),
            share("CPU cache", self.mean_cpu_cache_utilization),
            share("slots", self.mean_slots_utilization),
            self.output_length.as_ref().map(OutputLength::to_string),
        ];
        write!(out, "stats for ")?;
        if let Some(model) = self.model {
            write!(out, "{} at ", Printable(model))?;
        }
        let parts = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        write!(out, "{} over {:.1}s: {parts}", Printable(self.target), self.seconds)
    }
}

impl fmt::Display for OutputLength {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (above, below) = if self.exact { ("", "") } else { (">=", "<=") };
        write!(out, "output length")?;
        if let Some(mean) = self.mean {
            write!(out, " mean {mean:.1}")?;
        }
        write!(out, " min {above}{}", self.min)?;
        if let Some(max) = self.max {
            write!(out, " max {below}{max}")?;
        }
        Ok(())
    }
}

/// One request, from its spans.
#[derive(Serialize)]
pub struct Request<'a> {
    format_version: u32,
    r#type: &'static str,
    target: &'a str,
    model: Option<&'a str>,
    start: String,
    trace_id: String,
    span_id: String,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    ttft: Option<f64>,
    tpot: Option<f64>,
    request_latency: f64,
}

impl<'a> Request<'a> {
    pub fn new(target: &'a str, request: &'a RequestRecord) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            r#type: "request",
            target,
            model: request.model.as_deref(),
            start: timestamp(request.start),
            trace_id: format!("{:032x}", u128::from_be_bytes(request.trace_id)),
            span_id: format!("{:016x}", u64::from_be_bytes(request.span_id)),
            input_tokens: request.input_tokens,
            output_tokens: request.output_tokens,
            ttft: request.ttft,
            tpot: request.tpot,
            request_latency: request.duration,
        }
    }
}

fn timestamp(time: Nanos) -> String {
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_nanos(time)).to_string()
}
