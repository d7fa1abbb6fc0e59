use std::fs;
use std::path::Path;

use opentelemetry_proto::tonic::common::v1::any_value;
use serde_json::{Value, json};

use super::*;
use crate::spans::receive::decode_traces;

fn assembler(max_held: usize) -> Assembler {
    let vllm = json!({"attributes": {
        "span": "llm_request",
        "duration": "gen_ai.latency.e2e",
        "ttft": "gen_ai.latency.time_to_first_token",
        "decode_time": "gen_ai.latency.time_in_model_decode",
        "input_tokens": "gen_ai.usage.prompt_tokens",
        "output_tokens": "gen_ai.usage.completion_tokens",
        "model": "gen_ai.response.model",
    }});
    let triton = json!({"events": {
        "span": "InferRequest",
        "model": "triton.model_name",
        "responses": ["INFER_RESPONSE_COMPLETE", "GRPC_SEND_START"],
    }});
    let rules = [("vllm", vllm), ("triton", triton)];
    Assembler::new(
        rules.map(|(name, it)| (name.to_owned(), serde_json::from_value(it).unwrap())).into(),
        max_held,
    )
}

struct Recording {
    requests: Vec<ExportTraceServiceRequest>,
    /// What the client measured.
    truth: Vec<Value>,
}

impl Recording {
    fn load(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/traces").join(name);
        let mut files: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| !file.ends_with("requests.jsonl"));
        files.sort();
        let decode =
            |file: &Path| decode_traces(&fs::read(file).unwrap(), file.extension().unwrap() == "json");
        let truth = fs::read_to_string(folder.join("requests.jsonl")).unwrap();
        Self {
            requests: files.iter().map(|file| decode(file).unwrap()).collect(),
            truth: truth.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
        }
    }

    fn records(&self, assembler: &mut Assembler) -> Vec<RequestRecord> {
        self.requests.iter().flat_map(|request| assembler.push(request, 0)).collect()
    }

    fn truth_of(&self, record: &RequestRecord) -> &Value {
        let scopes = self.requests.iter().flat_map(|it| &it.resource_spans).flat_map(|it| &it.scope_spans);
        let spans = scopes.flat_map(|scope| &scope.spans).filter(|span| span.trace_id == record.trace_id);
        let mut attributes = spans.flat_map(|span| &span.attributes);
        let id = attributes.find(|it| ["gen_ai.request.id", "triton.request_id"].contains(&it.key.as_str()));
        let Some(any_value::Value::StringValue(id)) = &id.unwrap().value.as_ref().unwrap().value else {
            panic!()
        };
        self.truth.iter().find(|truth| id.split('-').any(|part| truth["request_id"] == part)).unwrap()
    }
}

#[test]
fn recorded_spans_agree_with_what_the_clients_measured() {
    for name in ["vllm-0.10.2", "vllm-0.35.0", "triton-2.51.0"] {
        let (recording, mut assembler) = (Recording::load(name), assembler(100));
        let records = recording.records(&mut assembler);
        let finished = recording.truth.iter().filter(|truth| truth["finish_reason"] != "client_abort");
        assert_eq!(records.len(), finished.count(), "{name}");
        assert_eq!(
            (assembler.expire(Nanos::MAX), Vec::from_iter(assembler.take_dropped().by_name())),
            (vec![], vec![])
        );

        for record in &records {
            let truth = recording.truth_of(record);
            assert!(name.starts_with(&record.server));
            assert_eq!(record.model.as_deref(), truth["model"].as_str());
            // A client also waits for the network, and for the server to take its request up.
            // Its first request waits, besides, for a warm-up that precedes the server's clock.
            let slack = if truth["request_id"] == "r0000" { 0.6 } else { 0.25 };
            let near = |ours: f64, theirs: f64| {
                assert!((0.0..slack).contains(&(theirs - ours)), "{record:?} {truth}");
            };
            let duration = truth["e2e_s"].as_f64().unwrap();
            near(record.duration, duration);
            let (Some(ttft), Some(tokens)) = (truth["ttft_s"].as_f64(), truth["output_tokens"].as_u64())
            else {
                continue;
            };
            near(record.ttft.unwrap(), ttft);
            let decode_time = record.tpot.unwrap_or(0.0) * (tokens - 1) as f64;
            assert!((decode_time - (duration - ttft)).abs() < 0.1, "{record:?} {truth}");
            assert_eq!((record.output_tokens, record.tpot.is_some()), (Some(tokens), tokens > 1));
            assert_eq!(
                record.input_tokens,
                truth["prompt_tokens"].as_u64().filter(|_| record.server == "vllm")
            );
        }
    }
}

#[test]
fn order_and_repeats_change_nothing() {
    let mut random = fastrand::Rng::with_seed(3);
    for name in ["vllm-0.35.0", "triton-2.51.0"] {
        let mut recording = Recording::load(name);
        let sorted = |recording: &Recording| {
            let mut records = recording.records(&mut assembler(100));
            records.sort_by_key(|record| record.span_id);
            records
        };
        let expected = sorted(&recording);
        recording.requests.extend(recording.requests.clone());
        for _ in 0..10 {
            random.shuffle(&mut recording.requests);
            assert_eq!(sorted(&recording), expected);
        }
    }
}

/// All in one trace.
fn batch(spans: impl IntoIterator<Item = Value>) -> ExportTraceServiceRequest {
    let mut spans: Vec<Value> = spans.into_iter().collect();
    spans.iter_mut().for_each(|span| span["traceId"] = json!("ab".repeat(16)));
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
    decode_traces(request.to_string().as_bytes(), true).unwrap()
}

fn root(id: u64, responses: &[u64]) -> Value {
    let event = |second| json!({"name": "INFER_RESPONSE_COMPLETE", "timeUnixNano": second * SECOND});
    let events: Vec<_> = responses.iter().map(event).collect();
    json!({"name": "InferRequest", "spanId": format!("{id:016x}"), "parentSpanId": "ff".repeat(8),
        "startTimeUnixNano": 100 * SECOND, "endTimeUnixNano": 999 * SECOND, "events": events})
}

fn child(id: u64, parent: u64, model: &str) -> Value {
    json!({"name": model, "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"),
        "attributes": [{"key": "triton.model_name", "value": {"stringValue": model}}]})
}

fn vllm(id: u64, attributes: &[(&str, Value)]) -> Value {
    let attribute =
        |(key, value): &(_, _)| json!({"key": format!("gen_ai.{key}"), "value": {"doubleValue": value}});
    let attributes: Vec<_> = attributes.iter().map(attribute).collect();
    json!({"name": "llm_request", "spanId": format!("{id:016x}"), "attributes": attributes})
}

#[test]
fn requests_that_share_a_trace_are_joined_by_parent() {
    let mut assembler = assembler(10);
    let first = batch([child(31, 21, "step"), child(21, 11, "ensemble"), root(12, &[101])]);
    assert_eq!(assembler.push(&first, 0), []);
    let second = batch([root(11, &[108, 5, 102, 103]), child(22, 12, "other"), child(32, 21, "step")]);
    let records = assembler.push(&second, 0);
    let figures: Vec<_> =
        records.iter().map(|it| (it.model.as_deref(), it.ttft, it.duration, it.tpot)).collect();
    assert_eq!(
        figures,
        [(Some("ensemble"), Some(2.0), 8.0, Some(3.0)), (Some("other"), Some(1.0), 1.0, None)]
    );
    assert_eq!(
        (assembler.expire(Nanos::MAX), Vec::from_iter(assembler.take_dropped().by_name())),
        (vec![], vec![])
    );
}

#[test]
fn tpot_comes_from_the_decode_time_or_else_from_the_rest() {
    let span = |id, tokens: u64, decode_time: Value| {
        let times = [("latency.e2e", json!(9)), ("latency.time_to_first_token", json!(1))];
        let rest =
            [("usage.completion_tokens", json!(tokens)), ("latency.time_in_model_decode", decode_time)];
        vllm(id, &[times, rest].concat())
    };
    let spans =
        [span(1, 5, json!(6)), span(2, 5, json!(null)), span(3, 5, json!("NaN")), span(4, 1, json!(0))];
    let tpots: Vec<_> = assembler(10).push(&batch(spans), 0).iter().map(|record| record.tpot).collect();
    assert_eq!(tpots, [Some(1.5), Some(2.0), Some(2.0), None]);
}

#[test]
fn useless_spans_are_counted_by_reason() {
    let mut assembler = assembler(10);
    let lasting = |id, duration| vllm(id, &[("latency.e2e", duration)]);
    let spans = [
        lasting(1, json!(-1)),
        lasting(2, json!("Infinity")),
        lasting(0, json!(1)),
        root(3, &[]),
        root(3, &[]),
    ];
    assert_eq!(assembler.push(&batch(spans), 0), []);
    assert_eq!(
        Vec::from_iter(assembler.take_dropped().by_name()),
        [("span_duplicate", 1), ("span_invalid", 3), ("span_no_response", 1)]
    );
    assert_eq!(Vec::from_iter(assembler.take_dropped().by_name()), []);
}

#[test]
fn what_waits_is_bounded_in_number_and_time() {
    let mut assembler = assembler(3);
    assembler.push(&batch((1..=4).map(|id| child(id + 10, id, "m")).chain([root(9, &[101])])), 0);
    assert_eq!(Vec::from_iter(assembler.take_dropped().by_name()), [("too_many_spans", 2)]);
    assert_eq!(assembler.expire(10 * SECOND), []);

    let alone = assembler.expire(60 * SECOND);
    assert_eq!(alone.iter().map(|it| (it.span_id[7], it.model.clone())).collect::<Vec<_>>(), [(9, None)]);
    assert_eq!(assembler.push(&batch([root(4, &[400]), child(19, 9, "late")]), 300 * SECOND).len(), 1);
    assert_eq!(
        (assembler.expire(3600 * SECOND), Vec::from_iter(assembler.take_dropped().by_name())),
        (vec![], vec![("span_incomplete", 1)])
    );
}

#[test]
fn old_ids_are_forgotten() {
    let id = |number: u64| ([1; 16], number.to_be_bytes());
    let mut recent = Recent::new(10_000);
    assert!((0..25_000).all(|number| recent.insert(id(number))));
    assert!((15_000..25_000).all(|number| recent.contains(id(number))));
    assert!(!(0..5_000).any(|number| recent.contains(id(number))));
}
