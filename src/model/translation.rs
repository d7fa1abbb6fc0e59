//! The names under which backends of Prometheus' kind store OTLP metrics, and which of them coincide.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Descriptor, Kind, Snapshot};

/// The starts of the names that have one meaning on every server.
const SHARED_NAMESPACES: [&str; 4] = ["gen_ai.", "inference.", "hw.", "infertap."];

// What a backend makes of a metric's name. `Prometheus` turns dots into underscores and appends the unit.
// `Underscores` turns colons into underscores too, as VictoriaMetrics does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Naming {
    Verbatim,
    Prometheus,
    Underscores,
}

impl Naming {
    pub fn stored_name(self, metric: &Descriptor) -> String {
        match self {
            Self::Verbatim => metric.name.clone(),
            Self::Prometheus => family_name(metric),
            Self::Underscores => {
                let name = family_name(metric);
                let mut words: Vec<&str> = name.split([':', '_']).filter(|word| !word.is_empty()).collect();
                // Such a backend moves a counter's `total`, or a ratio's `ratio`, to the end.
                let last = match metric.kind {
                    Kind::Counter => "total",
                    Kind::Gauge if metric.unit == "1" => "ratio",
                    _ => return words.join("_"),
                };
                words.retain(|word| *word != last);
                words.push(last);
                words.join("_")
            }
        }
    }

    /// Equal for metrics whose series would be stored together. A histogram's series have suffixes.
    pub fn stored_series(self, metric: &Descriptor) -> String {
        self.stored_name(metric) + if metric.kind == Kind::Histogram { "_count" } else { "" }
    }
}

impl Snapshot {
    /// Keeps one of each set of metrics that would be stored under one name, since a sum over that name would
    /// count them all. A shared name comes first. Then comes the server's own, which has no dot: its points
    /// have the model's attribute as well as the server's labels, so they answer queries for either.
    pub fn drop_namesakes(&mut self, naming: Naming) {
        let rank =
            |name: &str| (!SHARED_NAMESPACES.iter().any(|start| name.starts_with(start)), name.contains('.'));
        let mut metrics: Vec<_> =
            self.metrics().filter_map(|points| Some(points.first()?.metric.clone())).collect();
        metrics.sort_by_key(|metric| rank(&metric.name));
        let mut owners = BTreeMap::new();
        let is_namesake = |metric: &&Arc<Descriptor>| {
            *owners.entry(naming.stored_series(metric)).or_insert_with(|| metric.name.clone()) != metric.name
        };
        let namesakes: Vec<_> = metrics.iter().filter(is_namesake).collect();
        self.points.retain(|point| {
            !namesakes
                .iter()
                .any(|metric| metric.kind == point.metric.kind && metric.name == point.metric.name)
        });
    }
}

/// Makes a legal Prometheus name: each run of other characters becomes one `_`.
pub fn sanitise(name: &str) -> String {
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if joined.starts_with(|first: char| first.is_ascii_alphabetic()) { joined } else { format!("_{joined}") }
}

/// Translates a metric's name by the rules of OpenTelemetry's specification for Prometheus compatibility.
pub fn family_name(metric: &Descriptor) -> String {
    // A colon occurs only in a server's own name, which is there for old queries to find.
    let name = metric.name.split(':').map(sanitise).collect::<Vec<_>>().join(":");
    let is_counter = metric.kind == Kind::Counter;
    let stem = if is_counter { name.strip_suffix("_total").unwrap_or(&name) } else { &name };
    let mut name = stem.to_owned();
    let (unit, per) = metric.unit.split_once('/').unwrap_or((&metric.unit, ""));
    let unit =
        if unit == "1" && per.is_empty() && metric.kind == Kind::Gauge { "ratio" } else { unit_word(unit) };
    let per = if per == "s" { "per_second" } else { "" };
    for suffix in [unit, per] {
        if !suffix.is_empty() && !format!("_{name}_").contains(&format!("_{suffix}_")) {
            name = format!("{name}_{suffix}");
        }
    }
    if is_counter { name + "_total" } else { name }
}

fn unit_word(unit: &str) -> &'static str {
    match unit {
        "s" => "seconds",
        "ms" => "milliseconds",
        "us" => "microseconds",
        "By" => "bytes",
        "J" => "joules",
        "W" => "watts",
        "Hz" => "hertz",
        "Cel" => "celsius",
        "%" => "percent",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metric(name: &str, kind: Kind, unit: &str) -> Descriptor {
        Descriptor { name: name.into(), kind, unit: unit.into(), description: String::new() }
    }

    #[test]
    fn names_follow_the_compatibility_specification() {
        for (name, kind, unit, expected) in [
            (
                "gen_ai.server.request.duration",
                Kind::Histogram,
                "s",
                "gen_ai_server_request_duration_seconds",
            ),
            ("inference.tokens", Kind::Counter, "{token}", "inference_tokens_total"),
            ("inference.kv_cache.utilization", Kind::Gauge, "1", "inference_kv_cache_utilization_ratio"),
            ("a.exact_ratio", Kind::Gauge, "1", "a_exact_ratio"),
            ("a.sent.total", Kind::Counter, "By", "a_sent_bytes_total"),
            ("a.speed", Kind::Gauge, "{token}/s", "a_speed_per_second"),
        ] {
            assert_eq!(family_name(&metric(name, kind, unit)), expected);
        }
    }

    #[test]
    fn victoriametrics_keeps_no_colon_and_moves_a_counters_total() {
        for (name, kind, expected) in [
            ("vllm:prompt_tokens_total", Kind::Counter, "vllm_prompt_tokens_total"),
            ("vllm:iteration_tokens_total", Kind::Histogram, "vllm_iteration_tokens_total"),
            ("a.total_time", Kind::Counter, "a_time_total"),
        ] {
            assert_eq!(Naming::Underscores.stored_name(&metric(name, kind, "")), expected);
        }
    }
}
