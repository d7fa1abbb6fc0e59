//! `infertap migrate`. That its rules give the right answers is checked with a real Prometheus, in CI.

use serde_json::Value;

use crate::support::{Finished, run};

fn migrate(text: &str, flags: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let finished = run(&[&["migrate", file.path().to_str().unwrap()], flags].concat());
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished
}

fn rules(finished: &Finished) -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(&finished.stdout).unwrap();
    file["groups"][0]["rules"].as_array().cloned().unwrap_or_default()
}

fn names(finished: &Finished) -> Vec<String> {
    rules(finished).iter().map(|rule| rule["record"].as_str().unwrap().to_owned()).collect()
}

fn expression(finished: &Finished, name: &str) -> String {
    let rule = rules(finished).into_iter().find(|rule| rule["record"] == name).unwrap();
    rule["expr"].as_str().unwrap().to_owned()
}

#[test]
fn only_the_families_that_the_files_mention_get_rules() {
    let text = r#"image: vllm:latest, url: vllm:8000, record: vllm:queue:sum, label: dynamo_namespace
        {"expr": "\nvllm:num_requests_waiting + vllm:request_queue_time_seconds_sum + sglang:cache_hit_rate"}
        {__name__=~"vllm:prefix_cache_.*"}"#;
    let finished = migrate(text, &["--job", "a\"b"]);
    let expected = [
        "sglang:cache_hit_rate",
        "vllm:num_requests_waiting",
        "vllm:prefix_cache_hits_total",
        "vllm:prefix_cache_queries_total",
        "vllm:request_queue_time_seconds_bucket",
        "vllm:request_queue_time_seconds_count",
        "vllm:request_queue_time_seconds_sum",
    ];
    assert_eq!(names(&finished), expected);
    assert!(rules(&finished).iter().all(|rule| rule["labels"]["job"] == "a\"b"));
    assert!(!finished.stdout.contains("dynamo_namespace"));
}

#[test]
fn each_name_that_falls_short_is_named_with_its_cause() {
    let ttft = "vllm:time_to_first_token_seconds_bucket";
    for (name, settings, verdict, cause) in [
        ("vllm:cache_config_info", "", "cannot be rebuilt", "metrics.native_names"),
        (
            "vllm:cache_config_info",
            "metrics.profile=essential",
            "cannot be rebuilt",
            "true, and add inference.",
        ),
        ("vllm:prompt_tokens_created", "", "cannot be rebuilt", "start times"),
        ("sglang:num_decode_transfer_queue_reqs", "metrics.old_names=false", "needs a setting", "old_names"),
        (
            "vllm:mm_cache_hits_total",
            "metrics.profile=essential",
            "needs a setting",
            "add vllm.mm_cache_hits to",
        ),
        ("vllm:novel_thing", "metrics.unmapped=drop", "needs a setting", "metrics.unmapped: keep"),
        ("http_requests_total", "", "needs a setting", "metrics.groups.runtime: true"),
        (
            "vllm:prompt_tokens_total",
            "metrics.drop_attributes=[gen_ai.token.type]",
            "needs a setting",
            "drop_attr",
        ),
        (ttft, "exporters.0.histograms=compact", "needs a setting", "[0.001, 0.005, 0.01, 0.02, 0.04,"),
        (
            "vllm:request_queue_time_seconds_bucket",
            "metrics.profile=essential",
            "needs a setting",
            "no bounds",
        ),
        (
            "vllm:e2e_request_latency_seconds",
            "exporters.0.histograms=exponential",
            "needs a setting",
            "explicit",
        ),
        ("sglang:num_queue_reqs", "", "differs", "sglang:num_decode_transfer_queue_reqs, that is added"),
    ] {
        let flags = if settings.is_empty() { vec![] } else { vec!["--set", settings] };
        let finished = migrate(name, &flags);
        let warnings = (verdict != "differs").then_some(&finished.stderr);
        for output in [&finished.stdout].into_iter().chain(warnings) {
            let is_said = |line: &str| line.contains(&format!("{verdict}: {name}: ")) && line.contains(cause);
            assert!(output.lines().any(is_said), "{name}: {output}");
        }
    }
    assert_eq!(migrate(&format!("{ttft} vllm:request_success_total"), &[]).stderr, "");
}

#[test]
fn no_rule_records_a_name_that_the_backend_has_already() {
    let prometheus =
        ["--set", "metrics.native_names=true", "--otlp-endpoint", "http://127.0.0.1:1/api/v1/otlp"];
    for (name, flags) in [
        ("jetstream_prefill_backlog_size", &[][..]),
        ("tgi_queue_size", &[]),
        ("vllm:num_requests_running", &prometheus),
    ] {
        let finished = migrate(name, flags);
        assert!(names(&finished).is_empty() && finished.stdout.contains(name), "{finished:?}");
    }
    let colons_lost = migrate("vllm:cache_config_info", &prometheus[..2]);
    assert!(expression(&colons_lost, "vllm:cache_config_info").contains("vllm_cache_config_info"));
}

#[test]
fn units_bounds_and_labels_are_those_of_the_release() {
    let triton = migrate("nv_inference_queue_duration_us nv_inference_first_response_histogram_ms", &[]);
    assert!(expression(&triton, "nv_inference_queue_duration_us").contains(" / 0.000001"));
    let buckets = expression(&triton, "nv_inference_first_response_histogram_ms_bucket");
    assert!(buckets.contains(r#""le", "500", "le", `(?:0\.5)(?:\.0)?`"#), "{buckets}");

    let name = "vllm:time_to_first_token_seconds_bucket";
    for (version, is_new) in [("0.7.3", false), ("0.11", true)] {
        let rule = expression(&migrate(name, &["--server", "vllm", "--version", version]), name);
        assert_eq!([rule.contains("|2560|"), rule.contains(r#""engine", "0""#)], [is_new; 2], "{rule}");
    }
}

#[test]
fn with_no_file_every_name_is_rebuilt_or_accounted_for() {
    let finished = run(&["migrate", "--server", "vllm", "--version", "0.35.0"]);
    let shown: Value =
        serde_json::from_str(&run(&["schema", "show", "vllm", "0.35.0", "--json"]).stdout).unwrap();
    let families = shown["families"].as_array().unwrap();
    assert!(families.len() > 50);
    for family in families {
        assert!(finished.stdout.contains(family["name"].as_str().unwrap()), "{family}");
    }
    assert!(!names(&finished).contains(&"vllm:gpu_cache_usage_perc".to_owned()));
}

#[test]
fn a_file_that_cannot_be_read_or_has_no_names_is_reported() {
    let missing = run(&["migrate", "no-such-file"]);
    assert!(missing.code == Some(1) && missing.stderr.contains("no-such-file") && missing.stdout.is_empty());
    assert_eq!(run(&["migrate", "--server", "vlm"]).code, Some(2));
    let empty = migrate("up == 0", &[]);
    assert!(names(&empty).is_empty() && empty.stderr.contains("mention no server's metrics"), "{empty:?}");
}
