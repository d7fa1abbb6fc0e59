//! OTLP/JSON.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde::Serialize;

use super::payload::Damaged;
use super::{Payload, Signal};

const NULL_VALUE: &[u8] = b"\":null";

/// One line, without its newline.
pub fn to_json(request: &ExportMetricsServiceRequest) -> Vec<u8> {
    serialize(request)
}

pub(super) fn from_payload(payload: &Payload, signal: Signal) -> Result<Vec<u8>, Damaged> {
    let plain = payload.decompressed()?;
    match signal {
        Signal::Metrics => {
            ExportMetricsServiceRequest::decode(plain.stored()).map(|request| to_json(&request))
        }
        Signal::Traces => {
            ExportTraceServiceRequest::decode(plain.stored()).map(|request| serialize(&request))
        }
        Signal::Logs => ExportLogsServiceRequest::decode(plain.stored()).map(|request| serialize(&request)),
    }
    .map_err(|_| Damaged)
}

fn serialize(request: &impl Serialize) -> Vec<u8> {
    // Only a map with keys that are not text could fail, and OTLP has none.
    fix_nulls(&serde_json::to_vec(request).unwrap_or_default())
}

/// The messages' serializer writes `null` for an absent field, which some receivers refuse or read as
/// zero, and for a number that is not finite. This leaves out the first and spells the second `"NaN"`.
fn fix_nulls(json: &[u8]) -> Vec<u8> {
    let mut fixed = Vec::with_capacity(json.len() + 1);
    let mut copied = 0;
    for at in memchr::memmem::find_iter(json, NULL_VALUE) {
        let before = &json[copied..at];
        let key = before.iter().rposition(|byte| !byte.is_ascii_alphabetic()).map_or(0, |index| index + 1);
        let (head, key) = before.split_at(key);
        // Within a text, a quote follows a backslash; and a text's opening quote follows no letter.
        let Some(head) = head.strip_suffix(b"\"").filter(|_| !key.is_empty()) else { continue };
        copied = at + NULL_VALUE.len();
        if matches!(key, b"asDouble" | b"doubleValue") {
            fixed.extend_from_slice(before);
            fixed.extend_from_slice(b"\":\"NaN\"");
            continue;
        }
        fixed.extend_from_slice(head);
        if fixed.pop_if(|byte| *byte == b',').is_none() && json.get(copied) == Some(&b',') {
            copied += 1;
        }
    }
    fixed.extend_from_slice(&json[copied..]);
    fixed
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
    use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
    use opentelemetry_proto::tonic::metrics::v1::metric::Data;
    use opentelemetry_proto::tonic::metrics::v1::*;
    use serde_json::{Value, json};

    use super::*;

    fn written(data: Data) -> Value {
        let metrics = vec![Metric { data: Some(data), ..Default::default() }];
        let scope_metrics = vec![ScopeMetrics { metrics, ..Default::default() }];
        let resource_metrics = vec![ResourceMetrics { scope_metrics, ..Default::default() }];
        let text = String::from_utf8(to_json(&ExportMetricsServiceRequest { resource_metrics })).unwrap();
        assert!(!text.contains("null"), "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]
            .take()
    }

    #[test]
    fn follows_the_specification() {
        let value = Some(AnyValue { value: Some(any_value::Value::IntValue(8000)) });
        let point = ExponentialHistogramDataPoint {
            attributes: vec![KeyValue { key: "port".into(), value, ..Default::default() }],
            time_unix_nano: u64::MAX,
            count: 3,
            zero_count: 1,
            scale: -2,
            positive: Some(Buckets { offset: -5, bucket_counts: vec![2] }),
            exemplars: vec![Exemplar {
                trace_id: vec![0xab; 16],
                span_id: vec![0x01; 8],
                value: Some(exemplar::Value::AsDouble(0.5)),
                ..Default::default()
            }],
            ..Default::default()
        };
        let histogram = ExponentialHistogram { data_points: vec![point], aggregation_temporality: 2 };
        let histogram = &written(Data::ExponentialHistogram(histogram))["exponentialHistogram"];
        assert_eq!(histogram["aggregationTemporality"], 2);
        let point = &histogram["dataPoints"][0];
        assert_eq!(point["attributes"], json!([{"key": "port", "value": {"intValue": "8000"}}]));
        assert_eq!(point["timeUnixNano"], "18446744073709551615");
        assert_eq!(
            (&point["count"], &point["zeroCount"], &point["scale"]),
            (&json!("3"), &json!("1"), &json!(-2))
        );
        assert_eq!(point["positive"], json!({"offset": -5, "bucketCounts": ["2"]}));
        assert_eq!(point.get("sum"), None);
        assert_eq!(point["exemplars"][0]["traceId"], "ab".repeat(16));
        assert_eq!(point["exemplars"][0]["spanId"], "01".repeat(8));
        assert_eq!(point["exemplars"][0]["asDouble"], 0.5);

        let values = [number_data_point::Value::AsInt(-7), number_data_point::Value::AsDouble(f64::NAN)];
        let data_points =
            values.map(|value| NumberDataPoint { value: Some(value), ..Default::default() }).into();
        let points = &written(Data::Gauge(Gauge { data_points }))["gauge"]["dataPoints"];
        assert_eq!((&points[0]["asInt"], &points[1]["asDouble"]), (&json!("-7"), &json!("NaN")));
    }

    #[test]
    fn drops_nulls_anywhere_and_leaves_text_alone() {
        let texts = json!([":null", "\"a\":null", "a\\", "a,", {"a": ":null"}]);
        let before =
            json!({"a": null, "b": null, "c": texts, "d": null, "e": null, "f": {"g": null}, "h": null});
        let after = json!({"c": texts, "f": {}});
        assert_eq!(serialize(&before), serde_json::to_vec(&after).unwrap());
    }
}
