//! One name for one meaning, whatever the server calls it.

use super::*;
use crate::model::Kind;

const QUERIES: &str = "inference.prefix_cache.queries";

fn converted(pages: &[&str]) -> Rig {
    let mut rig = Rig::new("").counting_from_zero();
    for page in pages {
        rig.feed(page);
    }
    rig
}

#[test]
fn an_old_and_a_new_name_count_once() {
    let rig = converted(&["vllm:gpu_cache_usage_perc{model_name=\"m\"} 0.4\n\
        vllm:kv_cache_usage_perc{model_name=\"m\"} 0.5\n\
        vllm:gpu_prefix_cache_queries_total 32\nvllm:prefix_cache_queries_total 32\n"]);
    assert_eq!(rig.number(names::KV_CACHE, &[]), Some(0.5));
    assert_eq!(rig.number(QUERIES, &[]), Some(32.0));
    assert!(rig.snapshot().points.iter().all(|point| !point.metric.name.starts_with("vllm.")));
}

#[test]
fn an_upgrade_that_renames_leaves_one_unbroken_stream() {
    let mut rig = Rig::new("");
    rig.engine.report_version(Some("0.9.1".into()));
    let old =
        |count| format!("vllm:gpu_cache_usage_perc 0.25\nvllm:gpu_prefix_cache_queries_total {count}\n");
    let before = rig.feed(old(100)).feed(old(132)).snapshot();
    rig.fail(ScrapeFailure::NoServer).engine.report_version(None);
    let after = rig.feed("vllm:kv_cache_usage_perc 0.5\nvllm:prefix_cache_queries_total 8\n").snapshot();
    assert_eq!((number(&after, QUERIES, &[]), number(&after, names::KV_CACHE, &[])), (Some(40.0), Some(0.5)));
    for name in [QUERIES, names::KV_CACHE] {
        let identity =
            |snapshot| point(snapshot, name, &[]).map(|found| (found.attributes.clone(), found.start));
        assert_eq!(identity(&before), identity(&after));
    }
    assert_eq!(before.resource, after.resource);
}

#[test]
fn a_new_name_that_appears_beside_the_old_adds_no_spike() {
    let old = |count| format!("vllm:kv_cache_usage_perc 0\nvllm:gpu_prefix_cache_queries_total {count}\n");
    let new = |count| format!("vllm:prefix_cache_queries_total {count}\n");
    let mut rig = Rig::new("");
    rig.feed(old(1000)).feed(old(1010) + &new(1010)).feed(new(1015));
    assert_eq!(rig.number(QUERIES, &[]), Some(15.0));
}

#[test]
fn a_counter_is_found_however_it_is_written() {
    for page in [
        "vllm:prompt_tokens_total 3\n",
        "vllm:prompt_tokens 3\n",
        "# TYPE vllm:prompt_tokens counter\nvllm:prompt_tokens 3\n",
        "# TYPE vllm:prompt_tokens counter\nvllm_prompt_tokens_total 3.0\n# EOF\n",
        "# TYPE vllm:prompt_tokens counter\nvllm:prompt_tokens_total{model_name=\"m\"} 3 1.5 # {a=\"b\"} 1\n# EOF",
        "{\"vllm:prompt_tokens_total\",model_name=\"m\"} 3e0\n",
        "ray_vllm_prompt_tokens_total 3\n",
        "vllm:prompt_tokens_total 3\nvllm_prompt_tokens_total 3\nvllm:prompt_tokens_total 3\n",
    ] {
        let rig = converted(&[page]);
        assert_eq!(rig.tokens(), Some(3.0), "{page}");
        assert_eq!(rig.number(names::TOKENS, &[OUTPUT]), None, "what is absent is not zero");
    }
}

#[test]
fn a_histogram_named_like_a_counter_stays_a_histogram() {
    let rig = converted(&[&histogram("vllm:iteration_tokens_total", [1, 2, 3], 40)]);
    assert_eq!(rig.totals("vllm.iteration_tokens", &[]), Some(Totals::new(3, Some(40.0))));
}

#[test]
fn gaps_between_tokens_are_not_passed_off_as_tpot() {
    let page = histogram("vllm:time_per_output_token_seconds", [169, 169, 169], 1.69)
        + &histogram("vllm:e2e_request_latency_seconds", [5, 5, 5], 2.5);
    let rig = converted(&[&page]);
    assert_eq!(rig.totals(names::INTER_TOKEN_LATENCY, &[]).unwrap().count, 169);
    assert_eq!(rig.totals(names::TPOT, &[(names::SOURCE, "derived")]).unwrap().count, 5);
    assert_eq!(rig.totals(names::TPOT, &[(names::SOURCE, "server")]), None);
}

#[test]
fn jetstreams_stages_are_not_passed_off_as_whole_requests() {
    let page = histogram("jetstream_queue_duration", [0, 1, 1], 3)
        + &histogram("jetstream_time_to_first_token", [1, 1, 1], 0.5)
        + &histogram("jetstream_time_per_request", [0, 1, 1], 2);
    let rig = converted(&[&page]);
    let sum = |name, attributes: &[_]| rig.totals(name, attributes).unwrap().sum().unwrap();
    assert_eq!(sum("inference.request.prefill_time", &[]), 0.5);
    assert_eq!(sum("inference.request.decode_time", &[]), 2.0);
    assert!((sum(names::TTFT, &[(names::SOURCE, "derived")]) - 3.5).abs() < 1e-9);
    assert!((sum(names::DURATION, &[(names::SOURCE, "derived")]) - 5.5).abs() < 1e-9);
}

#[test]
fn tritons_request_time_is_a_latency_only_for_models_declared_synchronous() {
    let page = "nv_inference_request_success{model=\"m\",version=\"1\"} 4\n\
        nv_inference_request_duration_us{model=\"m\",version=\"1\"} 2000000\n\
        vllm:prompt_tokens_total{model=\"m\",version=\"1\"} 9\n";
    assert_eq!(converted(&[page]).totals(names::DURATION, &[]), None);
    let mut rig = Rig::new("metrics: {synchronous_models: [m]}").counting_from_zero();
    let totals = rig.feed(page).totals(names::DURATION, &[]).unwrap();
    assert!(totals.count == 4 && (totals.sum().unwrap() - 2.0).abs() < 1e-12, "{totals:?}");
}

#[test]
fn an_ensembles_steps_are_never_added_up() {
    let models = [("ensemble", 59), ("preprocessing", 59), ("postprocessing", 59), ("tensorrt_llm", 0)];
    let lines = models.map(|(model, count)| {
        let labels = format!("{{model=\"{model}\",version=\"1\"}}");
        format!("nv_inference_request_success{labels} {count}\nnv_inference_request_duration_us{labels} 1\n")
    });
    let rig = converted(&[&lines.concat()]);
    for (model, count) in models {
        assert_eq!(rig.number(names::FINISHED, &[(names::MODEL, model)]), Some(count.into()));
    }
    let mut filtered = Rig::new("metrics: {models: {include: [ens*]}}").counting_from_zero();
    assert_eq!(filtered.feed(lines.concat()).number(names::FINISHED, &[]), Some(59.0));
}

#[test]
fn abandoned_requests_count_in_tokens_and_first_tokens_only() {
    let page = tokens(900)
        + &histogram("vllm:request_prompt_tokens", [0, 0, 8], 800)
        + &histogram("vllm:time_to_first_token_seconds", [9, 9, 9], 1)
        + &histogram("vllm:e2e_request_latency_seconds", [8, 8, 8], 4);
    let snapshot = converted(&[&page]).snapshot();
    assert_eq!(
        [names::TOKENS, names::TTFT, names::DURATION].map(|name| total(&snapshot, name, &[])),
        [900.0, 9.0, 8.0]
    );
}

#[test]
fn api_servers_are_replicas_and_engines_are_kept_apart() {
    let rig = converted(&["vllm:kv_cache_usage_perc{engine=\"0\",pid=\"277\"} 0.0\n\
        vllm:kv_cache_usage_perc{engine=\"0\",pid=\"273\"} 0.65\n"]);
    let snapshot = rig.snapshot();
    let only = point(&snapshot, names::KV_CACHE, &[]).unwrap();
    assert_eq!(only.value.number(), Some(0.65));
    assert_eq!(only.attributes.iter().collect::<Vec<_>>(), [(names::PROVIDER, "vllm")]);

    let page = |zero: u64, one: u64| {
        format!(
            "vllm:num_requests_running{{engine=\"0\"}} 0\nvllm:num_requests_running{{engine=\"1\"}} 9\n\
             vllm:prompt_tokens_total{{engine=\"0\"}} {zero}\nvllm:prompt_tokens_total{{engine=\"1\"}} {one}\n"
        )
    };
    let rig = converted(&[&page(100, 100), &page(4, 300)]);
    let of = |name| ["0", "1"].map(|engine| rig.number(name, &[(names::ENGINE, engine)]).unwrap());
    assert_eq!((of(names::RUNNING), of(names::TOKENS)), ([0.0, 9.0], [104.0, 300.0]));
}

#[test]
fn only_the_newest_set_of_adapters_counts() {
    let rig = converted(&["vllm:lora_requests_info{running_lora_adapters=\"a,b\"} 1.7395575723e+09\n\
        vllm:lora_requests_info{running_lora_adapters=\"\"} 1.7395575657e+09\n"]);
    assert_eq!(rig.number("inference.lora.running_adapters", &[]), Some(2.0));
}

#[test]
fn unmapped_families_pass_under_legal_names_or_are_dropped() {
    let page = format!(
        "{IDLE}vllm:novel_total{{k=\"a\"}} 4\nvllm:novel_created{{k=\"a\"}} 1e9\n{{\"9 lives\"}} 1\nvllm:novel{{k=\"a\"}} 7\n"
    );
    let snapshot = converted(&[&page]).snapshot();
    let unmapped = snapshot.points.iter().filter(|point| point.metric.name.starts_with("vllm."));
    let found: Vec<_> = unmapped.map(|point| (&*point.metric.name, point.metric.kind, size(point))).collect();
    let expected = [
        ("vllm.9_lives", Kind::Gauge, 1.0),
        ("vllm.novel", Kind::Counter, 4.0),
        ("vllm.novel.gauge", Kind::Gauge, 7.0),
    ];
    assert_eq!(found, expected);
    let dropped = Rig::new("metrics: {unmapped: drop}").feed(&page).snapshot();
    assert!(dropped.points.iter().all(|point| !point.metric.name.starts_with("vllm.")));
}

#[test]
fn a_server_cannot_speak_for_the_sidecar() {
    let rig = converted(&["infertap:target:up 0\n"]);
    assert_eq!(rig.number("infertap.target.up", &[]), None);
    assert_eq!(rig.number("unmapped.infertap.target.up", &[]), Some(0.0));
}

#[test]
fn native_names_stand_beside_ours() {
    let mut rig = Rig::new("metrics: {native_names: true}");
    rig.feed(tokens(10)).feed(tokens(17));
    assert_eq!(rig.tokens(), Some(7.0));
    assert_eq!(rig.number("vllm:prompt_tokens_total", &[("model_name", "m")]), Some(7.0));
}

#[test]
fn a_targets_model_names_only_series_that_name_none() {
    let mut rig = Rig::new("targets: [{url: 'http://127.0.0.1:1/metrics', model: given}]");
    rig.feed(format!("{IDLE}vllm:num_requests_waiting 2\n"));
    assert_eq!(rig.number(names::WAITING, &[(names::MODEL, "given")]), Some(2.0));
    assert_eq!(rig.number(names::RUNNING, &[(names::MODEL, "m")]), Some(0.0));
}
