//! A figure that lacks the meaning of a shared name is absent, or goes under the server's own.

use super::*;

const CAPACITY: &str = "inference.kv_cache.capacity";
const ADAPTERS: &str = "inference.lora.running_adapters";

fn converted(page: &str) -> Rig {
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(page);
    rig
}

#[test]
fn a_hybrid_model_has_a_capacity_only_where_the_server_states_it() {
    assert_eq!(field_input("vllm-hybrid-capacity").number(CAPACITY, &[]), None);
    let page = read_fixture("field/vllm-hybrid-capacity/0.prom");
    let with = |labels| converted(&page.replace("mamba_block_size=\"32768\"", labels)).number(CAPACITY, &[]);
    assert_eq!(with("mamba_page_size_padded=\"1048576\""), None);
    assert_eq!(with("mamba_block_size=\"32768\",kv_cache_size_tokens=\"70000\""), Some(70_000.0));
    assert_eq!(with("mamba_block_size=\"None\""), Some(8000.0));
}

#[test]
fn each_data_parallel_engine_has_its_own_capacity() {
    let capacities =
        |rig: Rig| ["0", "1", "2", "3"].map(|engine| rig.number(CAPACITY, &[(names::ENGINE, engine)]));
    assert_eq!(capacities(field_input("vllm-dp-capacity")), [Some(16_000.0); 4]);
    let stated = read_fixture("field/vllm-dp-capacity/0.prom")
        .replace("num_gpu", "kv_cache_size_tokens=\"15000\",num_gpu");
    assert_eq!(capacities(converted(&stated)), [Some(15_000.0); 4]);
}

#[test]
fn an_older_sglangs_unstreamed_requests_have_no_ttft() {
    let rig = field_input("sglang-nonstreaming-ttft");
    assert_eq!(rig.totals(names::TTFT, &[]), Some(Totals::new(50, Some(1.5))));
    assert_eq!(rig.totals("sglang.time_to_first_output", &[]), Some(Totals::new(50, Some(50.5))));
}

/// The client's figures, and the server's warm-up request.
#[test]
fn a_newer_sglang_times_every_request() {
    let snapshot = recorded::replayed("sglang-1.0.1");
    let counts = [names::TTFT, names::DURATION, "inference.request.queue_time", names::TPOT];
    assert_eq!(counts.map(|name| total(&snapshot, name, &[])), [292.0, 292.0, 292.0, 265.0]);
    assert_eq!(total(&snapshot, names::INTER_TOKEN_LATENCY, &[]), 7759.0);
    assert_eq!(snapshot.named("sglang.time_to_first_output").count(), 0);
}

#[test]
fn a_decode_workers_queues_count_as_waiting() {
    assert_eq!(field_input("sglang-decode-queues").number(names::WAITING, &[]), Some(46.0));
    let prefill = "sglang:num_queue_reqs 2\nsglang:num_prefill_bootstrap_queue_reqs{priority=\"\"} 5\n\
        sglang:num_prefill_bootstrap_queue_reqs{priority=\"1\"} 5\nsglang:num_prefill_inflight_queue_reqs 9\n";
    assert_eq!(converted(prefill).number(names::WAITING, &[]), Some(7.0));
}

#[test]
fn summed_clocks_tell_no_newest_set_of_adapters() {
    let rig = field_input("vllm-lora-summed-clock");
    assert_eq!(rig.number(ADAPTERS, &[]), None);
    assert_eq!(rig.number("inference.lora.adapter_limit", &[]), Some(4.0));
}

#[test]
fn tritons_queue_is_not_that_of_its_vllm_backend() {
    let page = "nv_inference_pending_request_count{model=\"llm\",version=\"1\"} 0\n\
        nv_inference_pending_request_count{model=\"other\",version=\"1\"} 3\n\
        vllm:request_params_n_count{model=\"llm\",version=\"1\"} 9\n\
        vllm:request_params_n_sum{model=\"llm\",version=\"1\"} 9\n";
    for settings in ["", "metrics: {exclude: [inference.request.choices]}"] {
        let mut rig = Rig::new(settings);
        rig.feed(page);
        let of = |name| ["llm", "other"].map(|model| rig.number(name, &[(names::MODEL, model)]));
        assert_eq!(of(names::WAITING), [None, Some(3.0)]);
        assert_eq!(of("triton.pending_requests"), [Some(0.0), None]);
    }
}

#[test]
fn a_first_response_that_is_the_whole_answer_is_no_first_token() {
    for (kind, first_ms, request_ms, has_ttft) in [
        ("classifier", 4, 5, false),
        ("slow classifier", 2000, 2030, false),
        ("streams", 40, 900, true),
        ("streams after a long queue", 9000, 9900, true),
        ("answers asynchronously", 40, 1, true),
    ] {
        let first = histogram("nv_inference_first_response_histogram_ms", [0, 0, 10], 10 * first_ms);
        let counters = latency_derived::triton(&["m"], 10, 10_000 * request_ms);
        let mut rig = converted(&(first.replace("model_name", "model") + &counters));
        assert_eq!(rig.totals(names::TTFT, &[]).is_some(), has_ttft, "{kind}");
        assert_eq!(rig.totals("triton.first_response_time", &[]).unwrap().count, 10);
        rig.restart();
        assert_eq!(rig.totals(names::TTFT, &[]).is_some(), has_ttft, "{kind}");
    }
}

#[test]
fn a_model_that_generates_no_token_has_no_first_one() {
    let page = |generated: u64| {
        histogram("vllm:time_to_first_token_seconds", [4; 3], 1)
            + "vllm:request_success_total{model_name=\"m\"} 4\n"
            + &format!("vllm:generation_tokens_total{{model_name=\"m\"}} {generated}\n")
    };
    assert_eq!(converted(&page(0)).totals(names::TTFT, &[]), None);
    assert_eq!(converted(&page(4)).totals(names::TTFT, &[]).unwrap().count, 4);
}

#[test]
fn totals_stop_while_stats_are_off_and_then_carry_on() {
    let off = read_fixture("odd-states/vllm-0.35.0.stats-disabled.idle.prom");
    let mut rig = Rig::new("");
    rig.feed(tokens(500)).feed(tokens(509)).feed(&off);
    assert_eq!(rig.tokens(), Some(9.0), "what is not delivered yet stays");
    rig.feed_after(0, &off);
    let left: Vec<_> = rig.snapshot().points.iter().map(|point| point.metric.name.clone()).collect();
    assert_eq!(left, [names::TARGET_INFO]);
    assert_eq!(rig.feed(tokens(3)).tokens(), Some(12.0));
}

/// The figures are those of vLLM 0.35 after one call with `n=3`.
#[test]
fn sequences_count_as_finished_requests_and_their_call_once() {
    let rig = converted(
        r#"vllm:request_success_total{finished_reason="length",model_name="m"} 3
vllm:request_params_n_bucket{le="5.0",model_name="m"} 1
vllm:request_params_n_bucket{le="+Inf",model_name="m"} 1
vllm:request_params_n_count{model_name="m"} 1
vllm:request_params_n_sum{model_name="m"} 3
http_requests_total{handler="/v1/completions",method="POST",status="2xx"} 1
"#,
    );
    assert_eq!(rig.number(names::FINISHED, &[]), Some(3.0));
    assert_eq!(rig.number("inference.requests.handled", &[]), Some(1.0));
    assert_eq!(rig.totals("inference.request.choices", &[]).unwrap().count, 1);
}
