//! What really happened in a simulated server, second by second, to hold a dashboard against.

use std::collections::VecDeque;

use serde::Serialize;

use super::engine::{Event, Load};
use super::workload::Refusal;
use crate::model::Nanos;
use crate::model::time::{SECOND, seconds};

/// The oldest second is forgotten while there are more of them, or more first tokens, than these.
const MAX_SECONDS: usize = 3600;
const MAX_FIRST_TOKENS: usize = 500_000;

/// A window in whole Unix seconds, and limits in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Question {
    pub from: Option<u64>,
    /// The first second that is left out.
    pub to: Option<u64>,
    pub ttft: Option<f64>,
    pub tpot: Option<f64>,
    pub duration: Option<f64>,
}

/// The field names, here and below, are the keys of `/truth`.
#[derive(Debug, Serialize)]
pub struct Truth {
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub seconds: f64,
    pub requests: Outcomes,
    pub tokens: Tokens,
    pub ttft: Latency,
    pub tpot: Latency,
    pub duration: Latency,
    pub queue_time: Latency,
    pub prefill_time: Latency,
    pub decode_time: Latency,
    pub met: SharesMet,
    pub busy_seconds: f64,
    pub saturated_seconds: f64,
    pub running: Level,
    pub waiting: Level,
    pub kv_cache: Level,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outcomes {
    pub handled: u64,
    pub succeeded: u64,
    pub invalid: u64,
    pub rejected: u64,
    pub server: u64,
    pub aborted: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Debug, Serialize)]
pub struct Latency {
    pub count: usize,
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct SharesMet {
    pub ttft: Option<f64>,
    pub tpot: Option<f64>,
    pub duration: Option<f64>,
    pub all: Option<f64>,
}

/// A gauge over time.
#[derive(Debug, Serialize)]
pub struct Level {
    pub mean: Option<f64>,
    pub peak: f64,
}

#[derive(Default)]
pub struct History {
    seconds: VecDeque<Second>,
    first_tokens: usize,
}

#[derive(Default)]
struct Second {
    unix: u64,
    /// How much of it has passed.
    elapsed: f64,
    busy: f64,
    saturated: f64,
    running: Integral,
    waiting: Integral,
    kv_cache: Integral,
    invalid: u64,
    rejected: u64,
    server: u64,
    aborted: u64,
    tokens: Tokens,
    ttfts: Vec<f64>,
    finished: Vec<Finished>,
}

#[derive(Default)]
struct Integral {
    area: f64,
    peak: f64,
}

struct Finished {
    queue_time: f64,
    ttft: f64,
    tpot: Option<f64>,
    duration: f64,
}

impl Integral {
    fn add(&mut self, level: f64, time: f64) {
        self.area += level * time;
        self.peak = self.peak.max(level);
    }
}

impl History {
    fn update(&mut self, at: Nanos, change: impl FnOnce(&mut Second)) {
        let unix = at / SECOND;
        if self.seconds.back().is_none_or(|last| last.unix < unix) {
            while (self.seconds.len() >= MAX_SECONDS || self.first_tokens > MAX_FIRST_TOKENS)
                && let Some(oldest) = self.seconds.pop_front()
            {
                self.first_tokens -= oldest.ttfts.len();
            }
            self.seconds.push_back(Second { unix, ..Second::default() });
        }
        if let Some(second) = self.seconds.back_mut() {
            change(second);
        }
    }

    /// Notes that `load` lasted until `until`, which is within the same second.
    pub fn hold(&mut self, load: &Load, until: Nanos) {
        let time = seconds(until - load.now);
        self.update(load.now, |second| {
            second.elapsed += time;
            if load.running > 0 {
                second.busy += time;
            }
            if load.waiting > 0 {
                second.saturated += time;
            }
            second.running.add(load.running as f64, time);
            second.waiting.add(load.waiting as f64, time);
            second.kv_cache.add(load.kv_usage, time);
        });
    }

    pub fn record(&mut self, at: Nanos, event: &Event) {
        self.first_tokens += usize::from(matches!(event, Event::FirstToken(_)));
        self.update(at, |second| match *event {
            Event::Accepted => {}
            Event::Refused(Refusal::Invalid) => second.invalid += 1,
            Event::Refused(Refusal::Rejected) => second.rejected += 1,
            Event::Refused(Refusal::ServerError) => second.server += 1,
            Event::HungUp => second.aborted += 1,
            Event::Step { batch, .. } => second.tokens.output += batch,
            Event::FirstToken(request) => {
                second.tokens.input += request.input_tokens;
                second.tokens.cached += request.cached_tokens;
                second.ttfts.push(seconds(at - request.arrived));
            }
            Event::Finished(request) => second.finished.push(Finished {
                queue_time: seconds(request.scheduled - request.arrived),
                ttft: seconds(request.first_token - request.arrived),
                tpot: request.tpot(at),
                duration: seconds(at - request.arrived),
            }),
        });
    }

    pub fn answer(&self, question: &Question) -> Truth {
        let range = question.from.unwrap_or(0)..question.to.unwrap_or(u64::MAX);
        let window: Vec<&Second> =
            self.seconds.iter().filter(|second| range.contains(&second.unix)).collect();
        let count = |field: fn(&Second) -> u64| -> u64 { window.iter().map(|second| field(second)).sum() };
        let time = |field: fn(&Second) -> f64| window.iter().fold(0.0, |sum, second| sum + field(second));
        let elapsed = time(|second| second.elapsed);
        let level = |field: fn(&Second) -> &Integral| Level {
            mean: (elapsed > 0.0)
                .then(|| window.iter().map(|second| field(second).area).sum::<f64>() / elapsed),
            peak: window.iter().map(|second| field(second).peak).fold(0.0, f64::max),
        };
        let ttfts: Vec<f64> = window.iter().flat_map(|second| &second.ttfts).copied().collect();
        let finished: Vec<&Finished> = window.iter().flat_map(|second| &second.finished).collect();
        let latency = |field: fn(&Finished) -> Option<f64>| {
            Latency::of(finished.iter().filter_map(|request| field(request)).collect())
        };
        let succeeded = finished.len() as u64;
        Truth {
            from: window.first().map(|second| second.unix),
            to: window.last().map(|second| second.unix + 1),
            seconds: elapsed,
            requests: Outcomes {
                handled: succeeded
                    + count(|second| second.invalid + second.rejected + second.server + second.aborted),
                succeeded,
                invalid: count(|second| second.invalid),
                rejected: count(|second| second.rejected),
                server: count(|second| second.server),
                aborted: count(|second| second.aborted),
            },
            tokens: Tokens {
                input: count(|second| second.tokens.input),
                cached: count(|second| second.tokens.cached),
                output: count(|second| second.tokens.output),
            },
            met: SharesMet::of(question, &ttfts, &finished),
            ttft: Latency::of(ttfts),
            tpot: latency(|request| request.tpot),
            duration: latency(|request| Some(request.duration)),
            queue_time: latency(|request| Some(request.queue_time)),
            prefill_time: latency(|request| Some(request.ttft - request.queue_time)),
            decode_time: latency(|request| Some(request.duration - request.ttft)),
            busy_seconds: time(|second| second.busy),
            saturated_seconds: time(|second| second.saturated),
            running: level(|second| &second.running),
            waiting: level(|second| &second.waiting),
            kv_cache: level(|second| &second.kv_cache),
        }
    }
}

impl Latency {
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        Self {
            count: values.len(),
            mean: (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64),
            p50: percentile(&values, 0.5),
            p90: percentile(&values, 0.9),
            p95: percentile(&values, 0.95),
            p99: percentile(&values, 0.99),
        }
    }
}

impl SharesMet {
    fn of(question: &Question, ttfts: &[f64], finished: &[&Finished]) -> Self {
        let Question { ttft, tpot, duration, .. } = *question;
        let within = |value: f64, limit: Option<f64>| limit.is_none_or(|limit| value <= limit);
        // A request with no TPOT meets that limit.
        let meets_tpot = |request: &Finished| within(request.tpot.unwrap_or(0.0), tpot);
        let meets_duration = |request: &Finished| within(request.duration, duration);
        let meets_all =
            |request: &Finished| within(request.ttft, ttft) && meets_tpot(request) && meets_duration(request);
        let requests = || finished.iter().copied();
        Self {
            ttft: ttft.and(share(ttfts.iter().map(|value| within(*value, ttft)))),
            tpot: tpot.and(share(requests().map(meets_tpot))),
            duration: duration.and(share(requests().map(meets_duration))),
            all: ttft.or(tpot).or(duration).and(share(requests().map(meets_all))),
        }
    }
}

fn share(verdicts: impl ExactSizeIterator<Item = bool>) -> Option<f64> {
    let all = verdicts.len();
    (all > 0).then(|| verdicts.filter(|is_met| *is_met).count() as f64 / all as f64)
}

/// The `q` quantile (0 to 1) of ascending values, interpolated as NumPy does by default.
pub fn percentile(sorted: &[f64], q: f64) -> Option<f64> {
    let rank = q.clamp(0.0, 1.0) * sorted.len().checked_sub(1)? as f64;
    let below = sorted.get(rank as usize)?;
    let above = sorted.get(rank.ceil() as usize)?;
    Some(below + (above - below) * rank.fract())
}
