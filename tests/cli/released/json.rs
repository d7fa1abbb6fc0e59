//! The keys of the JSON that commands print and write.

use rustix::process::Signal;

use super::{RECORDING, assert_still_offered, json_lines_key_paths, json_output, key_paths};
use crate::record::{Running, json_lines, tokens_page};
use crate::support::canned::{Canned, refusing};
use crate::support::eventually;

#[track_caller]
fn assert_keys(list: &str, command: &str) {
    assert_still_offered(list, &key_paths(&json_output(&command.split(' ').collect::<Vec<_>>())));
}

#[test]
fn report() {
    assert_keys("report-json", &format!("report {RECORDING} --format json --slo ttft=1s --batch-size 4"));
    assert_keys("report-lpg-2024", &format!("report {RECORDING} --format lpg-2024"));
    assert_keys("report-inference-perf", &format!("report {RECORDING} --format inference-perf"));
}

#[test]
fn schema() {
    assert_keys("schema-list", "schema list --json");
    assert_keys("schema-show", "schema show vllm 0.35.0 --json");
    assert_keys("schema-diff", "schema diff vllm 0.10.2 0.35.0 --json");
    assert_keys("schema-check", &format!("schema check {RECORDING}/scrapes/0010.prom --json"));
}

#[test]
fn doctor() {
    let page = include_str!("../../fixtures/recordings/vllm-0.35.0/scrapes/0010.prom");
    let server = Canned::pages(|_| page.to_owned());
    let (_socket, closed) = refusing();
    assert_keys("doctor", &format!("doctor {} --otlp-endpoint {closed} --json", server.metrics_url()));
}

#[test]
fn recording() {
    let server = Canned::start(|path, nth| match path {
        "/version" => (200, r#"{"version":"0.35.0"}"#.to_owned()),
        _ if nth == 1 => (503, String::new()),
        _ => (200, tokens_page(100)),
    });
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path();
    let url = server.metrics_url();
    let recorder =
        Running::start(&["record", "--target", &url, "--interval", "20ms", "--out", out.to_str().unwrap()]);
    eventually("a scrape after the outage, and the version", || {
        json_lines(out.join("index.jsonl")).len() >= 3 && out.join("version.json").exists()
    });
    recorder.stop(Signal::TERM);
    let keys = |file| key_paths(&serde_json::from_slice(&std::fs::read(out.join(file)).unwrap()).unwrap());
    assert_still_offered("recording-meta", &keys("meta.json"));
    assert_still_offered("recording-version", &keys("version.json"));
    assert_still_offered("recording-index", &json_lines_key_paths(&out.join("index.jsonl")));
}
