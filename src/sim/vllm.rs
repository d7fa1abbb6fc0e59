//! The page of vLLM 0.35 with its Python frontend.

use super::engine::{KV_TOKENS_PER_SLOT, Load};
use super::page::Page;
use super::stats::{Measure, SEQUENCES_BOUNDS, Stats, TOKEN_BOUNDS};
use super::workload::MODEL;

pub fn bounds(measure: Measure) -> &'static [f64] {
    use Measure::*;
    match measure {
        Ttft => &[
            0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0,
            40.0, 80.0, 160.0, 640.0, 2560.0,
        ],
        TokenGap | Tpot => &[
            0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0,
            40.0, 80.0,
        ],
        Duration | Queue | Inference | Prefill | Decode => &[
            0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0, 120.0, 240.0,
            480.0, 960.0, 1920.0, 7680.0,
        ],
        InputTokens | ComputedTokens | OutputTokens => TOKEN_BOUNDS,
        StepTokens => {
            &[1.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0, 4096.0, 8192.0, 16384.0]
        }
        Sequences => SEQUENCES_BOUNDS,
        Preemptions => &[1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 20.0],
        HttpCoarse => &[0.1, 0.5, 1.0],
        HttpFine => &[
            0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 7.5,
            10.0, 30.0, 60.0,
        ],
        Render => &[
            0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0,
            10.0,
        ],
        EarlyQueue | EarlyPrefill | EarlyInputTokens | PrefillPerToken => &[],
    }
}

const HISTOGRAMS: [(&str, Measure); 16] = [
    ("vllm:request_prompt_tokens", Measure::InputTokens),
    ("vllm:request_generation_tokens", Measure::OutputTokens),
    ("vllm:iteration_tokens_total", Measure::StepTokens),
    ("vllm:request_max_num_generation_tokens", Measure::OutputTokens),
    ("vllm:request_params_n", Measure::Sequences),
    ("vllm:request_params_max_tokens", Measure::OutputTokens),
    ("vllm:time_to_first_token_seconds", Measure::Ttft),
    ("vllm:inter_token_latency_seconds", Measure::TokenGap),
    ("vllm:request_time_per_output_token_seconds", Measure::Tpot),
    ("vllm:e2e_request_latency_seconds", Measure::Duration),
    ("vllm:request_queue_time_seconds", Measure::Queue),
    ("vllm:request_inference_time_seconds", Measure::Inference),
    ("vllm:request_prefill_time_seconds", Measure::Prefill),
    ("vllm:request_decode_time_seconds", Measure::Decode),
    ("vllm:request_num_preemptions", Measure::Preemptions),
    ("vllm:request_prefill_kv_computed_tokens", Measure::ComputedTokens),
];

pub fn page(stats: &Stats, load: &Load) -> String {
    let mut page = Page::default();
    let engine = format!(r#"engine="0",model_name="{MODEL}""#);
    page.python_process(stats.started, load.now);
    for name in ["flops", "read_bytes", "write_bytes"] {
        page.counter(&format!("vllm:estimated_{name}_per_gpu"), &[(&engine, 0)], Some(stats.started));
    }
    gauges(&mut page, &engine, load);
    counters(&mut page, &engine, stats);
    for (name, measure) in HISTOGRAMS {
        page.histogram(name, &engine, &stats.of(measure), Some(stats.started));
    }
    page.gauge("vllm:cache_config_info", &[(&cache_config(load), 1.0)]);
    frontend(&mut page, stats);
    page.0
}

fn gauges(page: &mut Page, engine: &str, load: &Load) {
    let with = |key, value| format!(r#"{engine},{key}="{value}""#);
    let waiting = load.waiting as f64;
    page.gauge("vllm:num_requests_running", &[(engine, load.running as f64)]);
    page.gauge("vllm:num_requests_waiting", &[(engine, waiting)]);
    let [capacity, deferred] = ["capacity", "deferred"].map(|reason| with("reason", reason));
    page.gauge("vllm:num_requests_waiting_by_reason", &[(&capacity, waiting), (&deferred, 0.0)]);
    let [awake, offloaded, discarded] =
        ["awake", "weights_offloaded", "discard_all"].map(|state| with("sleep_state", state));
    page.gauge("vllm:engine_sleep_state", &[(&awake, 1.0), (&offloaded, 0.0), (&discarded, 0.0)]);
    page.gauge("vllm:kv_cache_usage_perc", &[(engine, load.kv_usage)]);
}

fn counters(page: &mut Page, engine: &str, stats: &Stats) {
    // `{}` in the labels stands for each series' own label value.
    let mut counter = |name: &str, labels: &str, series: &[(&str, u64)]| {
        let labels: Vec<String> = series.iter().map(|(value, _)| labels.replace("{}", value)).collect();
        let series: Vec<_> =
            labels.iter().zip(series).map(|(labels, (_, value))| (labels.as_str(), *value)).collect();
        page.counter(&format!("vllm:{name}"), &series, Some(stats.started));
    };
    let prompt = stats.prompt_tokens;
    let cached = stats.cached_tokens;
    for (name, value) in [
        ("prefix_cache_queries", prompt),
        ("prefix_cache_hits", cached),
        ("external_prefix_cache_queries", 0),
        ("external_prefix_cache_hits", 0),
        ("mm_cache_queries", 0),
        ("mm_cache_hits", 0),
        ("num_preemptions", 0),
        ("prompt_tokens", prompt),
    ] {
        counter(name, engine, &[("", value)]);
    }
    let by_source = format!(r#"{engine},source="{{}}""#);
    let sources =
        [("local_compute", prompt - cached), ("local_cache_hit", cached), ("external_kv_transfer", 0)];
    counter("prompt_tokens_by_source", &by_source, &sources);
    counter("prompt_tokens_cached", engine, &[("", cached)]);
    let tiers = [("device", cached), ("host", 0), ("p2p", 0), ("disk", 0), ("external_unspecified", 0)];
    counter("prompt_tokens_cached_by_source", &by_source, &tiers);
    counter("generation_tokens", engine, &[("", stats.generated_tokens)]);
    let ends = [("stop", 0), ("length", stats.finished()), ("abort", 0), ("error", 0), ("repetition", 0)];
    counter("request_success", &format!(r#"engine="0",finished_reason="{{}}",model_name="{MODEL}""#), &ends);
    let limits = [("max_num_queued_reqs", stats.rejected), ("max_num_queued_tokens", 0)];
    counter("admission_rejections", &format!(r#"model_name="{MODEL}",reason="{{}}""#), &limits);
}

/// The names of these labels tell one release from the next, so all of them are here.
fn cache_config(load: &Load) -> String {
    let tokens = (load.slots as u64).saturating_mul(KV_TOKENS_PER_SLOT);
    let settings = format!(
        "_block_size_resolved=True _extensible_kv_cache_resolved=True block_size=16 cache_dtype=auto \
         cache_hit_alignment_tokens=None effective_attention_block_size=16 enable_extensible_kv_cache=False \
         enable_mamba_shared_prefix_checkpoint=False enable_prefix_caching=True engine=0 \
         gpu_memory_utilization=0.9 hash_block_size=None is_attention_free=False kv_cache_dtype_skip_layers=[] \
         kv_cache_layout=None kv_cache_max_concurrency={:?} kv_cache_memory_bytes=None \
         kv_cache_size_tokens={tokens} kv_offloading_backend=native kv_offloading_size=None \
         kv_sharing_fast_prefill=False mamba_block_size=None mamba_cache_dtype=auto \
         mamba_page_size_padded=None mamba_ssm_cache_dtype=auto num_cpu_blocks=None num_gpu_blocks={} \
         num_gpu_blocks_override=None prefix_cache_retention_interval=0 prefix_caching_hash_algo=sha256 \
         prefix_match_unit=None replayssm_buffer_len=16 skip_page_size_padded=None sliding_window=None \
         swa_bounded_replay=True use_kda_recoverssm=False use_replayssm=False user_specified_block_size=False",
        tokens as f64 / 8192.0,
        tokens / 16,
    );
    settings.replace('=', "=\"").replace(' ', "\",") + "\""
}

/// The HTTP layer's families, most of which have no samples before the first request.
fn frontend(page: &mut Page, stats: &Stats) {
    let duration = stats.of(Measure::Duration);
    let count = duration.count;
    let first = duration.first;
    let handler = r#"handler="/v1/completions""#;
    let post = format!(r#"{handler},method="POST""#);
    let classes = [("2xx", &stats.successes), ("4xx", &stats.client_errors), ("5xx", &stats.server_errors)]
        .map(|(status, responses)| (format!(r#"{post},status="{status}""#), responses));
    let series =
        classes.each_ref().map(|(labels, responses)| (labels.as_str(), responses.count, responses.first));
    page.lazy_counter("http_requests", &series);
    page.summary("http_request_size_bytes", handler, count, stats.of(Measure::InputTokens).sum * 4.0, first);
    page.summary("http_response_size_bytes", handler, count, 0.0, first);
    let fine = stats.of(Measure::HttpFine);
    page.histogram("http_request_duration_highr_seconds", "", &fine, Some(stats.started));
    page.histogram("http_request_duration_seconds", &post, &stats.of(Measure::HttpCoarse), first);
    let labels = format!(r#"model_name="{MODEL}",request_type="completion""#);
    let render = stats.of(Measure::Render);
    page.histogram("vllm:request_render_duration_seconds", &labels, &render, render.first);
}
