//! Families that do not mean what their names say.

use super::pages::Contents::{Counter, Gauge};
use super::pages::family;
use super::*;

const MODEL: &str = "gen_ai.request.model";

#[test]
fn prefix_cache_counts_in_blocks_become_tokens() {
    let hits = |release, block_size: &str| {
        let page = pages::vllm("V1", release).replace(r#"block_size="16""#, block_size);
        convert(page).number("inference.prefix_cache.hits", &[])
    };
    assert_eq!(hits("0.8.5", r#"block_size="128""#), Some(128.0));
    assert_eq!(hits("0.9.0", r#"block_size="128""#), Some(16.0));
    assert_eq!(hits("0.8.5", r#"block_size="None""#), None);
}

#[test]
fn blocks_of_unknown_size_pass_through_under_the_servers_name() {
    assert_eq!(convert(pages::vllm("V1", "0.7.3")).number("vllm.gpu_prefix_cache_hits", &[]), Some(1.0));
}

#[test]
fn a_hit_rate_of_minus_one_is_absent() {
    let page = pages::vllm("V0", "0.6.3");
    assert_eq!(convert(&page).number("vllm.gpu_prefix_cache_hit_rate", &[]), None);
    assert_eq!(
        convert(page.replace(" -1\n", " 0\n")).number("vllm.gpu_prefix_cache_hit_rate", &[]),
        Some(0.0)
    );
}

#[test]
fn the_cache_configuration_gives_numbers_and_no_labels() {
    let page = pages::vllm("V1", "0.24.0");
    let rig = convert(&page);
    assert_eq!(rig.number("inference.kv_cache.block_size", &[]), Some(16.0));
    assert_eq!(rig.number("inference.kv_cache.capacity", &[]), Some(1600.0));
    assert!(rig.snapshot().points.iter().all(|point| point.attributes.get("cache_dtype").is_none()));
    let stated = convert(page.replace("cache_dtype", r#"kv_cache_size_tokens="900",cache_dtype"#));
    assert_eq!(stated.number("inference.kv_cache.capacity", &[]), Some(900.0));
}

#[test]
fn only_the_newest_set_of_adapters_counts() {
    let mut page = pages::vllm("V1", "0.11.0");
    for (running, waiting, time) in [("a,b,c", "", 100.0), ("a,d", "e", 300.0), ("", "a,b", 200.0)] {
        let labels =
            format!(r#"max_lora="4",running_lora_adapters="{running}",waiting_lora_adapters="{waiting}""#);
        page += &family("vllm:lora_requests_info", &labels, Gauge(1.7e9 + time));
    }
    let rig = convert(page);
    assert_eq!(rig.number("inference.lora.running_adapters", &[]), Some(2.0));
    assert_eq!(rig.number("vllm.lora.waiting_adapters", &[]), Some(1.0));
    assert_eq!(rig.number("inference.lora.adapter_limit", &[]), Some(4.0));
}

#[test]
fn triton_is_summed_over_gpus_and_never_over_models() {
    let mut page = String::new();
    for (model, gpu, requests) in [("step", "GPU-a", 3.0), ("step", "GPU-b", 4.0), ("ensemble", "", 7.0)] {
        let labels = format!(r#"gpu_uuid="{gpu}",model="{model}",version="1""#);
        page += &family("nv_inference_request_success", &labels, Counter(requests));
        page += &family("nv_inference_request_duration_us", &labels, Counter(1e6));
    }
    page += &family("nv_gpu_utilization", r#"gpu_uuid="GPU-a""#, Gauge(0.5));
    page += &family("nv_gpu_utilization", r#"gpu_uuid="GPU-b""#, Gauge(0.25));
    let finished = |rig: &Rig| {
        ["step", "ensemble"].map(|model| rig.number("inference.requests.finished", &[(MODEL, model)]))
    };
    let rig = convert(&page);
    assert_eq!(finished(&rig), [Some(7.0), Some(7.0)]);
    assert_eq!(rig.number("triton.request.time", &[(MODEL, "step")]), Some(2.0));
    assert_eq!(rig.number("hw.gpu.utilization", &[("hw.id", "GPU-b")]), Some(0.25));
    let only = |models| finished(&convert_with(setup(&format!("metrics: {{models: {models}}}")), &page));
    assert_eq!(only("{exclude: [st*]}"), [None, Some(7.0)]);
    assert_eq!(only("{include: [step]}"), [Some(7.0), None]);
}

#[test]
fn the_servers_own_names_can_go_out_beside_ours() {
    let page = pages::vllm("V1", "0.11.0");
    assert_eq!(convert(&page).snapshot().points.iter().find(|point| point.metric.name.contains(':')), None);
    let rig = convert_with(setup("metrics: {native_names: true}"), &page);
    assert_eq!(rig.number("vllm:generation_tokens_total", &[("model_name", "m")]), Some(20.0));
    assert_eq!(rig.number("inference.tokens", &[("gen_ai.token.type", "output")]), Some(20.0));
    for name in ["vllm:time_to_first_token_seconds", "gen_ai.server.time_to_first_token"] {
        assert_eq!(rig.totals(name, &[]).unwrap().count, 4, "{name}");
    }
}

#[test]
fn gaps_between_tokens_are_never_passed_off_as_time_per_output_token() {
    // The old name alone, both names, and the new name alone.
    for release in ["0.10.1", "0.11.0", "0.15.0"] {
        let rig = convert(pages::vllm("V1", release));
        assert_eq!(rig.totals("inference.inter_token_latency", &[]).unwrap().count, 16, "{release}");
        assert_eq!(rig.totals("gen_ai.server.time_per_output_token", &[]).unwrap().count, 4, "{release}");
    }
}

#[test]
fn what_is_not_known_passes_through_under_a_legal_name() {
    let novelty = family("vllm:warp_factor_total", r#"model_name="m",deck="7""#, Counter(9.0));
    for prefix in ["vllm:", "ray_vllm:", "ray_vllm_", ""] {
        let rig = convert((pages::vllm("V1", "0.35.0") + &novelty).replace("vllm:", prefix));
        assert_eq!(rig.number("vllm.warp_factor", &[("deck", "7"), (MODEL, "m")]), Some(9.0), "{prefix:?}");
        assert_eq!(rig.engine.recognition().coverage.unmapped, [format!("{prefix}warp_factor_total")]);
    }
    let stranger = convert(family("acme:queue_size", "", Gauge(5.0)));
    assert_eq!(server_of(stranger.engine.recognition()), None);
    assert_eq!(stranger.number("acme.queue_size", &[]), Some(5.0));
}
