//! `infertap convert`.

use serde_json::Value;

use crate::support::{Finished, finish, infertap, run};

const VLLM: &str = "tests/fixtures/recordings/vllm-0.35.0";
const FIRST_SCRAPE: &str = "tests/fixtures/recordings/vllm-0.35.0/scrapes/0000.prom";

/// Converts these texts as saved scrapes.
fn convert(pages: &[&str], flags: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let mut command = infertap(&["convert"]);
    for (index, page) in pages.iter().enumerate() {
        let path = folder.path().join(format!("{index}.prom"));
        std::fs::write(&path, page).unwrap();
        command.arg(path);
    }
    finish(command.args(flags))
}

#[track_caller]
fn resource(finished: &Finished) -> Value {
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    serde_json::from_str::<Value>(&finished.stdout).unwrap()["resourceMetrics"][0].take()
}

#[track_caller]
fn points(finished: &Finished, name: &str, kind: &str) -> Vec<Value> {
    let resource = resource(finished);
    let metric =
        resource["scopeMetrics"][0]["metrics"].as_array().unwrap().iter().find(|it| it["name"] == name);
    metric.unwrap()[kind]["dataPoints"].as_array().unwrap().clone()
}

/// OTLP/JSON writes whole numbers as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

#[track_caller]
fn tokens(finished: &Finished) -> Vec<f64> {
    let value = |point: &Value| number(&point["asDouble"]).or_else(|| number(&point["asInt"])).unwrap();
    points(finished, "inference.tokens", "sum").iter().map(value).collect()
}

#[test]
fn a_recording_gives_its_totals_and_the_same_bytes_each_time() {
    let converted = run(&["convert", VLLM]);
    assert_eq!((tokens(&converted), &*converted.stderr), (vec![12_335.0, 2699.0], ""));
    assert_eq!(converted.stdout, run(&["convert", VLLM]).stdout);
}

#[test]
fn spans_add_exemplars_and_no_requests() {
    for (flags, has_exemplars) in [(&[][..], false), (&["--spans"], true)] {
        let converted = run(&[&["convert", VLLM], flags].concat());
        let duration = &points(&converted, "gen_ai.server.request.duration", "histogram")[0];
        assert_eq!(number(&duration["count"]), Some(160.0));
        assert_eq!(duration["exemplars"][0].is_object(), has_exemplars);
    }
}

#[test]
fn the_first_scrape_counts_whole_and_a_bad_one_is_a_warning() {
    let converted =
        convert(&["vllm:prompt_tokens_total 10\n", "<html>", "vllm:prompt_tokens_total 3\n"], &[]);
    assert_eq!(tokens(&converted), [13.0]);
    assert!(converted.stderr.contains("1.prom: is HTML"), "{}", converted.stderr);
}

#[test]
fn a_dash_is_standard_input() {
    let page = std::fs::File::open(format!("{}/{FIRST_SCRAPE}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let piped = finish(infertap(&["convert", "-"]).stdin(page));
    assert_eq!(tokens(&piped), [0.0, 0.0]);
    assert_eq!(piped.stdout, run(&["convert", FIRST_SCRAPE]).stdout);
}

#[test]
fn with_no_good_scrape_it_fails_and_names_the_cause() {
    for (failed, cause) in [
        (convert(&["{\"a\": 1}"], &[]), "0.prom: is JSON"),
        (convert(&[""], &[]), "0.prom: has no samples"),
        (run(&["convert", "-"]), "standard input: has no samples"),
        (run(&["convert", FIRST_SCRAPE, "absent.prom"]), "absent.prom: cannot read it"),
        (run(&["convert", "tests"]), "has no index.jsonl"),
        (run(&["convert", VLLM, VLLM]), "give one recording"),
    ] {
        assert_eq!((failed.code, &*failed.stdout), (Some(1), ""));
        assert!(failed.stderr.contains(cause), "{}", failed.stderr);
    }
    assert_eq!(run(&["convert"]).code, Some(2));
}

#[test]
fn settings_choose_the_layout_the_model_and_the_resource() {
    let page = "vllm:time_to_first_token_seconds_bucket{le=\"0.7\"} 2\n\
        vllm:time_to_first_token_seconds_bucket{le=\"+Inf\"} 2\nvllm:time_to_first_token_seconds_sum 1\n";
    let ttft = "gen_ai.server.time_to_first_token";
    let flags =
        ["--histograms=server", "--set=targets.0.model=llama", "--set=targets.0.attributes.zone=west"];
    let converted = convert(&[page], &flags);
    let point = &points(&converted, ttft, "histogram")[0];
    assert_eq!(point["explicitBounds"], serde_json::json!([0.7]));
    assert!(point["attributes"].to_string().contains("llama"));
    assert!(resource(&converted)["resource"].to_string().contains("west"));
    let exponential = convert(&[page], &["--histograms=exponential"]);
    assert_eq!(number(&points(&exponential, ttft, "exponentialHistogram")[0]["count"]), Some(2.0));
}

#[test]
fn findings_are_logged_once() {
    let converted = convert(&["vllm:prompt_tokens_total 1\nvllm:novel 1\nnot a sample\n"; 3], &[]);
    for finding in ["vllm:novel", "not valid Prometheus text"] {
        assert_eq!(converted.stderr.matches(finding).count(), 1, "{}", converted.stderr);
    }
}

#[test]
fn a_page_that_is_idle_or_has_its_statistics_off_converts() {
    let idle = run(&["convert", "tests/fixtures/odd-states/jetstream-acd4f5a.idle.prom"]);
    assert_eq!(points(&idle, "inference.requests.waiting", "gauge").len(), 1);
    let off = run(&["convert", "tests/fixtures/odd-states/vllm-0.35.0.stats-disabled.idle.prom"]);
    assert_eq!(points(&off, "infertap.target.info", "gauge").len(), 1);
    assert!(off.stderr.contains("--disable-log-stats") && !off.stdout.contains("inference.tokens"));
}

#[test]
fn a_name_of_ours_gives_way_to_the_servers_only_where_the_backend_may_join_them() {
    let page = "tests/fixtures/recordings/vllm-0.35.0/scrapes/0000.prom";
    for (setting, has_ours) in [
        ("endpoint=http://127.0.0.1:1/opentelemetry", false),
        ("endpoint=http://127.0.0.1:1/api/v1/otlp", true),
        ("temporality=delta", true),
        ("naming=verbatim", true),
    ] {
        let setting = format!("exporters.0.{setting}");
        let output = run(&["convert", page, "--set", "metrics.native_names=true", "--set", &setting]).stdout;
        assert!(output.contains("\"vllm:mm_cache_hits_total\""), "{setting}");
        assert_eq!(output.contains("\"vllm.mm_cache_hits\""), has_ours, "{setting}");
    }
}
