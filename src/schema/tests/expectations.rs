//! What a healthy server may lack, given its role, its traffic and its build.

use super::pages::without;
use super::*;
use crate::schema::StatsState;

const GAPS: &str = "sglang:inter_token_latency_seconds";

fn missing(page: &str) -> Vec<String> {
    recognise(page).coverage.missing.clone()
}

#[test]
fn sglangs_gaps_are_missed_only_after_traffic_that_makes_them() {
    let short = read_fixture("field/sglang-one-short-request/0.prom");
    assert_eq!(missing(&short), [""; 0]);
    assert_eq!(missing(&short.replace(r#",is_streaming="false""#, "")), [""; 0]);
    assert_eq!(missing(&short.replace("false", "true")), [GAPS]);
    assert_eq!(missing(&short.replace("} 16", "} 51")), [GAPS]);
    assert_eq!(missing(&short.replace("false", "true").replace("} 16", "} 1")), [""; 0]);
}

#[test]
fn a_prefill_worker_and_an_embedding_server_need_no_first_token() {
    let page = without(&read_fixture("field/sglang-one-short-request/0.prom"), "time_to_first_token");
    assert_eq!(missing(&page), ["sglang:time_to_first_token_seconds"]);
    assert_eq!(missing(&page.replace('{', r#"{engine_type="prefill","#)), [""; 0]);
    assert_eq!(missing(&page.replace("} 16", "} 0")), [""; 0]);
    let set = convert_with(setup("targets: [{role: prefill}]"), &page);
    assert_eq!(set.engine.recognition().coverage.missing, [""; 0]);
}

#[test]
fn vllms_old_engine_has_no_gaps_until_a_second_token() {
    let page = without(&pages::vllm("V0", "0.6.4"), "time_per_output_token");
    assert_eq!(missing(&page), ["vllm:time_per_output_token_seconds"]);
    let embedding = without(&page, "vllm:generation_tokens_total{") + "vllm:generation_tokens_total 0\n";
    assert_eq!(missing(&embedding), [""; 0]);
}

#[test]
fn an_early_build_is_held_to_what_the_releases_around_it_share() {
    let page = read_fixture("field/vllm-dev-version/0.prom");
    let partly_newer = page.clone() + "vllm:mm_cache_hits_total{model_name=\"m\",engine=\"0\"} 0\n";
    let missing = |page: &str, version| {
        let reported = recognise_with(page, &Hints { reported_version: Some(version), ..Hints::default() });
        let pinned = recognise_with(page, &Hints { pinned_version: Some(version), ..Hints::default() });
        assert_eq!(reported.coverage.missing, pinned.coverage.missing, "{version}");
        reported.coverage.missing.clone()
    };
    for version in ["0.11.1.dev1+g0123abc", "0.11.1rc2", "v0.11.1rc1.dev4+cu128"] {
        assert_eq!(missing(&page, version), [""; 0], "{version}");
        assert_eq!(missing(&partly_newer, version), [""; 0], "{version}");
        assert_eq!(missing(&without(&page, "num_preemptions"), version), ["vllm:num_preemptions_total"]);
    }
    for version in ["0.11.1", "0.11.1.post1.dev3", "0.11.1+dev"] {
        assert_eq!(missing(&page, version).len(), 5, "{version}");
    }
    let hints = Hints { reported_version: Some("0.11.1.dev1+g0123abc"), ..Hints::default() };
    assert_eq!(recognise_with(&page, &hints).version.as_deref(), Some("0.11.1.dev1"));
}

#[test]
fn a_server_before_its_first_request_is_told_so_and_given_no_switch() {
    for (path, notice) in [
        ("field/triton-idle-advice/0.prom", "No model has series yet"),
        ("recordings/dynamo-1.6.1-frontend/scrapes/0000.prom", "no request yet"),
    ] {
        let idle = recognise(&read_fixture(path));
        assert!(idle.notices.concat().contains(notice), "{path}");
        assert_eq!(
            (idle.stats(), &idle.switches, &idle.coverage.missing),
            (StatsState::On, &vec![], &vec![])
        );
    }
}
