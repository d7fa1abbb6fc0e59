//! Writes snapshots as Prometheus text, under the names that an OTLP receiver would give them.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::model::{Descriptor, Histogram, Kind, Point, Snapshot, Value, names};

/// The resource attributes that tell one target's series from another's.
const IDENTIFYING: [&str; 3] = ["server.address", "server.port", "service.instance.id"];

/// Gathers several resources' series under one heading for each family.
#[derive(Default)]
pub struct Page(BTreeMap<String, FamilyText>);

struct FamilyText {
    kind: &'static str,
    text: String,
}

impl Page {
    /// Exponential histograms are left out: the text format has none.
    pub fn add(&mut self, snapshot: &Snapshot) {
        let identity: Vec<_> =
            snapshot.resource.iter().filter(|(key, _)| IDENTIFYING.contains(key)).collect();
        for points in snapshot.metrics() {
            let Some(Point { metric, attributes, .. }) = points.first() else { continue };
            let has_quantiles = metric.kind == Kind::Gauge && attributes.get(names::QUANTILE).is_some();
            let kind = if has_quantiles { "summary" } else { metric.kind.as_str() };
            let mut name = family_name(metric);
            // Two metrics of different kinds can translate to one name, but a family has only one type.
            while self.0.get(&name).is_some_and(|family| family.kind != kind) {
                name.push('_');
            }
            let family = self.0.entry(name.clone()).or_insert_with(|| {
                let help = if metric.description.is_empty() { &metric.name } else { &metric.description };
                let help = help.replace('\\', r"\\").replace('\n', r"\n");
                FamilyText { kind, text: format!("# HELP {name} {help}\n# TYPE {name} {kind}\n") }
            });
            for point in points {
                let labels = labels(identity.iter().copied().chain(point.attributes.iter()), metric.kind);
                match &point.value {
                    Value::Gauge(value) | Value::Counter(value) => {
                        write_sample(&mut family.text, &name, &labels, value)
                    }
                    Value::Histogram(histogram) => {
                        write_histogram(&mut family.text, &name, &labels, histogram)
                    }
                    Value::Exponential(_) => {}
                }
            }
        }
    }

    pub fn finish(self) -> String {
        self.0.into_values().map(|family| family.text).collect()
    }
}

fn write_sample(text: &mut String, name: &str, labels: &str, value: impl std::fmt::Display) {
    // Writing to a string cannot fail.
    writeln!(text, "{name}{{{labels}}} {value}").ok();
}

fn write_histogram(text: &mut String, name: &str, labels: &str, histogram: &Histogram) {
    let bucket = format!("{name}_bucket");
    let comma = if labels.is_empty() { "" } else { "," };
    let bounds = histogram.bounds.iter().map(f64::to_string).chain(["+Inf".into()]);
    let mut below = 0u64;
    for (bound, count) in bounds.zip(&histogram.counts) {
        below = below.saturating_add(*count);
        write_sample(text, &bucket, &format!("{labels}{comma}le=\"{bound}\""), below);
    }
    if let Some(sum) = histogram.totals.sum() {
        write_sample(text, &format!("{name}_sum"), labels, sum);
    }
    write_sample(text, &format!("{name}_count"), labels, histogram.totals.count);
}

/// Writes attributes as labels. Of two that translate to one label, the later wins.
fn labels<'a>(attributes: impl Iterator<Item = (&'a str, &'a str)>, kind: Kind) -> String {
    let label_name = |key| match sanitise(key) {
        key if key == "le" && kind == Kind::Histogram => "exported_le".to_owned(),
        key => key,
    };
    let labels: BTreeMap<String, &str> = attributes.map(|(key, value)| (label_name(key), value)).collect();
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escape(value))).collect::<Vec<_>>().join(",")
}

/// Makes a legal Prometheus name: each run of other characters becomes one `_`.
fn sanitise(name: &str) -> String {
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if joined.starts_with(|first: char| first.is_ascii_alphabetic()) { joined } else { format!("_{joined}") }
}

/// Translates a metric's name by the rules of OpenTelemetry's specification for Prometheus compatibility.
fn family_name(metric: &Descriptor) -> String {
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
    use crate::model::Totals;

    fn metric(name: &str, kind: Kind, unit: &str) -> Descriptor {
        Descriptor { name: name.into(), kind, unit: unit.into(), description: "Two\nlines.".into() }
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
    fn targets_share_a_heading_and_label_text_stays_text() {
        let histogram =
            Histogram { bounds: [0.5].into(), counts: vec![1, 2], totals: Totals::new(3, Some(4.5)) };
        let mut page = Page::default();
        for port in ["1", "2"] {
            let point = Point {
                id: 0,
                metric: metric("wait", Kind::Histogram, "s").into(),
                attributes: [("the.model", "a\"}\n\\")].into_iter().collect(),
                start: 0,
                value: Value::Histogram(histogram.clone()),
                exemplars: Vec::new(),
            };
            let resource = [("server.port", port), ("team", "x")].into_iter().collect();
            page.add(&Snapshot { resource, time: 1, points: vec![point] });
        }
        let of = |port| {
            let labels = format!(r#"server_port="{port}",the_model="a\"}}\n\\""#);
            format!(
                "wait_seconds_bucket{{{labels},le=\"0.5\"}} 1\nwait_seconds_bucket{{{labels},le=\"+Inf\"}} 3\n\
                 wait_seconds_sum{{{labels}}} 4.5\nwait_seconds_count{{{labels}}} 3\n"
            )
        };
        let heading = "# HELP wait_seconds Two\\nlines.\n# TYPE wait_seconds histogram\n";
        assert_eq!(page.finish(), format!("{heading}{}{}", of(1), of(2)));
    }
}
