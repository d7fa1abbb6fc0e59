//! `infertap report`, on real servers' recordings and on live targets.

use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::record::{Running, idle, json_lines, simulated, tokens_page};
use crate::support::canned::Canned;
use crate::support::{eventually, run};

pub fn json_report(args: &[&str]) -> Value {
    let finished = run(&[&["report", "--format", "json"], args].concat());
    assert_eq!(finished.code, Some(0), "{finished:?}");
    serde_json::from_str(&finished.stdout).unwrap()
}

fn recording(name: &str) -> String {
    format!("tests/fixtures/recordings/{name}")
}

/// What clients measured of the requests that a model finished.
fn finished_requests(name: &str, model: &Value) -> Vec<Value> {
    let mut requests = json_lines(Path::new(&recording(name)).join("requests.jsonl"));
    requests.retain(|request| request.get("model").is_none_or(|its| its == model));
    requests.retain(|request| matches!(request["finish_reason"].as_str(), Some("stop" | "length")));
    requests
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

fn tpot(request: &Value) -> Option<f64> {
    let gaps = Some(request["output_tokens"].as_f64()? - 1.0).filter(|gaps| *gaps > 0.0)?;
    Some((request["e2e_s"].as_f64()? - request["ttft_s"].as_f64()?) / gaps)
}

#[test]
fn recordings_agree_with_what_their_clients_measured() {
    for name in ["vllm-0.10.2", "vllm-0.35.0", "triton-2.51.0", "jetstream-acd4f5a-tpot-inf"] {
        let model = &json_report(&[&recording(name)])["models"][0];
        let requests = finished_requests(name, &model["model"]);
        assert_eq!(model["request_latency"]["count"], requests.len(), "{name}");
        let latency = mean(requests.iter().filter_map(|request| request["e2e_s"].as_f64()));
        // Clients' clocks also cover the connection and their own scheduling.
        for (key, truth) in [("request_latency", latency), ("tpot", mean(requests.iter().filter_map(tpot)))] {
            let error = model[key]["mean"].as_f64().unwrap() / truth - 1.0;
            assert!(error.abs() < 0.1, "{name} {key}: {error}");
        }
    }
}

#[test]
fn a_recording_s_traces_make_padding_exact() {
    let model = &json_report(&[&recording("vllm-0.35.0"), "--batch-size", "4"])["models"][0];
    let mut requests = finished_requests("vllm-0.35.0", &model["model"]);
    requests.sort_by_key(|request| request["start_unix_ms"].as_u64());
    let longest = |batch: &[Value]| batch.iter().filter_map(|it| it["prompt_tokens"].as_u64()).max().unwrap();
    let padded: u64 = requests.chunks(4).map(|batch| batch.len() as u64 * longest(batch)).sum();
    assert_eq!(model["static_batching"]["method"], "spans");
    assert_eq!(model["static_batching"]["input_tokens"]["padded"], padded);
}

#[test]
fn what_a_server_lacks_is_null_and_listed() {
    let report = json_report(&[&recording("jetstream-0.2.2"), "--slo", "ttft=1s"]);
    let model = &report["models"][0];
    for key in ["requests", "output_tokens", "ttft", "tpot", "request_latency"] {
        assert!(model[key].is_null() && model["missing"][key].is_string(), "{key}");
    }
    assert!(model["slo"][0]["share"].is_null());
    assert_eq!((&report["format_version"], &report["schema_version"]), (&1.into(), &"0.2.2".into()));
}

#[test]
fn mistakes_name_their_remedy() {
    let triton = recording("triton-2.51.0");
    for (args, code, remedy) in [
        (&["report"][..], 2, "--duration"),
        (&["report", &triton, "--model", "llama"], 2, "llm_stream, classifier, llm_blocking"),
        (&["report", &triton, "--slo", "speed=1s"], 2, "ttft=500ms"),
        (&["report", &triton, "--slo", "ttft=500"], 2, "write 500ms or 500s"),
        (&["report", "http://127.0.0.1:1/metrics"], 2, "--target"),
        (&["report", &triton, "--duration", "1s"], 2, "cannot be used with"),
        (&["report", &triton, "--output", "no/such/folder"], 2, "--output"),
        (&["report", &triton, "--require", "99%"], 2, "--slo"),
        (&["report", &triton, "--slo", "ttft=1s", "--require", "99"], 2, "such as 50%"),
        (&["report", &triton, "--from", "1h"], 2, "no scrape lies between"),
        (&["report", &triton, "--from", "9s", "--to", "3s"], 2, "not before"),
        (&["report", "tests"], 1, "index.jsonl"),
        (&["report", "Cargo.toml"], 1, "no good scrape"),
    ] {
        let failed = run(args);
        assert!(failed.code == Some(code) && failed.stderr.contains(remedy), "{args:?}: {failed:?}");
        assert_eq!(failed.stdout, "");
    }
}

#[test]
fn a_command_is_bracketed_by_scrapes_and_its_failure_spares_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("mark");
    let script = format!("echo chatter; : > '{}'; exit 7", mark.display());
    let address = Canned::pages(move |_| tokens_page(if mark.exists() { 142 } else { 100 })).url;
    let args = ["report", "--target", &address, "--interval", "1h", "--format", "json"];
    let failed = run(&[&args[..], &["--", "/bin/sh", "-c", &script]].concat());
    let report: Value = serde_json::from_str(&failed.stdout).unwrap();
    assert_eq!(report["models"][0]["output_tokens"]["total"], 42.0);
    assert!(failed.code == Some(1) && failed.stderr.contains("chatter"), "{failed:?}");
    assert!(failed.stderr.contains("exit status: 7"));
}

#[test]
fn with_an_output_file_the_command_keeps_standard_output() {
    let (folder, (_server, url)) = (tempfile::tempdir().unwrap(), simulated());
    let file = folder.path().join("report.txt");
    let finished =
        run(&["report", "--target", &url, "--output", file.to_str().unwrap(), "--", "/bin/echo", "hi"]);
    assert_eq!((finished.code, &*finished.stdout), (Some(0), "hi\n"));
    assert!(std::fs::read_to_string(file).unwrap().contains("== demo_model =="));
}

#[test]
fn a_command_is_not_started_without_a_baseline() {
    let failed = run(&[
        "report",
        "--target",
        &Canned::start(|_, _| (404, String::new())).url,
        "--",
        "/bin/echo",
        "started",
    ]);
    assert!(failed.code == Some(1) && !failed.stderr.contains("started"), "{failed:?}");
}

#[test]
fn a_watch_ends_after_its_duration() {
    let report = json_report(&["--target", &idle().url, "--duration", "50ms"]);
    assert_eq!(report["models"][0]["output_tokens"]["total"], 0.0);
    assert!(report["window"]["scrapes"].as_u64().unwrap() >= 2);
}

#[test]
fn a_signal_ends_the_command_and_still_gives_the_report() {
    let (folder, address) = (tempfile::tempdir().unwrap(), idle().url);
    let mark = folder.path().join("mark");
    let script = format!(": > '{}'; exec /bin/sleep 600", mark.display());
    let watcher = Running::start(&["report", "--target", &address, "--", "/bin/sh", "-c", &script]);
    eventually("the command starts", || mark.exists());
    let (code, report) = watcher.stop(Signal::TERM);
    assert!(code == Some(1) && report.contains("== m =="), "{code:?} {report}");
}

pub const BENCHMARK: &str = "tests/fixtures/field/vllm-0.35.0-bench";

#[test]
fn a_benchmark_s_rate_leaves_out_its_client_s_start_up() {
    // `vllm bench serve` measured 3.83 requests a second. The recording lasts 81.8 s.
    let is_the_client_s = |rate: &Value| (rate.as_f64().unwrap() / 3.83 - 1.0).abs() < 0.05;
    let report = json_report(&[BENCHMARK]);
    let requests = &report["models"][0]["requests"];
    assert!(is_the_client_s(&requests["per_active_second"]), "{requests}");
    assert!((requests["per_second"].as_f64().unwrap() - 100.0 / 81.796).abs() < 1e-9);
    let foreign = run(&["report", BENCHMARK, "--format", "inference-perf"]);
    assert!(is_the_client_s(&serde_json::from_str::<Value>(&foreign.stdout).unwrap()["successes"]["rate"]));
    assert!(foreign.stderr.contains("was active for"));
}

#[test]
fn a_hung_engine_s_time_is_active_since_its_requests_were_waiting() {
    // The clients waited from 5.3 s to 44.0 s, and no gauge showed them before 40 s.
    let window = &json_report(&["tests/fixtures/field/vllm-0.35.0-idle-hang"])["window"];
    assert!((25.0..42.0).contains(&window["active_seconds"].as_f64().unwrap()), "{window}");
}

#[test]
fn from_and_to_choose_the_scrapes_between_them() {
    // The pages at 60.068 s and 69.099 s show 397 and 434 finished requests.
    let report = json_report(&[BENCHMARK, "--from", "1m", "--to", "70"]);
    assert_eq!(
        (&report["models"][0]["requests"]["total"], &report["window"]["scrapes"]),
        (&37.0.into(), &10.into())
    );
    let start = report["window"]["start_unix_ms"].to_string();
    assert_eq!(json_report(&[BENCHMARK, "--from", &start, "--to", "70s"])["window"], report["window"]);
}

#[test]
fn require_fails_on_too_small_a_share_and_still_prints_the_report() {
    // By the server's own bucket, 86 of the 100 first tokens came within 0.5 s.
    for (share, code) in [("86%", 0), ("0.86", 0), ("86.1%", 1)] {
        let gated = run(&["report", BENCHMARK, "--slo", "ttft=500ms", "--require", share]);
        assert!(gated.code == Some(code) && gated.stdout.contains("86.0%"), "{gated:?}");
    }
    let idle = run(&["report", BENCHMARK, "--to", "30s", "--slo", "ttft=500ms", "--require", "50%"]);
    assert!(idle.code == Some(1) && idle.stderr.contains("no request finished"), "{idle:?}");
}

#[test]
fn errors_and_aborts_are_shown() {
    // The client hung up 26 times, and sent 27 calls that were too long or for an unknown model.
    let recording = "tests/fixtures/field/vllm-0.35.0-errors";
    let failed = &json_report(&[recording])["models"][0]["failed"];
    assert_eq!(
        [&failed["aborted"]["total"], &failed["invalid"]["total"], &failed["server"]["total"]],
        [26.0, 27.0, 0.0]
    );
    let table = run(&["report", recording]).stdout;
    assert!(table.lines().any(|line| line.starts_with("aborted") && line.contains(" 26 ")), "{table}");
}

#[test]
fn the_table_fits_a_terminal_of_80_columns() {
    for name in ["vllm-0.35.0", "triton-2.51.0", "sglang-1.0.1"] {
        let table = run(&["report", &recording(name), "--slo", "ttft=300ms,tpot=40ms"]).stdout;
        let too_wide: Vec<_> = table.lines().filter(|line| line.len() > 80 && line.contains("  ")).collect();
        assert!(too_wide.is_empty() && table.contains("\"Proven\" is"), "{name}: {too_wide:?}");
    }
}

#[test]
fn an_archive_is_to_be_unpacked() {
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("run.tgz");
    std::fs::write(&archive, [0x1f, 0x8b, 8, 0]).unwrap();
    let failed = run(&["report", archive.to_str().unwrap()]);
    assert!(
        failed.code == Some(1) && failed.stderr.contains("unpack") && !failed.stderr.contains("URL"),
        "{failed:?}"
    );
}
