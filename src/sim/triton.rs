//! The page of Triton 2.51 serving one model through its vLLM backend.

use super::engine::Load;
use super::page::Page;
use super::stats::{
    DURATION_BOUNDS, Measure, SEQUENCES_BOUNDS, Stats, TOKEN_BOUNDS, TPOT_BOUNDS, TTFT_BOUNDS,
};
use super::workload::MODEL;

pub fn bounds(measure: Measure) -> &'static [f64] {
    match measure {
        Measure::Ttft => TTFT_BOUNDS,
        Measure::TokenGap => TPOT_BOUNDS,
        Measure::Duration => DURATION_BOUNDS,
        Measure::InputTokens | Measure::OutputTokens => TOKEN_BOUNDS,
        Measure::Sequences => SEQUENCES_BOUNDS,
        _ => &[],
    }
}

/// The core's clock stops when the backend hands a request to vLLM, so each request adds this
/// much to each counter however long it runs.
const PER_REQUEST: [(&str, u64); 7] = [
    ("count", 1),
    ("exec_count", 1),
    ("request_duration_us", 1200),
    ("queue_duration_us", 150),
    ("compute_input_duration_us", 60),
    ("compute_infer_duration_us", 880),
    ("compute_output_duration_us", 80),
];

const HISTOGRAMS: [(&str, Measure); 6] = [
    ("vllm:time_to_first_token_seconds", Measure::Ttft),
    ("vllm:time_per_output_token_seconds", Measure::TokenGap),
    ("vllm:e2e_request_latency_seconds", Measure::Duration),
    ("vllm:request_prompt_tokens", Measure::InputTokens),
    ("vllm:request_generation_tokens", Measure::OutputTokens),
    ("vllm:request_params_n", Measure::Sequences),
];

pub fn page(stats: &Stats, load: &Load) -> String {
    let mut page = Page::default();
    let labels = format!(r#"model="{MODEL}",version="1""#);
    let model = format!("{{{labels}}}");
    let single = |page: &mut Page, name: &str, kind: &str, labels: &str, value: f64| {
        page.family(name, kind);
        page.line(format_args!("{name}{labels} {value}"));
    };
    single(&mut page, "nv_inference_request_success", "counter", &model, stats.accepted as f64);
    page.family("nv_inference_request_failure", "counter");
    let backend_errors = stats.server_errors.count - stats.rejected;
    for (reason, count) in
        [("BACKEND", backend_errors), ("OTHER", 0), ("CANCELED", 0), ("REJECTED", stats.rejected)]
    {
        page.line(format_args!(
            r#"nv_inference_request_failure{{model="{MODEL}",reason="{reason}",version="1"}} {count}"#
        ));
    }
    for (name, each) in PER_REQUEST {
        single(&mut page, &format!("nv_inference_{name}"), "counter", &model, (stats.accepted * each) as f64);
    }
    single(&mut page, "vllm:prompt_tokens_total", "counter", &model, stats.prompt_tokens as f64);
    single(&mut page, "vllm:generation_tokens_total", "counter", &model, stats.generated_tokens as f64);
    // The engine's own queue is hidden from the core.
    single(&mut page, "nv_inference_pending_request_count", "gauge", &model, 0.0);
    for (name, value) in [
        ("nv_pinned_memory_pool_total_bytes", 268_435_456.0),
        ("nv_pinned_memory_pool_used_bytes", 0.0),
        ("nv_cpu_utilization", 0.5 * load.running as f64 / load.slots as f64),
        ("nv_cpu_memory_total_bytes", 34_359_738_368.0),
        ("nv_cpu_memory_used_bytes", 6_442_450_944.0),
    ] {
        single(&mut page, name, "gauge", "", value);
    }
    for (name, measure) in HISTOGRAMS {
        let observed = stats.of(measure);
        page.family(name, "histogram");
        page.line(format_args!("{name}_count{model} {}", observed.count));
        page.line(format_args!("{name}_sum{model} {}", observed.sum));
        let mut below = 0;
        for (bound, count) in observed.bounds.iter().zip(&observed.counts) {
            below += count;
            page.line(format_args!(r#"{name}_bucket{{{labels},le="{bound}"}} {below}"#));
        }
        page.line(format_args!(r#"{name}_bucket{{{labels},le="+Inf"}} {}"#, observed.count));
    }
    page.0
}
