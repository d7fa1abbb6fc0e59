use std::net::SocketAddr;
use std::rc::Rc;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::fields::{Kind, MessageType};
use super::*;
use crate::config::{Compression, Destination, Protocol};
use crate::export::transport::{Outcome, Payload, Transport};
use crate::net::testing::{self, Log, local, read_head};

const VLLM: &[u8] = include_bytes!("../../../tests/fixtures/traces/vllm-0.10.2/0000.pb");
const TRITON: &[u8] = include_bytes!("../../../tests/fixtures/traces/triton-2.51.0/0000.json");
const PROTOCOLS: [Protocol; 3] = [Protocol::Grpc, Protocol::HttpProtobuf, Protocol::HttpJson];

/// Takes traces only, and keeps what it accepts.
async fn receiver(max_bytes: usize) -> (SocketAddr, Log<Received>) {
    let log = Log::default();
    let kept = Rc::clone(&log);
    let address = testing::http(move |request, _| {
        let kept = Rc::clone(&kept);
        async move {
            match read(request, max_bytes)
                .await
                .and_then(|received| received.traces(|_, _| {}).map(|()| received))
            {
                Ok(received) => {
                    let response = received.accepted();
                    kept.borrow_mut().push(received);
                    response
                }
                Err(refusal) => refusal.response(),
            }
        }
    });
    (address.await, log)
}

async fn send(
    to: SocketAddr,
    protocol: Protocol,
    signal: Signal,
    compression: Compression,
    bytes: &[u8],
) -> Outcome {
    let endpoint = format!("http://{to}{}", signal.http_path()).parse().unwrap();
    let timeout = Duration::from_secs(60);
    let destination = Destination { endpoint, protocol, compression, timeout, ..Destination::default() };
    Transport::new(&destination, signal).via(None).send(&Payload::new(bytes, compression)).await
}

fn pieces(received: &Received) -> Vec<(ExportTraceServiceRequest, Bytes)> {
    let mut pieces = Vec::new();
    received.traces(|decoded, protobuf| pieces.push((decoded, protobuf))).unwrap();
    pieces
}

fn of_spans(spans: Vec<Span>) -> Vec<u8> {
    let scope_spans = vec![ScopeSpans { spans, ..Default::default() }];
    let resource_spans = vec![ResourceSpans { scope_spans, ..Default::default() }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

fn of_size(bytes: usize) -> Vec<u8> {
    of_spans(vec![Span { name: "x".repeat(bytes), ..Default::default() }])
}

#[test]
fn traces_arrive_on_every_transport_and_protobuf_is_kept_as_it_came() {
    local(async {
        let (address, log) = receiver(1 << 20).await;
        let with_unknown_field = [VLLM, b"\x78\x01"].concat();
        for protocol in PROTOCOLS {
            for compression in [Compression::Gzip, Compression::None] {
                let outcome = send(address, protocol, Signal::Traces, compression, &with_unknown_field).await;
                assert_eq!(outcome, Outcome::Accepted);
                let (decoded, protobuf) = pieces(&log.take()[0]).remove(0);
                let names = |request: ExportTraceServiceRequest| {
                    let spans = &request.resource_spans[0].scope_spans[0].spans;
                    spans.iter().map(|it| (it.span_id.clone(), it.name.clone())).collect::<Vec<_>>()
                };
                assert_eq!(names(decoded), names(Message::decode(VLLM).unwrap()));
                assert_eq!(protobuf == with_unknown_field, protocol != Protocol::HttpJson);
            }
            let outcome = send(address, protocol, Signal::Metrics, Compression::None, &[]).await;
            assert!(matches!(outcome, Outcome::Retry { cause, .. } if cause.contains("that signal")));
        }
    });
}

#[test]
fn too_much_is_refused_for_good_with_the_setting_s_name() {
    local(async {
        let (address, _) = receiver(100_000).await;
        for protocol in PROTOCOLS {
            for compression in [Compression::Gzip, Compression::None] {
                let outcome = send(address, protocol, Signal::Traces, compression, &of_size(1 << 20)).await;
                let Outcome::TooLarge { cause } = outcome else { panic!("{protocol:?} {outcome:?}") };
                assert!(cause.contains("limits.max_span_request_bytes"), "{cause}");
            }
        }
    });
}

#[test]
fn requests_together_have_a_cap_and_are_told_to_come_back() {
    local(async {
        let ((address, log), large) = (receiver(4 << 20).await, of_size(3 << 20));
        let send = async |protocol| send(address, protocol, Signal::Traces, Compression::None, &large).await;
        for protocol in [Protocol::Grpc, Protocol::HttpProtobuf] {
            assert_eq!([send(protocol).await, send(protocol).await], [Outcome::Accepted, Outcome::Accepted]);
            assert!(
                matches!(send(protocol).await, Outcome::Retry { cause, .. } if cause.contains("at once"))
            );
            log.take();
        }
    });
}

#[test]
fn a_batch_of_real_spans_just_under_the_limit_is_taken_whole_in_small_pieces() {
    let mut batch = ExportTraceServiceRequest::decode(VLLM).unwrap();
    batch.resource_spans.truncate(1);
    batch.resource_spans[0].scope_spans.truncate(1);
    let spans = &mut batch.resource_spans[0].scope_spans[0].spans;
    let model = spans[0].clone();
    let count = (7_700_000 / model.encoded_len()) as u64;
    *spans = (1..=count).map(|id| Span { span_id: id.to_be_bytes().into(), ..model.clone() }).collect();
    local(async {
        let (address, log) = receiver(8 << 20).await;
        let encoded = [&batch.encode_to_vec(), b"\x78\x01".as_slice()].concat();
        let outcome =
            send(address, Protocol::HttpProtobuf, Signal::Traces, Compression::None, &encoded).await;
        assert_eq!(outcome, Outcome::Accepted);
        let sent = std::mem::take(&mut batch.resource_spans[0].scope_spans[0].spans);
        let mut arrived = Vec::new();
        for (decoded, protobuf) in pieces(&log.take()[0]) {
            assert!(protobuf.len() < 1 << 20 && protobuf.starts_with(b"\x78\x01"));
            for mut resource in decoded.resource_spans {
                for scope in &mut resource.scope_spans {
                    arrived.append(&mut scope.spans);
                }
                resource.scope_spans.dedup();
                assert_eq!(resource, batch.resource_spans[0]);
            }
        }
        assert!(arrived == sent);
    });
}

#[test]
fn stalled_uploads_make_way_for_other_senders() {
    local(async {
        let (address, _) = receiver(8 << 20).await;
        let mut stalled = Vec::new();
        for _ in 0..2 {
            let mut stream = TcpStream::connect(address).await.unwrap();
            let head =
                "POST /v1/traces HTTP/1.1\r\ncontent-type: application/x-protobuf\r\ncontent-length: 6290000";
            stream.write_all(format!("{head}\r\n\r\n").as_bytes()).await.unwrap();
            stream.write_all(&vec![0; 6_280_000]).await.unwrap();
            stalled.push(stream);
        }
        for batch in [VLLM, &of_size(3 << 20)] {
            let outcome =
                send(address, Protocol::HttpProtobuf, Signal::Traces, Compression::None, batch).await;
            assert_eq!(outcome, Outcome::Accepted);
        }
    });
}

#[test]
fn bad_requests_get_the_status_that_fits() {
    local(async {
        let (address, log) = receiver(1000).await;
        let json = "content-type: application/json; charset=utf-8\r\n";
        for (start, headers, length, status) in [
            ("POST /v1/logs", json, 2, 404),
            ("POST /", json, 2, 200),
            ("PUT /v1/traces", json, 2, 405),
            ("POST /v1/traces", "content-type: text/plain\r\n", 2, 415),
            ("POST /v1/traces", &format!("{json}content-encoding: br\r\n"), 2, 415),
            ("POST /v1/traces", &format!("{json}content-encoding: gzip\r\n"), 2, 400),
            ("POST /v1/traces", json, 1, 400),
            ("POST /v1/traces", json, 1001, 413),
            ("POST /v1/traces", json, 3, 408),
            ("POST /v1/traces", json, 2, 200),
        ] {
            let mut stream = TcpStream::connect(address).await.unwrap();
            let request = format!("{start} HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n{{}}");
            stream.write_all(request.as_bytes()).await.unwrap();
            assert!(read_head(&mut stream).await.starts_with(&format!("HTTP/1.1 {status}")), "{request}");
        }
        assert_eq!(log.borrow().len(), 2);
    });
}

#[test]
fn a_small_body_may_not_decode_into_a_huge_message() {
    let json = |spans| {
        format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{}{{}}]}}]}}]}}"#, "{},".repeat(spans))
    };
    assert!(decode_traces(json(10_000).as_bytes(), true).is_ok());
    assert_eq!(decode_traces(json(100_000).as_bytes(), true).unwrap_err().reason(), "too_large");
    assert_eq!(decode_traces(&b"\x0a\x00".repeat(500_000), false).unwrap_err().reason(), "too_large");

    let nested = (0..50).fold(json!({}), |inner, _| json!({"arrayValue": {"values": [inner]}}));
    let deep = json!({"resourceSpans": [{"resource": {"attributes": [{"value": nested}]}}]});
    assert_eq!(decode_traces(deep.to_string().as_bytes(), true).unwrap_err().reason(), "malformed");
}

/// A message with every field set; of a choice, the one that `turn` picks.
fn example(message: &MessageType, turn: usize, depth: usize) -> serde_json::Value {
    let is_choice = |name: &str| name.ends_with("Value");
    let choices: Vec<_> =
        message.fields.iter().map(|field| field.name).filter(|name| is_choice(name)).collect();
    let chosen = choices.get(turn % choices.len().max(1)).copied();
    let fields = message.fields.iter().filter(|field| !is_choice(field.name) || chosen == Some(field.name));
    let fields = fields.map(|field| {
        let value = match field.kind {
            Kind::Message(_) if depth > 8 && field.repeated => return (field.name, json!([])),
            Kind::Message(inner) => example(inner, turn, depth + 1),
            Kind::Text => json!(field.name),
            Kind::Hex => json!(format!("aB{:02}", field.tag)),
            Kind::Base64 => json!("/+8="),
            Kind::Varint if field.name == "boolValue" => json!(true),
            Kind::Varint | Kind::Enum(_) | Kind::Fixed32 => json!(field.tag + 300),
            Kind::Fixed64 => json!((field.tag + 7).to_string()),
            Kind::Double => json!(f64::from(field.tag) + 0.5),
        };
        (field.name, if field.repeated { json!([value, value]) } else { value })
    });
    fields.collect()
}

#[test]
fn json_reads_as_the_messages_own_deserializer_reads_it() {
    fn agrees(json: &[u8]) -> bool {
        let protobuf = json::to_protobuf(json, &fields::TRACES, usize::MAX).unwrap();
        let expected: ExportTraceServiceRequest = serde_json::from_slice(json).unwrap();
        expected == Message::decode(protobuf.as_slice()).unwrap()
    }
    assert!(agrees(TRITON));
    for turn in 0..10 {
        assert!(agrees(example(&fields::TRACES, turn, 0).to_string().as_bytes()), "{turn}");
    }
}

#[test]
fn json_may_take_every_form_that_protobuf_allows() {
    let values = [json!({"doubleValue": "-Infinity"}), json!({"intValue": -4}), json!({"arrayValue": {}})];
    let span = json!({
        "kind": "SPAN_KIND_SERVER", "startTimeUnixNano": 1e3, "events": null, "unknown": [{"a": 1}],
        "attributes": values.map(|value| json!({"value": value})),
    });
    let json = json!({"resourceSpans": [{"resource": null, "scopeSpans": [{"spans": [span]}]}]}).to_string();
    let request = decode_traces(json.as_bytes(), true).unwrap();
    let span = &request.resource_spans[0].scope_spans[0].spans[0];
    assert_eq!((span.kind, span.start_time_unix_nano), (2, 1000));
    let values: Vec<_> = span.attributes.iter().map(|it| it.value.clone().unwrap().value.unwrap()).collect();
    let empty = Value::ArrayValue(Default::default());
    assert_eq!(values, [Value::DoubleValue(f64::NEG_INFINITY), Value::IntValue(-4), empty]);
}

#[test]
fn damaged_bodies_are_decoded_or_refused() {
    let mut random = fastrand::Rng::with_seed(5);
    for (whole, json) in [(VLLM, false), (TRITON, true)] {
        assert!(decode_traces(&whole[..whole.len() / 2], json).is_err());
        let refused = (0..500).filter(|_| {
            let mut bytes = whole.to_vec();
            bytes[random.usize(..whole.len())] = random.u8(..);
            decode_traces(&bytes, json).is_err()
        });
        assert!((1..500).contains(&refused.count()));
    }
}
