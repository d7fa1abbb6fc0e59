//! The user's own schema files.

use super::pages::Contents::{Counter, Gauge, Histogram};
use super::pages::family;
use super::*;

pub fn setup_with(schema: &str) -> Setup {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mine.yaml"), schema).unwrap();
    setup(&format!("schemas: {{dirs: [{:?}]}}", folder.path()))
}

fn with_schema(text: &str, page: &str) -> Rig {
    convert_with(setup_with(text), page)
}

/// The manual's YAML block that starts with this comment.
fn example(comment: &str) -> String {
    let manual = std::fs::read_to_string(in_project("docs/schemas.md")).unwrap();
    let (_, rest) = manual.split_once(&format!("```yaml\n# {comment}")).unwrap();
    format!("#{}", rest.split_once("```").unwrap().0)
}

#[test]
fn the_released_manuals_schema_for_llama_cpp_maps_its_page() {
    let page = "llamacpp:prompt_tokens_total 30\nllamacpp:prompt_tokens_cached_total 12\n\
        llamacpp:tokens_predicted_total 20\nllamacpp:prompt_seconds_total 0.5\n\
        llamacpp:tokens_predicted_seconds_total 1.5\nllamacpp:requests_processing 2\n\
        llamacpp:requests_deferred 3\n# TYPE llamacpp:n_tokens_max counter\nllamacpp:n_tokens_max 64\n\
        llamacpp:n_decode_total 7\n";
    let rig = with_schema(&read_fixture("release-0.1.0/llamacpp.yaml"), page);
    let tokens =
        ["input", "output"].map(|kind| rig.number("inference.tokens", &[("gen_ai.token.type", kind)]));
    assert_eq!(tokens, [Some(30.0), Some(20.0)]);
    for (name, value) in [
        ("inference.prefix_cache.hits", 12.0),
        ("inference.requests.running", 2.0),
        ("inference.requests.waiting", 3.0),
        ("inference.engine.stall_time", 0.0),
        ("llamacpp.decode_time", 1.5),
        ("llamacpp.longest_sequence", 64.0),
        ("llamacpp.n_decode", 7.0),
    ] {
        assert_eq!(rig.number(name, &[("gen_ai.provider.name", "llamacpp")]), Some(value), "{name}");
    }
    assert_eq!(rig.engine.recognition().coverage.missing, [""; 0]);
}

#[test]
fn the_manuals_schema_for_lmdeploy_maps_its_page() {
    let labels = r#"model_name="m",engine="0""#;
    let seconds = |each| Histogram(4, each, &[0.3, 0.5, 1.0]);
    let tokens = |each| Histogram(4, each, &[1.0, 2.0, 5.0, 10.0]);
    let families = [
        ("time_to_first_token_seconds", seconds(0.2)),
        ("e2e_request_latency_seconds", seconds(0.6)),
        ("request_decode_time_seconds", seconds(0.4)),
        ("iter_token_latency", Histogram(16, 0.1, &[0.075, 0.125])),
        ("request_generation_tokens", tokens(5.0)),
        ("prompt_tokens_total", Counter(40.0)),
        ("generation_tokens_total", Counter(20.0)),
        ("num_requests_succeeded", Gauge(4.0)),
        ("num_requests_running", Gauge(2.0)),
        ("num_requests_waiting", Gauge(3.0)),
        ("num_api_requests_waiting", Gauge(1.0)),
        ("gpu_cache_usage_perc", Gauge(0.25)),
    ];
    let page = families.map(|(name, contents)| family(&format!("lmdeploy:{name}"), labels, contents));
    let rig = with_schema(&example("schemas/lmdeploy.yaml"), &page.concat());
    for (name, value) in [
        ("inference.requests.finished", 4.0),
        ("inference.requests.running", 2.0),
        ("inference.requests.waiting", 3.0),
        ("inference.kv_cache.utilization", 0.25),
        ("inference.engine.stall_time", 0.0),
        ("lmdeploy.api.waiting", 1.0),
    ] {
        assert_eq!(rig.number(name, &[("gen_ai.provider.name", "lmdeploy")]), Some(value), "{name}");
    }
    let tpot = rig.totals("gen_ai.server.time_per_output_token", &[("infertap.source", "derived")]).unwrap();
    assert!(tpot.count == 4 && (tpot.sum().unwrap() - 0.4).abs() < 0.02, "{tpot:?}");
    let coverage = &rig.engine.recognition().coverage;
    assert_eq!((&coverage.missing, &coverage.unmapped), (&vec![], &vec![]));
}

#[test]
fn the_manuals_rename_keeps_the_output_name() {
    let page = pages::vllm("V1", "0.35.0").replace("kv_cache_usage_perc", "kv_cache_usage_ratio");
    let rig = with_schema(&example("schemas/vllm.yaml"), &page);
    assert_eq!(rig.number("inference.kv_cache.utilization", &[]), Some(0.25));
    let recognition = rig.engine.recognition();
    assert_eq!((recognition.version.as_deref(), recognition.coverage.missing.len()), (Some("0.36.0"), 0));
}

#[test]
fn a_users_mapping_outranks_the_built_in_one() {
    let text = "format: 1\nserver: vllm\nsections:\n  - families:\n      \
        num_requests_waiting_by_reason: {to: inference.requests.running, scale: 10}\n";
    let rig = with_schema(text, &pages::vllm("V1", "0.35.0"));
    assert_eq!(rig.number("inference.requests.running", &[]), Some(30.0));
}

#[test]
fn a_metric_can_be_given_another_name_without_code() {
    let text = "format: 1\nserver: vllm\nsections:\n  - families:\n      inter_token_latency_seconds:\n        \
        {to: gen_ai.server.inter_token_latency, unit: s, group: latency, about: Gaps}\n";
    let rig = with_schema(text, &pages::vllm("V1", "0.35.0"));
    assert_eq!(rig.totals("gen_ai.server.inter_token_latency", &[]).unwrap().count, 16);
}

fn refusal(text: &str) -> String {
    Catalog::load(&[("dir/mine.yaml".to_owned(), text.to_owned())]).map(drop).unwrap_err().to_string()
}

#[test]
fn an_error_in_a_family_is_refused_with_file_line_and_reason() {
    for (entry, reason) in [
        ("{to: inference.tokens}", "needs a `type`"),
        ("{type: meter}", "meter"),
        ("{type: gauge, too: x}", "too"),
        ("{type: gauge, to: inference.requests.runing}", "the nearest is inference.requests.running"),
        ("{type: gauge, to: inference.tokens}", "is a counter, but x gives a gauge"),
        ("{type: gauge, about: X, group: g}", "needs a `unit`"),
        ("{type: gauge, to: 'a:b', about: X, unit: s, group: g}", "not a legal metric name"),
        ("{type: gauge, to: infertap.up, about: X, unit: s, group: g}", "the sidecar's own"),
        (
            "{type: counter, to: inference.tokens, about: X, unit: s, group: g}",
            "already a counter in {token}",
        ),
        ("{type: counter, to: inference.tokens, scale: 0}", "`scale`"),
        ("{type: counter, to: inference.tokens, take: sum}", "does not fit a counter"),
        ("{type: counter, to: inference.tokens, since: 9.9}", "not a listed release"),
        ("{type: counter, to: inference.tokens, since: 0.9.0, removed: 0.8.0}", "in that order"),
        ("{type: counter, to: inference.tokens, replaced_by: [z]}", "z is not one of"),
        ("{type: counter, to: inference.tokens, in: [V7]}", "V7 is not one of"),
        ("{type: counter, to: inference.tokens, shares: [a], copies: [a]}", "declared twice"),
        ("{type: counter, to: inference.tokens, keep: [a], totals: {a: all}}", "declared twice"),
        ("{type: counter, to: inference.tokens, shares: ['*a']}", "not a label name"),
        ("{type: counter, to: inference.tokens, split_over: a}", "is for gauges"),
        ("{type: gauge, about: X, unit: s, group: g, adds: true}", "needs an earlier family"),
    ] {
        let error =
            refusal(&format!("format: 1\nserver: vllm\nsections:\n  - families:\n      x: {entry}\n"));
        assert!(error.starts_with("dir/mine.yaml:5: ") && error.contains(reason), "{entry}: {error}");
    }
}

#[test]
fn an_error_in_the_file_is_refused_with_file_line_and_reason() {
    for (text, line, reason) in [
        ("", 1, "`format: 1` is missing"),
        ("server: vllm\n", 1, "`format: 1` is missing"),
        ("# later\nformat: 2\nnovelty: 1\n", 2, "reads `format: 1`, not 2"),
        ("format: 1\nsever: vllm\n", 2, "sever"),
        ("format: 1\nserver: vllm\ntitle: a: b\n", 3, ""),
        ("format: 1\ntitle: X\n", 1, "`server` is missing"),
        ("format: 1\nserver: acme\n", 2, "needs `signs`"),
        ("format: 1\nserver: vllm\nreleases: [0.3.0]\n", 3, "out of order"),
        ("format: 1\nserver: vllm\nversion_path: version\n", 3, "must be a path"),
        ("format: 1\nserver: vllm\nstall:\n  progress: [steps]\n", 4, "write {family: steps}"),
        ("format: 1\nserver: vllm\nstall:\n  pending: [inference.tokens]\n", 4, "must be a gauge"),
        (
            "format: 1\nserver: vllm\nderived:\n  inference.tokens:\n    - sum: {of: [a]}\n",
            5,
            "makes a histogram",
        ),
    ] {
        let error = refusal(text);
        assert!(
            error.starts_with(&format!("dir/mine.yaml:{line}: ")) && error.contains(reason),
            "{text}: {error}"
        );
    }
}

#[test]
fn every_schema_file_in_the_repository_is_built_in() {
    let mut pending = vec![in_project("config/schemas")];
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        match path.read_dir() {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => found.push(path),
        }
    }
    let mut built_in: Vec<_> =
        crate::schema::catalog::BUILT_IN.iter().map(|file| in_project(file.0)).collect();
    found.sort();
    built_in.sort();
    assert_eq!(found, built_in);
}
