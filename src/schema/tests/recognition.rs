//! Which server and release a page is taken for, and what it is said to lack.

use super::pages::without;
use super::*;
use crate::schema::StatsState;

const RUNTIME: &str = "python_info{major=\"3\"} 1\nprocess_open_fds 9\n";

fn reporting(version: &str) -> Hints<'_> {
    Hints { reported_version: Some(version), ..Hints::default() }
}

fn certain_switches(recognition: &Recognition) -> String {
    let certain =
        recognition.switches.iter().filter(|advice| !recognition.possible_switches.contains(advice));
    certain.cloned().collect()
}

#[test]
fn one_line_is_enough() {
    for (line, server) in [
        (r#"vllm:num_requests_running{model_name="m"} 1"#, Some("vllm")),
        (r#"vllm_generation_tokens_total 1"#, Some("vllm")),
        (r#"ray_vllm_num_requests_waiting{WorkerId="w"} 1"#, Some("vllm")),
        (r#"gpu_cache_usage_perc{model_name="m"} 1"#, Some("vllm")),
        (r#"num_requests_waiting{model_name="m"} 1"#, Some("vllm")),
        (r#"num_requests_waiting{id="host"} 1"#, Some("jetstream")),
        (r#"jetstream_prefill_backlog_size{id="host"} 1"#, Some("jetstream")),
        (r#"vllm:prompt_tokens_total{model="m",version="1"} 1"#, Some("triton")),
        (r#"nv_inference_request_success{model="m",version="1"} 1"#, Some("triton")),
        (r#"sglang:num_running_reqs 1"#, Some("sglang")),
        ("acme_queue_size 1", None),
        ("prompt_tokens_total 1\nacme_queue_size 1", None),
    ] {
        let recognition = recognise(line);
        assert_eq!((server_of(&recognition), recognition.stats_off), (server, false), "{line}");
    }
}

#[test]
fn a_page_of_one_counter_is_read_in_todays_unit() {
    let rig = convert("vllm:gpu_prefix_cache_hits_total{model_name=\"m\",engine=\"0\"} 48\n");
    assert_eq!(rig.number("inference.prefix_cache.hits", &[]), Some(48.0));
}

#[test]
fn the_reported_version_narrows_the_range_unless_the_names_contradict_it() {
    let page = pages::vllm("V1", "0.14.0");
    let taken_for = |reported| recognise_with(&page, &reporting(reported)).version.unwrap();
    assert_eq!(taken_for("0.14.1+cu128"), "0.14.1");
    assert_eq!(taken_for("0.6.3"), "0.13.0 to 0.15.0");
    assert_eq!(taken_for("dev"), "0.13.0 to 0.15.0");
}

#[test]
fn a_newer_release_uses_the_newest_schema() {
    let page = pages::vllm("V1", "0.35.0") + "vllm:warp_factor 9\n";
    let recognition = recognise_with(&page, &reporting("1.2.0"));
    assert_eq!(recognition.version.as_deref(), Some("1.2.0"));
    assert_eq!(recognition.coverage.unmapped, ["vllm:warp_factor"]);
    assert_eq!(recognition.coverage.missing, [""; 0]);
}

#[test]
fn a_renamed_family_is_missed_rather_than_taken_for_an_older_release() {
    let cases = [
        (pages::vllm("V1", "0.35.0"), "vllm:kv_cache_usage_perc"),
        (pages::vllm("V1", "0.35.0"), "vllm:request_time_per_output_token_seconds"),
        (pages::vllm("V1", "0.10.2"), "vllm:time_to_first_token_seconds"),
        (pages::vllm("V0", "0.6.4"), "vllm:request_success_total"),
        (pages::triton("2.51.0"), "nv_inference_request_success"),
        (pages::triton("2.51.0"), "nv_inference_pending_request_count"),
        (pages::triton_with_vllm("2.51.0"), "vllm:generation_tokens_total"),
        (pages::jetstream("2025-04-14"), "jetstream_time_to_first_token"),
        (
            pages::sglang("1.0.1").replace("{model", "{is_streaming=\"true\",model"),
            "sglang:inter_token_latency_seconds",
        ),
    ];
    for (page, family) in cases {
        let renamed = format!("{family}_v2");
        let coverage = recognise(&page.replace(family, &renamed)).coverage;
        assert_eq!((&coverage.missing, &coverage.unmapped), (&vec![family.to_owned()], &vec![renamed]));
    }
}

#[test]
fn coverage_tells_flagged_and_deprecated_families_from_missing_ones() {
    let coverage = recognise_with(&pages::vllm("V1", "0.11.0"), &reporting("0.11.0")).coverage;
    let flag =
        |family| coverage.behind_flag.iter().find(|(name, _)| name == family).map(|(_, flag)| flag.as_str());
    assert_eq!(flag("vllm:spec_decode_num_drafts_total"), Some("--speculative-config"));
    assert_eq!(flag("vllm:lora_requests_info"), Some("--enable-lora"));
    assert_eq!(flag("vllm:gpu_cache_usage_perc"), Some("--show-hidden-metrics-for-version"));
    assert_eq!(coverage.deprecated, ["vllm:time_per_output_token_seconds"]);
    assert_eq!(coverage.missing, [""; 0]);
}

#[test]
fn a_pinned_release_is_held_to_its_own_families() {
    let hints = Hints { pinned_version: Some("0.10.2"), ..Hints::default() };
    let missing = recognise_with(&pages::vllm("V1", "0.35.0"), &hints).coverage.missing.clone();
    assert!(missing.contains(&"vllm:gpu_cache_usage_perc".to_owned()), "{missing:?}");
}

#[test]
fn servers_that_have_had_no_request_lack_nothing() {
    let v0 = "vllm:num_requests_running{model_name=\"m\"} 0\nvllm:num_requests_swapped{model_name=\"m\"} 0\n";
    let sglang = "sglang:num_running_reqs 0\nsglang:num_queue_reqs 0\nsglang:token_usage 0\n";
    for page in [v0, sglang] {
        assert_eq!(recognise(page).coverage.missing, [""; 0], "{page}");
    }
}

#[test]
fn a_page_of_the_runtime_alone_names_every_servers_switch() {
    let recognition = recognise(RUNTIME);
    assert!(recognition.stats_off && recognition.schema.is_none());
    for switch in ["--disable-log-stats", "REPORT_CUSTOM_METRICS", "--enable-metrics", "prometheus_port"] {
        assert!(recognition.switches.concat().contains(switch), "{switch}");
    }
}

#[test]
fn vllm_without_statistics_is_told_on_both_frontends() {
    let python =
        recognise(&format!("{RUNTIME}http_request_duration_highr_seconds_bucket{{le=\"+Inf\"}} 0\n"));
    assert!(python.stats_off && certain_switches(&python).contains("--disable-log-stats"));
    // Its release is unknown, so it is not blamed for lacking what only new releases have.
    let is_missed = |family: &str| python.coverage.missing.contains(&family.to_owned());
    assert!(is_missed("vllm:generation_tokens_total") && !is_missed("vllm:admission_rejections_total"));
    let rust = recognise(&without(&pages::vllm("V1", "0.35.0"), "vllm:num_requests_running{"));
    assert!(!rust.stats_off && certain_switches(&rust).contains("--disable-log-stats"));
}

#[test]
fn tritons_switches_are_told_apart() {
    let frozen = recognise(&without(&pages::triton("2.51.0"), "duration_us"));
    assert!(certain_switches(&frozen).contains("counter_latencies=false"));
    let plain = recognise(&pages::triton("2.51.0"));
    assert_eq!(certain_switches(&plain), "");
    let possible = plain.possible_switches.concat();
    assert!(possible.contains("REPORT_CUSTOM_METRICS") && possible.contains("disable_log_stats"));
    for page in [pages::triton_with_vllm("2.51.0"), pages::triton_with_tensorrt("2.51.0")] {
        assert_eq!(recognise(&page).switches, [""; 0]);
    }
    assert!(recognise("nv_cpu_utilization 0.5\n").stats_off);
}

#[test]
fn stats_are_on_partly_off_or_off_and_the_advice_follows() {
    let (vllm, triton) = (pages::vllm("V1", "0.35.0"), pages::triton("2.51.0"));
    for (page, state, switch) in [
        (vllm.clone(), StatsState::On, None),
        ("acme_queue_size 1\n".to_owned(), StatsState::On, None),
        // Its vLLM backend's switch may be off, but it may have no such backend.
        (triton.clone(), StatsState::On, None),
        (without(&triton, "duration_us"), StatsState::PartlyOff, Some("counter_latencies=false")),
        (without(&vllm, "vllm:num_requests_running{"), StatsState::PartlyOff, Some("--disable-log-stats")),
        ("nv_cpu_utilization 0.5\n".to_owned(), StatsState::Off, Some("No model has series yet")),
        (RUNTIME.to_owned(), StatsState::Off, Some("--enable-metrics")),
    ] {
        let recognition = recognise(&page);
        let advice: String = recognition.stats_advice().collect();
        assert_eq!(recognition.stats(), state, "{page}");
        assert!(switch.map_or(advice.is_empty(), |switch| advice.contains(switch)), "{advice}");
    }
}

#[test]
fn the_server_is_remembered_while_its_page_says_nothing() {
    let hints = Hints { previous_server: Some("sglang"), ..Hints::default() };
    assert_eq!(server_of(&recognise_with(RUNTIME, &hints)), Some("sglang"));
    assert_eq!(server_of(&recognise_with("acme_queue_size 1\n", &hints)), None);
}

#[test]
fn versions_are_read_as_servers_write_them() {
    for text in ["0.10.1", "v0.10.1.1", "0.10.1rc2+cu128", "0.10.1.post1", "0.10.1.dev7+gabc"] {
        assert_eq!(version(text), Version([0, 10, 1]), "{text}");
    }
    let triton = &catalog().get("triton").unwrap().facts.releases;
    for (text, release) in
        [("24.10", "2.51.0"), ("r24.10-py3", "2.51.0"), ("2.51", "2.51.0"), ("27.01", "2.72.0")]
    {
        assert_eq!(triton.name(triton.resolve(text).unwrap()), release, "{text}");
    }
}
