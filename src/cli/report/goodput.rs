//! The requests that met every `--slo` together, and the gate on their share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::document::Report;
use super::objective::{Objective, SpanCounts};
use crate::cli::sheet::percent;
use crate::model::names;
use crate::model::text::Printable;
use crate::summary::Distribution;

/// The field names are keys of the JSON report.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Goodput {
    /// In seconds, by latency.
    pub limits: BTreeMap<String, f64>,
    /// The finished requests, which the shares are of.
    pub requests: u64,
    pub share: Option<f64>,
    pub per_active_second: Option<f64>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    pub exact: bool,
}

/// What is known of one model's requests.
pub struct Evidence<'a> {
    /// The tightest limit on each latency, with that latency's values.
    pub limits: &'a [(Objective, Option<Distribution>)],
    pub finished: u64,
    /// How many of those may have had their first token before the window.
    pub begun_earlier: u64,
    /// The engine's estimate of the share, which pairs first tokens with finishes.
    pub paired_share: Option<f64>,
    pub spans: SpanCounts,
}

impl Evidence<'_> {
    /// The least and the most requests that met every limit, given that many values within each. These are
    /// the Fréchet bounds: the misses of different limits fall on different requests, or on the same ones.
    fn met_between(&self, within: impl Fn(&Distribution, f64) -> (f64, f64)) -> (f64, f64) {
        let finished = self.finished as f64;
        let (mut fewest_misses, mut most_misses) = (0.0, 0.0);
        for (objective, values) in self.limits {
            let Some(values) = values else { continue };
            let count = values.count() as f64;
            let (least, most) = within(values, objective.seconds);
            // A TTFT is counted at the first token, so some finished requests may have none in the window.
            let unseen = match objective.latency.metric {
                names::TTFT => (self.begun_earlier as f64).max(finished - count).min(finished),
                _ => 0.0,
            };
            let of_unfinished = (count - (finished - unseen)).max(0.0);
            fewest_misses = f64::max(fewest_misses, count - most - of_unfinished);
            most_misses += count - least + unseen;
        }
        ((finished - most_misses).max(0.0), (finished - fewest_misses).max(0.0))
    }

    pub fn goodput(&self, active_seconds: Option<f64>) -> Goodput {
        let limits = self.limits.iter().map(|(limit, _)| (limit.latency.key.to_owned(), limit.seconds));
        let unknown = Goodput { limits: limits.collect(), requests: self.finished, ..Goodput::default() };
        let Some(paired_share) = self.paired_share.filter(|_| self.finished > 0) else { return unknown };
        let finished = self.finished as f64;
        let (mut least, mut most) = self.met_between(|values, limit| {
            let (least, most) = values.proven_within(limit).unwrap_or((0, values.count()));
            (least as f64, most as f64)
        });
        let by_spans = self.spans.met as f64;
        if self.spans.requests == self.finished && (least..=most).contains(&by_spans) {
            (least, most) = (by_spans, by_spans);
        }
        // The joint share must also agree with the share that is reported for each limit.
        let (lowest, highest) = self.met_between(|values, limit| {
            let within = values.estimated_within(limit);
            (within, within)
        });
        let met = (paired_share * finished).max(lowest).min(highest).max(least).min(most);
        Goodput {
            share: Some(met / finished),
            per_active_second: active_seconds.map(|seconds| met / seconds),
            at_least: Some(least / finished),
            at_most: Some(most / finished),
            exact: least == most,
            ..unknown
        }
    }
}

/// Returns why the report fails `--require`, and warns where an estimate decides. A model without requests
/// is passed over, as long as another has some.
pub fn require(report: &mut Report, required: f64) -> Vec<String> {
    // 99.9% is not the very same float as 999 in 1000.
    let falls_short = |share: f64| share < required - 1e-12;
    let wanted = percent(Some(required));
    let mut failures = Vec::new();
    let busy: Vec<_> = report.models.iter().filter(|model| model.has_requests()).collect();
    if busy.is_empty() {
        failures.push(
            "--require is not met: no request finished; check that the load reached this server".into(),
        );
    }
    for model in busy {
        let name = Printable(model.name());
        let Some(Goodput { share: Some(share), at_least: Some(least), at_most: Some(most), .. }) =
            model.goodput
        else {
            failures.push(format!(
                "--require cannot be judged: {name} lacks a latency that --slo names; leave that limit out, or \
                 choose another model with --model"
            ));
            continue;
        };
        let [met, from, to] = [share, least, most].map(|share| percent(Some(share)));
        if falls_short(share) {
            failures.push(format!(
                "{met} of the requests to {name} met every --slo, and --require asks for {wanted}"
            ));
        }
        if falls_short(least) && !falls_short(most) {
            report.warnings.push(format!(
                "--require rests on an estimate: for {name} only {from} to {to} is proven; limits at the \
                 server's bucket edges, or spans, narrow that"
            ));
        }
    }
    failures
}
