//! `infertap doctor`, against servers and backends that the tests set up.

use std::path::Path;

use serde_json::Value;

use crate::support::canned::{Canned, refusing};
use crate::support::{finish, infertap, run};

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/recordings");

fn last_scrape(recording: &Path) -> String {
    let scrapes = recording.join("scrapes").read_dir().unwrap().map(|entry| entry.unwrap().path());
    std::fs::read_to_string(scrapes.max().unwrap()).unwrap()
}

fn recorded(name: &str) -> String {
    last_scrape(&Path::new(RECORDINGS).join(name))
}

fn serving(page: String) -> Canned {
    Canned::pages(move |_| page.clone())
}

/// The checks of this status, as "check: message -> remedy". Holds what is true of every diagnosis.
fn diagnose(status: &str, target: &str, endpoint: &str, more: &[&str]) -> Vec<String> {
    let finished = run(&[&["doctor", "--json", target, "--otlp-endpoint", endpoint], more].concat());
    let diagnosis: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    let subjects = diagnosis["subjects"].as_array().unwrap();
    let checks = || subjects.iter().flat_map(|subject| subject["checks"].as_array().unwrap());
    let is_healthy = checks().all(|check| check["status"] != "problem");
    assert_eq!((finished.code, &diagnosis["healthy"]), (Some((!is_healthy).into()), &is_healthy.into()));
    assert!(
        checks().all(|it| it["status"] == "ok" || it["remedy"].as_str().unwrap().len() > 10),
        "{diagnosis}"
    );
    let text = |check: &Value, key: &str| check[key].as_str().unwrap_or_default().to_owned();
    let line = |it| format!("{}: {} -> {}", text(it, "check"), text(it, "message"), text(it, "remedy"));
    checks().filter(|check| check["status"] == status).map(line).collect()
}

fn problems(server: &Canned, more: &[&str]) -> Vec<String> {
    diagnose("problem", &server.metrics_url(), &server.url, more)
}

#[track_caller]
fn assert_one_says(findings: &[String], parts: &[&str]) {
    let says = |finding: &String| parts.iter().all(|part| finding.contains(part));
    assert!(findings.iter().any(says), "none has {parts:?}: {findings:#?}");
}

#[test]
fn every_recorded_server_is_healthy() {
    let recordings = Path::new(RECORDINGS).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let servers: Vec<_> = recordings.filter(|it| it.is_dir()).map(|it| serving(last_scrape(&it))).collect();
    let urls: Vec<_> = servers.iter().map(Canned::metrics_url).collect();
    let mut doctor = infertap(&["doctor", "--otlp-endpoint", &servers[0].url]);
    let finished = finish(doctor.args(&urls));
    assert_eq!(finished.code, Some(0), "{}", finished.stdout);
    for expected in
        ["vllm 0.10.2", "jetstream 0.2.2", "vllm:gpu_cache_usage_perc", "metrics.synchronous_models"]
    {
        assert!(finished.stdout.contains(expected), "{expected}: {}", finished.stdout);
    }
    assert!(finished.stdout.lines().all(|line| !line.contains("summary_latencies") || line.contains("slow")));
    assert!(servers[0].asked().contains(&"/v1/metrics".to_owned()));
}

#[test]
fn a_server_is_healthy_in_any_role_and_with_little_traffic() {
    for (path, note) in [
        ("field/sglang-one-short-request/0.prom", ""),
        ("field/triton-idle-advice/0.prom", "No model has series yet"),
        ("field/production-stack-router/0.prom", "This is a router"),
        ("odd-states/dynamo-1.6.1.disaggregated-prefill.prom", ""),
        ("recordings/dynamo-1.6.1-frontend/scrapes/0000.prom", "no request yet"),
    ] {
        let path = format!("{RECORDINGS}/../{path}");
        let server = serving(std::fs::read_to_string(&path).unwrap());
        for command in [&["doctor", "--otlp-endpoint", &server.url][..], &["schema", "check"]] {
            let finished = run(&[command, &[&server.metrics_url()]].concat());
            assert!(finished.code == Some(0) && finished.stdout.contains(note), "{path}: {finished:?}");
        }
    }
}

#[test]
fn listing_the_synchronous_models_settles_their_note() {
    let server = serving(recorded("triton-2.51.0"));
    let notes = |more| diagnose("note", &server.metrics_url(), &server.url, more).concat();
    assert!(
        notes(&["--set", "metrics.synchronous_models=[classifier]"]).contains("duration for llm_blocking:")
    );
}

#[test]
fn a_server_that_measures_no_latency_is_said_to_and_so_is_its_objective() {
    let server = serving(
        "llamacpp:requests_processing 0\nllamacpp:requests_deferred 0\n\
         llamacpp:tokens_predicted_total 5\nllamacpp:prompt_tokens_total 9\n"
            .into(),
    );
    let objective = ["--set", "objectives=[{name: chat, ttft: 1s}]"];
    let notes = diagnose("note", &server.metrics_url(), &server.url, &objective);
    assert_one_says(&notes, &["latencies:", "does not measure them"]);
    assert_one_says(&notes, &["unused: objective `chat`", "gives no ttft ->"]);
}

#[test]
fn stats_that_are_off_name_the_switch() {
    let runtime_only = problems(&serving("python_info 1\nprocess_open_fds 9\n".into()), &[]);
    assert_one_says(&runtime_only, &["stats are off", "--disable-log-stats", "--enable-metrics"]);
    let page = "nv_inference_exec_count{model=\"m\",version=\"1\"} 0\n";
    assert_one_says(&problems(&serving(page.into()), &[]), &["counter_latencies=false"]);
}

fn first_token_times(buckets: &[(&str, u32)], sum: f64) -> Canned {
    let name = "vllm:time_to_first_token_seconds";
    let lines = buckets.iter().map(|(le, count)| format!("{name}_bucket{{le=\"{le}\"}} {count}\n"));
    let count = buckets.last().unwrap().1;
    serving(format!("{}{name}_count {count}\n{name}_sum {sum}\n", lines.collect::<String>()))
}

#[test]
fn first_tokens_that_all_take_under_a_millisecond_are_implausible() {
    let broken = first_token_times(&[("0.001", 8060), ("0.005", 8060), ("+Inf", 8060)], 0.587);
    assert_one_says(&problems(&broken, &[]), &["one_bucket", "8060", "implausible"]);
    let fast = first_token_times(&[("0.3", 100), ("+Inf", 100)], 2.0);
    assert_one_says(
        &diagnose("note", &fast.metrics_url(), &fast.url, &[]),
        &["one_bucket", "mean 20.000 ms"],
    );
}

#[test]
fn a_percentile_beyond_the_top_bucket_is_a_problem() {
    let slow = first_token_times(&[("1", 50), ("30", 80), ("+Inf", 100)], 2500.0);
    assert_one_says(&problems(&slow, &[]), &["p90 lies beyond", "20% of the values are over 30 s"]);
}

#[test]
fn counters_that_jump_between_workers_are_a_problem_and_a_restart_is_not() {
    let counters = |readings: [u32; 4]| {
        let server = Canned::pages(move |nth| format!("vllm:prompt_tokens_total {}\n", readings[nth.min(3)]));
        problems(&server, &[]).into_iter().filter(|it| it.starts_with("counters")).collect::<Vec<_>>()
    };
    assert_one_says(&counters([100, 40, 105, 42]), &["several workers", "PROMETHEUS_MULTIPROC_DIR"]);
    assert_eq!(counters([100, 3, 5, 9]), [""; 0]);
}

#[test]
fn a_missing_family_names_the_metric_that_it_leaves_empty() {
    let page = recorded("vllm-0.35.0");
    let lines = page.split_inclusive('\n').filter(|line| !line.contains("time_to_first_token"));
    let found = problems(&serving(lines.collect()), &[]);
    assert_one_says(&found, &["vllm:time_to_first_token_seconds", "no gen_ai.server.time_to_first_token"]);
}

#[test]
fn json_and_html_are_read_once() {
    for (page, kind) in [("[{\"iter\": 1}]", "JSON"), ("<html></html>", "HTML")] {
        let server = serving(page.into());
        assert_one_says(&problems(&server, &[]), &[kind, "trtllm-serve has its page at /prometheus/metrics"]);
        assert_eq!(server.asked().iter().filter(|path| *path != "/v1/metrics").count(), 1);
    }
}

#[test]
fn closed_ports_and_an_unknown_page_are_problems() {
    let (_socket, closed) = refusing();
    let found = diagnose("problem", &closed, &closed, &[]);
    assert_one_says(&found, &["reachable: connection refused", "prometheus_port"]);
    assert_one_says(&found, &["export: connection refused"]);
    assert_one_says(&problems(&serving("node_load1 2\n".into()), &[]), &["no schema knows", "node_load1"]);
}

#[test]
fn slips_in_an_exporter_are_named() {
    let server = serving(recorded("vllm-0.35.0"));
    assert_one_says(&problems(&server, &["--otlp-protocol", "grpc"]), &["protocol: http/protobuf"]);
    let mut doctor = infertap(&["doctor", &server.metrics_url()]);
    let finished = finish(doctor.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/v1/metrics", server.url)));
    assert_eq!(
        (finished.code, finished.stdout.matches("/v1/metrics twice").count()),
        (Some(1), 1),
        "{finished:?}"
    );
}

#[test]
fn a_backends_error_is_the_message_and_never_the_remedy() {
    let server = serving(recorded("vllm-0.35.0"));
    let refused_with = |status: u16, said: &'static str| {
        let backend = Canned::start(move |_, _| (status, said.into()));
        let found = diagnose("problem", &server.metrics_url(), &backend.url, &[]).concat();
        let (message, remedy) = found.split_once(" -> ").unwrap();
        assert!(said.split("; ").all(|part| message.contains(part) && !remedy.contains(part)), "{found}");
        remedy.to_owned()
    };
    assert!(refused_with(500, "disk full; cannot write").contains("see the backend's log"));
    assert!(refused_with(404, "no such route").contains("/api/v1/otlp for Prometheus"));
    let victoria_metrics = r#"requestURI: /v1/metrics; unsupported path requested: "/v1/metrics""#;
    assert!(refused_with(400, victoria_metrics).contains("/opentelemetry for VictoriaMetrics"));
}

#[test]
fn tritons_api_port_gets_the_advice_to_use_its_metrics_port() {
    let backend = serving(String::new());
    for status in [400, 404] {
        let api = Canned::start(move |_, _| (status, String::new()));
        let found = |more| diagnose("problem", &api.metrics_url(), &backend.url, more);
        assert_one_says(
            &found(&[]),
            &["-> check the URL's path and port", "Triton has its page on port 8002"],
        );
        assert!(!found(&["--set", "targets.0.server=vllm"]).concat().contains("Triton"));
    }
}

#[test]
fn refused_credentials_are_a_problem_and_stay_secret() {
    let server = Canned::start(|_, _| (401, "hunter2 is wrong".into()));
    let url = format!("{}/metrics?key=hunter2", server.url.replace("//", "//user:hunter2@"));
    let arguments = ["doctor", &url, "--otlp-endpoint", &url, "--set", "exporters.0.headers.api-key=hunter2"];
    for format in [None, Some("--json")] {
        let finished = finish(infertap(&arguments).args(format));
        assert_eq!((finished.code, finished.stdout.matches("check the credentials").count()), (Some(1), 2));
        assert!(!format!("{finished:?}").contains("hunter2"), "{finished:?}");
    }
}

#[test]
fn settings_that_keep_data_from_arriving_are_problems() {
    let (server, folder) = (serving(recorded("vllm-0.35.0")), tempfile::tempdir().unwrap());
    let state_in = |parent: &Path| format!("state_dir={}/state", parent.display());
    assert_eq!(problems(&server, &["--set", &state_in(folder.path())]), [""; 0]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let file = tempfile::NamedTempFile::new().unwrap();
    let settings = ["enabled=false", &state_in(file.path()), "metrics.exclude=[\"*\"]"];
    let found = problems(&server, &settings.map(|setting| ["--set", setting]).concat());
    for expected in ["enabled is false", "state_dir: cannot write", "nothing to export"] {
        assert_one_says(&found, &[expected]);
    }
}

#[test]
fn discovery_checks_each_address_and_needs_one() {
    let (server, discover) = (serving(recorded("vllm-0.35.0")), ["--set", "targets.0.discover=dns"]);
    let passed = diagnose("ok", &server.metrics_url(), &server.url, &discover);
    assert_one_says(&passed, &["addresses in DNS: 1"]);
    assert_one_says(&passed, &["stats are on"]);
    // A label this long is refused before any name server is asked.
    let nowhere = format!("http://{}.invalid:1/metrics", "a".repeat(70));
    assert_one_says(&diagnose("problem", &nowhere, &server.url, &discover), &["DNS gives no address"]);
}
