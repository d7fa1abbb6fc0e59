//! Writes snapshots as Prometheus text, under the names that an OTLP receiver would give them.
//!
//! The format wants each family's series together, so every target is read before the first line is written.
//! A [`Page`] keeps only their numbers, which take a tenth of the text, and writes that a chunk at a time.
//! `protobuf` writes the same page in the other format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Bound;
use std::rc::Rc;

use prost::encoding::{decode_varint, encode_varint};

use super::protobuf::NativeBuckets;
use crate::model::translation::{family_name, sanitise};
use crate::model::{Attributes, Bounds, Histogram, Kind, Point, Snapshot, Value, names};

/// The resource attributes that tell one target's series from another's.
const IDENTIFYING: [&str; 3] = ["server.address", "server.port", "service.instance.id"];

/// Gathers several resources' series under one heading for each family.
#[derive(Default)]
pub struct Page {
    pub(super) families: BTreeMap<String, Rc<Family>>,
    pub(super) resources: Rc<Resources>,
}

/// By key.
pub(super) type Resources = BTreeMap<u64, Attributes>;

#[derive(Clone)]
pub(super) struct Family {
    pub kind: &'static str,
    pub help: String,
    /// Sorted by id.
    pub series: Vec<(SeriesId, SeriesValue)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SeriesId {
    resource: u64,
    attributes: Attributes,
}

#[derive(Clone)]
pub(super) enum SeriesValue {
    Number(f64),
    Histogram(Box<PackedHistogram>),
}

#[derive(Clone)]
pub(super) struct PackedHistogram {
    bounds: Bounds,
    /// As varints, since most are small.
    counts: Box<[u8]>,
    pub count: u64,
    pub sum: Option<f64>,
    pub native: Option<Box<NativeBuckets>>,
}

/// The last series that was written. It names the series and not its position, so it also serves in a
/// newer page: no series is written twice, and none that both pages have is missed.
#[derive(Default)]
pub struct Cursor {
    family: String,
    series: Option<SeriesId>,
}

impl Page {
    /// Resources must come in the order of their keys. Exponential histograms are left to
    /// [`Self::add_native`].
    pub fn add(&mut self, key: u64, snapshot: &Snapshot) {
        Rc::make_mut(&mut self.resources).insert(key, snapshot.resource.clone());
        for points in snapshot.metrics() {
            let Some(first) = points.first() else { continue };
            let series = &mut self.family_of(first).series;
            for point in points {
                let value = match &point.value {
                    Value::Gauge(value) | Value::Counter(value) => SeriesValue::Number(*value),
                    Value::Histogram(histogram) => SeriesValue::Histogram(Box::new(histogram.into())),
                    Value::Exponential(_) => continue,
                };
                series.push((SeriesId { resource: key, attributes: point.attributes.clone() }, value));
            }
            let first_of_resource = series.partition_point(|(id, _)| id.resource < key);
            series[first_of_resource..].sort_by(|(a, _), (b, _)| a.cmp(b));
        }
    }

    /// Gives the histograms that [`Self::add`] took from this resource their exponential buckets too.
    pub fn add_native(&mut self, key: u64, snapshot: &Snapshot) {
        for point in &snapshot.points {
            let Value::Exponential(exponential) = &point.value else { continue };
            let id = SeriesId { resource: key, attributes: point.attributes.clone() };
            let series = &mut self.family_of(point).series;
            if let Ok(at) = series.binary_search_by(|(other, _)| other.cmp(&id))
                && let SeriesValue::Histogram(histogram) = &mut series[at].1
            {
                histogram.native = Some(Box::new(exponential.into()));
            }
        }
    }

    fn family_of(&mut self, Point { metric, attributes, .. }: &Point) -> &mut Family {
        let has_quantiles = metric.kind == Kind::Gauge && attributes.get(names::QUANTILE).is_some();
        let kind = if has_quantiles { "summary" } else { metric.kind.as_str() };
        let mut name = family_name(metric);
        // Two metrics of different kinds can translate to one name, but a family has only one type.
        while self.families.get(&name).is_some_and(|family| family.kind != kind) {
            name.push('_');
        }
        Rc::make_mut(self.families.entry(name).or_insert_with(|| {
            let help = if metric.description.is_empty() { &metric.name } else { &metric.description };
            Rc::new(Family { kind, help: help.clone(), series: Vec::new() })
        }))
    }

    /// The text of the series after `cursor`, up to the one that reaches `bytes`. Empty at the page's end.
    pub fn next_chunk(&self, cursor: &mut Cursor, bytes: usize) -> String {
        let mut text = String::new();
        let remaining = (Bound::Included(cursor.family.as_str()), Bound::Unbounded);
        for (name, family) in self.families.range::<str, _>(remaining) {
            if *name != cursor.family {
                *cursor = Cursor { family: name.clone(), series: None };
                let help = family.help.replace('\\', r"\\").replace('\n', r"\n");
                // Writing to a string cannot fail.
                writeln!(text, "# HELP {name} {help}\n# TYPE {name} {}", family.kind).ok();
            }
            let written = family.series.partition_point(|(id, _)| Some(id) <= cursor.series.as_ref());
            for (id, value) in &family.series[written..] {
                self.write_series(&mut text, name, id, value);
                cursor.series = Some(id.clone());
                if text.len() >= bytes {
                    return text;
                }
            }
        }
        text
    }

    fn write_series(&self, text: &mut String, name: &str, id: &SeriesId, value: &SeriesValue) {
        let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = id.labels(&self.resources, value);
        let labels = labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escape(value)));
        let labels = labels.collect::<Vec<_>>().join(",");
        match value {
            SeriesValue::Number(number) => write_sample(text, name, &labels, number),
            SeriesValue::Histogram(histogram) => histogram.write(text, name, &labels),
        }
    }
}

impl SeriesId {
    /// Of two attributes that translate to one label, the later wins.
    pub fn labels<'a>(&'a self, resources: &'a Resources, value: &SeriesValue) -> BTreeMap<String, &'a str> {
        let resource = resources.get(&self.resource).into_iter().flat_map(Attributes::iter);
        let attributes = resource.filter(|(key, _)| IDENTIFYING.contains(key)).chain(self.attributes.iter());
        let label_name = |key| match sanitise(key) {
            key if key == "le" && matches!(value, SeriesValue::Histogram(_)) => "exported_le".to_owned(),
            key => key,
        };
        attributes.map(|(key, value)| (label_name(key), value)).collect()
    }
}

fn write_sample(text: &mut String, name: &str, labels: &str, value: impl std::fmt::Display) {
    writeln!(text, "{name}{{{labels}}} {value}").ok();
}

impl From<&Histogram> for PackedHistogram {
    fn from(Histogram { bounds, counts, totals }: &Histogram) -> Self {
        let mut packed = Vec::with_capacity(counts.len());
        for count in counts {
            encode_varint(*count, &mut packed);
        }
        Self {
            bounds: bounds.clone(),
            counts: packed.into(),
            count: totals.count,
            sum: totals.sum(),
            native: None,
        }
    }
}

impl PackedHistogram {
    /// Each bucket's upper bound, which the last one lacks, with the count up to there.
    pub fn cumulative(&self) -> impl Iterator<Item = (Option<f64>, u64)> {
        let mut counts = &*self.counts;
        let mut bounds = self.bounds.iter().copied();
        let mut below = 0u64;
        std::iter::from_fn(move || {
            below = below.saturating_add(decode_varint(&mut counts).ok()?);
            Some((bounds.next(), below))
        })
    }

    pub fn held_bytes(&self) -> usize {
        size_of::<Self>() + self.counts.len() + self.native.as_ref().map_or(0, |native| native.held_bytes())
    }

    fn write(&self, text: &mut String, name: &str, labels: &str) {
        let comma = if labels.is_empty() { "" } else { "," };
        let start = format!("{name}_bucket{{{labels}{comma}le=");
        for (bound, below) in self.cumulative() {
            match bound {
                Some(bound) => writeln!(text, "{start}\"{bound}\"}} {below}").ok(),
                None => writeln!(text, "{start}\"+Inf\"}} {below}").ok(),
            };
        }
        if let Some(sum) = self.sum {
            write_sample(text, &format!("{name}_sum"), labels, sum);
        }
        write_sample(text, &format!("{name}_count"), labels, self.count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Descriptor, Totals};

    fn metric(name: &str, kind: Kind, unit: &str) -> Descriptor {
        Descriptor { name: name.into(), kind, unit: unit.into(), description: "Two\nlines.".into() }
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
            page.add(port.parse().unwrap(), &Snapshot { resource, time: 1, points: vec![point] });
        }
        let of = |port| {
            let labels = format!(r#"server_port="{port}",the_model="a\"}}\n\\""#);
            format!(
                "wait_seconds_bucket{{{labels},le=\"0.5\"}} 1\nwait_seconds_bucket{{{labels},le=\"+Inf\"}} 3\n\
                 wait_seconds_sum{{{labels}}} 4.5\nwait_seconds_count{{{labels}}} 3\n"
            )
        };
        let heading = "# HELP wait_seconds Two\\nlines.\n# TYPE wait_seconds histogram\n";
        assert_eq!(
            page.next_chunk(&mut Cursor::default(), usize::MAX),
            format!("{heading}{}{}", of(1), of(2))
        );
    }

    #[test]
    fn a_reader_carries_on_in_a_newer_page_without_repeats_or_gaps() {
        let page = |keys: &[u64], value: f64| {
            let mut page = Page::default();
            for key in keys {
                let points = ["a", "b"].map(|name| Point {
                    id: 0,
                    metric: metric(name, Kind::Gauge, "").into(),
                    attributes: [("n", key.to_string())].into_iter().collect(),
                    start: 0,
                    value: Value::Gauge(value),
                    exemplars: Vec::new(),
                });
                page.add(*key, &Snapshot { points: points.into(), ..Snapshot::default() });
            }
            page
        };
        let mut cursor = Cursor::default();
        let first = page(&[2, 3, 4], 1.0).next_chunk(&mut cursor, 1);
        let text = first + &page(&[1, 2, 4], 2.0).next_chunk(&mut cursor, usize::MAX);
        let lines: Vec<_> = text.lines().filter(|line| !line.starts_with("# HELP")).collect();
        let expected =
            r#"# TYPE a gauge|a{n="2"} 1|a{n="4"} 2|# TYPE b gauge|b{n="1"} 2|b{n="2"} 2|b{n="4"} 2"#;
        assert_eq!(lines.join("|"), expected);
    }
}
