//! Dynamo, trtllm-serve, llama.cpp and TGI, and pages that borrow another server's names.

use super::pages::Contents::{Counter, Gauge, Histogram};
use super::pages::family;
use super::*;
use crate::config::Layout;
use crate::engine::tests::{number, point};
use crate::model::names::{self, DURATION, FINISHED, PROVIDER, ROLE, TPOT, TTFT};
use crate::model::{Snapshot, Value};
use crate::scrape::recording::{Recording, replay};

const INPUT: (&str, &str) = ("gen_ai.token.type", "input");
const OUTPUT: (&str, &str) = ("gen_ai.token.type", "output");
const SMOL: (&str, &str) = (names::MODEL, "smollm2");

fn replayed(name: &str) -> Snapshot {
    let recording = Recording::open(&fixture("recordings").join(name), &SETUP.settings.limits).unwrap();
    let replayed = replay(recording, &SETUP, |_, _| {}).unwrap();
    replayed.engine.snapshot(Layout::Explicit, replayed.end)
}

#[track_caller]
fn count(snapshot: &Snapshot, name: &str, attributes: &[(&str, &str)]) -> u64 {
    point(snapshot, name, attributes).unwrap().value.totals().unwrap().count
}

fn roles(snapshot: &Snapshot) -> Vec<Option<&str>> {
    let mut roles: Vec<_> = snapshot.points.iter().map(|point| point.attributes.get(ROLE)).collect();
    roles.sort();
    roles.dedup();
    roles
}

/// The figures are read off the last page.
#[test]
fn dynamos_frontend_gives_its_own_totals() {
    let snapshot = replayed("dynamo-1.6.1-frontend");
    let counts = [TTFT, DURATION, names::INTER_TOKEN_LATENCY].map(|name| count(&snapshot, name, &[SMOL]));
    assert_eq!(counts, [342, 351, 20_138]);
    assert_eq!(number(&snapshot, names::TOKENS, &[INPUT]), Some(80_182.0));
    assert_eq!(number(&snapshot, names::TOKENS, &[OUTPUT]), Some(20_480.0));
    assert_eq!(number(&snapshot, FINISHED, &[(PROVIDER, "dynamo")]), Some(331.0));
    assert_eq!(number(&snapshot, "inference.prefix_cache.hits", &[]), Some(12_928.0));
    assert!(count(&snapshot, TPOT, &[(names::SOURCE, "derived")]) > 0);
    assert_eq!(roles(&snapshot), [Some("frontend")]);
}

/// Between its first and last page, the fixture keeps only the families of these two metrics.
#[test]
fn dynamos_percentiles_are_within_5_percent_of_the_clients() {
    let snapshot = replayed("dynamo-1.6.1-frontend");
    let log = read_fixture("recordings/dynamo-1.6.1-frontend/requests.jsonl");
    let requests: Vec<serde_json::Value> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut errors = Vec::new();
    for (metric, key) in [(TTFT, "ttft_s"), (DURATION, "e2e_s")] {
        let mut truth: Vec<f64> = requests.iter().filter_map(|request| request[key].as_f64()).collect();
        truth.sort_by(f64::total_cmp);
        let Value::Histogram(histogram) = &point(&snapshot, metric, &[SMOL]).unwrap().value else { panic!() };
        for share in [0.5, 0.9, 0.99] {
            let true_value = truth[(share * truth.len() as f64).ceil() as usize - 1];
            errors.push((histogram.quantile(share).unwrap() / true_value - 1.0).abs());
        }
    }
    assert!(errors.iter().sum::<f64>() / 6.0 < 0.05, "{errors:?}");
}

#[test]
fn a_dynamo_worker_is_read_by_its_own_schema_and_its_engines() {
    let snapshot = replayed("dynamo-1.6.1-worker");
    let counts = [TTFT, DURATION, names::INTER_TOKEN_LATENCY]
        .map(|name| count(&snapshot, name, &[(PROVIDER, "vllm")]));
    assert_eq!(counts, [342, 331, 20_138]);
    assert_eq!(number(&snapshot, FINISHED, &[(PROVIDER, "dynamo")]), Some(349.0));
    assert_eq!(number(&snapshot, names::TARGET_INFO, &[(PROVIDER, "dynamo")]), Some(1.0));
    assert_eq!(roles(&snapshot), [None]);
}

#[test]
fn a_split_dynamo_counts_each_request_once_in_each_role() {
    // A decode worker's page does not differ from that of a worker that does both.
    for (role, settings, finished) in
        [("frontend", "", 92.0), ("prefill", "", 97.0), ("decode", "targets: [{role: decode}]", 96.0)]
    {
        let page = read_fixture(&format!("odd-states/dynamo-1.6.1.disaggregated-{role}.prom"));
        let rig = convert_with(setup(settings), page);
        assert_eq!(rig.number(FINISHED, &[]), Some(finished), "{role}");
        assert_eq!(roles(&rig.snapshot()), [Some(role)]);
        assert_eq!(rig.engine.recognition().server(), Some("dynamo"));
        assert_eq!(rig.engine.recognition().coverage.missing, [""; 0], "{role}");
    }
}

#[test]
fn an_engine_under_dynamo_counts_its_requests_once() {
    let worker = read_fixture("odd-states/dynamo-1.6.1.disaggregated-prefill.prom");
    let added = r#"{dynamo_component="prefill",dynamo_endpoint="generate",dynamo_namespace="n",worker_id="1",model="m","#;
    for (engine, page) in [("vllm", pages::vllm("V1", "0.35.0")), ("sglang", pages::sglang("1.0.1"))] {
        for settings in ["", "targets: [{server: dynamo}]", &format!("targets: [{{server: {engine}}}]")] {
            let rig = convert_with(setup(settings), worker.clone() + &page.replace('{', added));
            let snapshot = rig.snapshot();
            let finished: Vec<_> = snapshot.named(FINISHED).collect();
            assert_eq!(finished.iter().filter_map(|point| point.value.number()).sum::<f64>(), 4.0);
            assert_eq!(finished[0].attributes.get(PROVIDER), Some(engine));
            assert_eq!(finished[0].attributes.get("worker_id"), None);
            assert_eq!(roles(&snapshot), [Some("prefill")]);
        }
    }
}

#[test]
fn sglangs_series_carry_their_own_role_unless_one_is_set() {
    let running = |kind| family("sglang:num_running_reqs", &format!(r#"engine_type="{kind}""#), Gauge(1.0));
    for (page, settings, expected) in [
        (running("unified"), "", vec![None]),
        (running("decode") + "sglang:novel 1\n", "", vec![Some("decode")]),
        (running("decode") + &running("prefill"), "", vec![None, Some("decode"), Some("prefill")]),
        (running("decode"), "targets: [{role: prefill}]", vec![Some("prefill")]),
        ("acme_queue 1\n".to_owned(), "targets: [{role: frontend}]", vec![Some("frontend")]),
    ] {
        assert_eq!(roles(&convert_with(setup(settings), &page).snapshot()), expected, "{page}");
    }
}

#[test]
fn a_router_gets_no_shared_names() {
    let rig = field_input("production-stack-router");
    let snapshot = rig.snapshot();
    let is_shared = |name: &str| name.starts_with("inference.") || name.starts_with("gen_ai.");
    assert_eq!(snapshot.points.iter().find(|point| is_shared(&point.metric.name)), None);
    assert!(rig.engine.recognition().notices.concat().starts_with("This is a router"));
    assert_eq!(rig.number("vllm.current_qps", &[("server", "http://engine-0.example:8000")]), Some(1.5));

    let page = read_fixture("field/production-stack-router/0.prom");
    let pinned = recognise_with(&page, &Hints { pinned_server: Some("vllm"), ..Hints::default() });
    assert!(pinned.notices.concat().starts_with("This is a router"));
    let relabelled = pages::vllm("V1", "0.35.0").replace('{', r#"{server="a","#);
    assert_eq!(server_of(&recognise(&relabelled)), Some("vllm"));
}

#[test]
fn trtllm_serve_gives_its_true_tpot_with_or_without_its_prefix() {
    let early = read_fixture("field/trtllm-serve-unprefixed/0.prom");
    let prefix = |line: &str| match line.strip_prefix("# TYPE ") {
        Some(rest) => format!("# TYPE trtllm_{rest}\n"),
        None => format!("trtllm_{line}\n"),
    };
    for page in [early.lines().map(prefix).collect(), early] {
        let rig = convert(page);
        let tpot = rig.totals(TPOT, &[(PROVIDER, "trtllm"), (names::SOURCE, "server")]).unwrap();
        assert_eq!((tpot.count, tpot.sum()), (4, Some(0.08)));
        assert_eq!(rig.totals(names::INTER_TOKEN_LATENCY, &[]), None);
        assert_eq!(rig.number(FINISHED, &[("inference.finish_reason", "stop")]), Some(4.0));
    }
}

#[test]
fn sglang_is_known_under_ray() {
    let rig = field_input("sglang-under-ray");
    assert_eq!(rig.number(names::RUNNING, &[(PROVIDER, "sglang")]), Some(3.0));
    assert_eq!(rig.number(names::TOKENS, &[OUTPUT]), Some(110.0));
    assert_eq!(rig.totals(TTFT, &[]).unwrap().count, 10);
    assert_eq!(rig.engine.recognition().coverage.missing, [""; 0]);
}

#[test]
fn tgi_gives_no_latency_that_it_does_not_measure() {
    let page = [
        family("tgi_request_success", "", Counter(4.0)),
        family("tgi_request_duration", "", Histogram(4, 0.6, &[0.5, 1.0])),
        family("tgi_request_queue_duration", "", Histogram(4, 0.1, &[0.5, 1.0])),
        family("tgi_request_mean_time_per_token_duration", "", Histogram(4, 0.12, &[0.5, 1.0])),
        family("tgi_request_input_length", "", Histogram(4, 10.0, &[20.0])),
        family("tgi_request_generated_tokens", "", Histogram(4, 5.0, &[20.0])),
        family("tgi_queue_size", "", Gauge(3.0)),
    ];
    let rig = convert(page.concat());
    assert_eq!([INPUT, OUTPUT].map(|kind| rig.number(names::TOKENS, &[kind])), [Some(40.0), Some(20.0)]);
    assert_eq!([FINISHED, names::WAITING].map(|name| rig.number(name, &[])), [Some(4.0), Some(3.0)]);
    assert_eq!([DURATION, TTFT, TPOT].map(|name| rig.totals(name, &[]).is_some()), [true, false, false]);
    assert_eq!(rig.engine.recognition().coverage.missing, [""; 0]);
}

/// These servers count a request's tokens only when it ends.
#[test]
fn a_long_stream_is_no_stall_and_a_hang_is() {
    let released = read_fixture("release-0.1.0/llamacpp.yaml");
    let llama =
        "llamacpp:requests_processing 1\nllamacpp:tokens_predicted_total 7\nllamacpp:n_decode_total STEP\n";
    let tgi = "tgi_batch_current_size 1\n# TYPE tgi_batch_inference_success counter\n\
        tgi_batch_inference_success{method=\"decode\"} STEP\n";
    for (setup, page) in [(SETUP.clone(), llama), (users::setup_with(&released), llama), (SETUP.clone(), tgi)]
    {
        let mut rig = Rig::of(setup);
        for step in 1..=9 {
            rig.feed(page.replace("STEP", &step.to_string()));
            assert_eq!(rig.number(names::STALL_TIME, &[]), Some(0.0), "{page}");
        }
        for _ in 0..5 {
            rig.feed(page.replace("STEP", "9"));
        }
        assert_eq!(rig.number(names::STALL_TIME, &[]), Some(5.0), "{page}");
    }
}

#[test]
fn trtllm_serve_has_no_stall_time_since_its_page_stands_still_during_a_reply() {
    let rig = convert("trtllm_num_requests_running 1\ntrtllm_generation_tokens_total 7\n");
    assert_eq!([names::RUNNING, names::STALL_TIME].map(|name| rig.number(name, &[])), [Some(1.0), None]);
}
