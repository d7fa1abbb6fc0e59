//! Writes a [`Page`] in Prometheus' protobuf format: a `MetricFamily` message for each family, after its length.
//!
//! A refined histogram has both classic and native buckets, as from Prometheus' own client libraries. Asking
//! for protobuf does not show that a scraper takes native histograms, and each keeps the kind that it wants.

use std::ops::Bound;
use std::rc::Rc;

use prost::Message;
use prost::encoding::{decode_varint, encode_varint, message};

use super::encode::{Family, PackedHistogram, Page, Resources, SeriesId, SeriesValue};
use crate::model::Exponential;

/// The number of the field `MetricFamily.metric`.
const METRIC_FIELD: u32 = 4;

/// One family's values, which stay as they are when the page is replaced.
pub struct FamilyMessage {
    pub name: String,
    family: Rc<Family>,
    resources: Rc<Resources>,
}

impl Page {
    /// The first family with a greater name.
    pub fn family_after(&self, name: &str) -> Option<FamilyMessage> {
        let (name, family) =
            self.families.range::<str, _>((Bound::Excluded(name), Bound::Unbounded)).next()?;
        Some(FamilyMessage { name: name.clone(), family: family.clone(), resources: self.resources.clone() })
    }
}

impl FamilyMessage {
    pub fn held_bytes(&self) -> usize {
        let histograms = self.family.series.iter().map(|(_, value)| match value {
            SeriesValue::Number(_) => 0,
            SeriesValue::Histogram(histogram) => histogram.held_bytes(),
        });
        size_of_val(self.family.series.as_slice()) + histograms.sum::<usize>()
    }

    /// What precedes the [`Self::series`], given how many bytes they have together.
    pub fn heading(&self, series_bytes: usize) -> Vec<u8> {
        let kind = match self.family.kind {
            "counter" => MetricType::Counter,
            "histogram" => MetricType::Histogram,
            // A `Summary` would bring a count and a sum of 0, so quantiles go as a gauge with their label.
            _ => MetricType::Gauge,
        };
        let heading = Heading { name: self.name.clone(), help: self.family.help.clone(), kind: kind as i32 };
        let mut bytes = Vec::new();
        encode_varint((heading.encoded_len() + series_bytes) as u64, &mut bytes);
        bytes.extend(heading.encode_to_vec());
        bytes
    }

    /// The bytes of each series.
    pub fn series(&self) -> impl Iterator<Item = Vec<u8>> {
        self.family.series.iter().map(|(id, value)| {
            let mut bytes = Vec::new();
            message::encode(METRIC_FIELD, &self.metric(id, value), &mut bytes);
            bytes
        })
    }

    fn metric(&self, id: &SeriesId, value: &SeriesValue) -> Metric {
        let labels = id.labels(&self.resources, value).into_iter();
        let labels = labels.map(|(name, value)| LabelPair { name, value: value.to_owned() }).collect();
        let mut metric = Metric { labels, ..Metric::default() };
        match *value {
            SeriesValue::Number(value) if self.family.kind == "counter" => {
                metric.counter = Some(Number { value })
            }
            SeriesValue::Number(value) => metric.gauge = Some(Number { value }),
            SeriesValue::Histogram(ref histogram) => metric.histogram = Some((&**histogram).into()),
        }
        metric
    }
}

/// The buckets of an [`Exponential`], with the counts as varints.
#[derive(Clone)]
pub(super) struct NativeBuckets {
    scale: i32,
    offset: i32,
    zeros: u64,
    counts: Box<[u8]>,
}

impl NativeBuckets {
    pub fn held_bytes(&self) -> usize {
        size_of::<Self>() + self.counts.len()
    }
}

impl From<&Exponential> for NativeBuckets {
    fn from(Exponential { scale, offset, counts, zeros, .. }: &Exponential) -> Self {
        let mut packed = Vec::with_capacity(counts.len());
        for count in counts {
            encode_varint(*count, &mut packed);
        }
        Self { scale: *scale, offset: *offset, zeros: *zeros, counts: packed.into() }
    }
}

impl From<&PackedHistogram> for Histogram {
    fn from(packed: &PackedHistogram) -> Self {
        // A reader makes the `+Inf` bucket from the count.
        let buckets = packed
            .cumulative()
            .filter_map(|(bound, cumulative_count)| Some(Bucket { cumulative_count, upper_bound: bound? }));
        // A sum that is left out would be read as 0.
        let sum = packed.sum.unwrap_or(f64::NAN);
        let mut histogram = Self { count: packed.count, sum, buckets: buckets.collect(), ..Self::default() };
        if let Some(native) = &packed.native {
            let mut counts = &*native.counts;
            let mut previous = 0;
            while let Ok(count) = decode_varint(&mut counts) {
                histogram.positive_deltas.push(count.wrapping_sub(previous) as i64);
                previous = count;
            }
            // OTLP numbers a bucket by its lower bound, and Prometheus by its upper one. A span of no length
            // is what marks an empty histogram as native.
            let length = histogram.positive_deltas.len() as u32;
            let offset = if length == 0 { 0 } else { native.offset + 1 };
            histogram.positive_spans.push(BucketSpan { offset, length });
            histogram.schema = Some(native.scale);
            histogram.zero_count = Some(native.zeros);
        }
        histogram
    }
}

// The messages of `io.prometheus.client`, so far as they are used. `required` writes a field even if it is 0.

/// A `MetricFamily` without its metrics.
#[derive(Message)]
struct Heading {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    help: String,
    #[prost(int32, required, tag = "3")]
    kind: i32,
}

enum MetricType {
    Counter = 0,
    Gauge = 1,
    Histogram = 4,
}

#[derive(Message)]
struct Metric {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, optional, tag = "2")]
    gauge: Option<Number>,
    #[prost(message, optional, tag = "3")]
    counter: Option<Number>,
    #[prost(message, optional, tag = "7")]
    histogram: Option<Histogram>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

/// A `Gauge` or a `Counter`.
#[derive(Message)]
struct Number {
    #[prost(double, required, tag = "1")]
    value: f64,
}

#[derive(Message)]
struct Histogram {
    #[prost(uint64, required, tag = "1")]
    count: u64,
    #[prost(double, required, tag = "2")]
    sum: f64,
    #[prost(message, repeated, tag = "3")]
    buckets: Vec<Bucket>,
    #[prost(sint32, optional, tag = "5")]
    schema: Option<i32>,
    #[prost(uint64, optional, tag = "7")]
    zero_count: Option<u64>,
    #[prost(message, repeated, tag = "12")]
    positive_spans: Vec<BucketSpan>,
    /// Each bucket's count, less that of the one before.
    #[prost(sint64, repeated, packed = "false", tag = "13")]
    positive_deltas: Vec<i64>,
}

#[derive(Message)]
struct Bucket {
    #[prost(uint64, required, tag = "1")]
    cumulative_count: u64,
    #[prost(double, required, tag = "2")]
    upper_bound: f64,
}

#[derive(Message)]
struct BucketSpan {
    #[prost(sint32, required, tag = "1")]
    offset: i32,
    #[prost(uint32, required, tag = "2")]
    length: u32,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{self, Descriptor, Kind, Point, Snapshot, Totals, Value};

    #[derive(Message)]
    struct MetricFamily {
        #[prost(string, tag = "1")]
        name: String,
        #[prost(int32, tag = "3")]
        kind: i32,
        #[prost(message, repeated, tag = "4")]
        metrics: Vec<Metric>,
    }

    fn snapshot(kind: Kind, value: Value) -> Snapshot {
        let metric = Descriptor { name: "wait".into(), kind, unit: "s".into(), description: String::new() };
        let attributes = [("the.model", "a\"\n")].into_iter().collect();
        let point =
            Point { id: 0, metric: metric.into(), attributes, start: 0, value, exemplars: Vec::new() };
        Snapshot { points: vec![point], ..Snapshot::default() }
    }

    fn read_back(family: &FamilyMessage) -> MetricFamily {
        let series: Vec<u8> = family.series().flatten().collect();
        let bytes = [family.heading(series.len()), series].concat();
        let mut rest = bytes.as_slice();
        let family = MetricFamily::decode_length_delimited(&mut rest).unwrap();
        assert!(rest.is_empty());
        family
    }

    fn histogram_of(values: &[f64], sum: Option<f64>) -> Histogram {
        let totals = Totals::new(values.len() as u64, sum);
        let mut classic = model::Histogram { totals, ..model::Histogram::empty([1.0].into()) };
        let mut native = Exponential { scale: 0, totals, ..Exponential::default() };
        for value in values {
            classic.place(*value, 1);
            native.place(*value, 1);
        }
        let mut page = Page::default();
        page.add(1, &snapshot(Kind::Histogram, Value::Histogram(classic)));
        page.add_native(1, &snapshot(Kind::Histogram, Value::Exponential(native)));
        read_back(&page.family_after("").unwrap()).metrics.remove(0).histogram.unwrap()
    }

    /// At schema 0, Prometheus' bucket `i` holds `(2^(i-1), 2^i]`.
    #[test]
    fn a_histogram_has_classic_buckets_and_native_ones_numbered_by_their_upper_bound() {
        let histogram = histogram_of(&[0.0, 0.5, 0.4, 4.0], Some(4.9));
        assert_eq!((histogram.count, histogram.sum), (4, 4.9));
        let [Bucket { cumulative_count: 3, upper_bound: 1.0 }] = histogram.buckets[..] else { panic!() };
        assert_eq!((histogram.schema, histogram.zero_count), (Some(0), Some(1)));
        let [BucketSpan { offset: -1, length: 4 }] = histogram.positive_spans[..] else { panic!() };
        assert_eq!(histogram.positive_deltas, [2, -2, 0, 1]);
    }

    #[test]
    fn an_empty_histogram_is_native_and_an_unknown_sum_is_not_zero() {
        assert!(matches!(
            histogram_of(&[], Some(0.0)).positive_spans[..],
            [BucketSpan { offset: 0, length: 0 }]
        ));
        assert!(histogram_of(&[1.0], None).sum.is_nan());
    }

    #[test]
    fn targets_share_a_message_which_outlasts_its_page() {
        let mut page = Page::default();
        page.add(1, &snapshot(Kind::Counter, Value::Counter(0.0)));
        page.add(2, &snapshot(Kind::Counter, Value::Counter(7.0)));
        let message = page.family_after("").unwrap();
        assert!(page.family_after(&message.name).is_none());
        drop(page);
        let family = read_back(&message);
        assert_eq!((&*family.name, family.kind), ("wait_seconds_total", 0));
        let values: Vec<_> =
            family.metrics.iter().map(|metric| metric.counter.as_ref().unwrap().value).collect();
        assert_eq!(values, [0.0, 7.0]);
        let LabelPair { name, value } = &family.metrics[0].labels[0];
        assert_eq!((&**name, &**value), ("the_model", "a\"\n"));
    }
}
