//! Each server's page, by release, after the same traffic: four requests of 10 tokens in and 5 out, each
//! queued for 0.05 s, prefilled in 0.15 s and decoded at 0.1 s a token. Two more run and three wait.

use super::version;

const SECONDS: &[f64] = &[0.025, 0.075, 0.125, 0.25, 0.5, 1.0];
const TOKENS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0];

#[derive(Clone, Copy)]
pub enum Contents {
    Counter(f64),
    Gauge(f64),
    /// So many observations of one value, and the bounds.
    Histogram(u32, f64, &'static [f64]),
}

use Contents::{Counter, Gauge, Histogram};

const fn seconds(each: f64) -> Contents {
    Histogram(4, each, SECONDS)
}

const fn tokens(each: f64) -> Contents {
    Histogram(4, each, TOKENS)
}

const GAPS: Contents = Histogram(16, 0.1, SECONDS);

pub fn family(name: &str, labels: &str, contents: Contents) -> String {
    match contents {
        Counter(value) => format!("# TYPE {name} counter\n{name}{{{labels}}} {value}\n"),
        Gauge(value) => format!("# TYPE {name} gauge\n{name}{{{labels}}} {value}\n"),
        Histogram(count, each, bounds) => {
            let comma = if labels.is_empty() { "" } else { "," };
            let mut text = format!("# TYPE {name} histogram\n");
            for bound in bounds.iter().chain([&f64::INFINITY]) {
                let (le, below) =
                    (bound.to_string().replace("inf", "+Inf"), count * u32::from(each <= *bound));
                text += &format!("{name}_bucket{{{labels}{comma}le=\"{le}\"}} {below}\n");
            }
            let sum = each * f64::from(count);
            text + &format!("{name}_count{{{labels}}} {count}\n{name}_sum{{{labels}}} {sum}\n")
        }
    }
}

/// `range` is `FIRST..GONE`, either end open, or `-` for never.
fn within(release: &str, range: &str) -> bool {
    range.split_once("..").is_some_and(|(first, gone)| {
        (first.is_empty() || version(first) <= version(release))
            && (gone.is_empty() || version(release) < version(gone))
    })
}

/// The default families, with the releases that show them on V0 and on V1.
const VLLM: &[(&str, &str, &str, Contents)] = &[
    ("num_requests_running", "..", "..", Gauge(2.0)),
    ("num_requests_waiting", "..", "..", Gauge(3.0)),
    ("num_requests_swapped", "..0.8.3", "-", Gauge(0.0)),
    ("gpu_cache_usage_perc", "..", "..0.11", Gauge(0.25)),
    ("kv_cache_usage_perc", "-", "0.9.2..", Gauge(0.25)),
    ("cpu_cache_usage_perc", "..0.8.3", "-", Gauge(0.0)),
    ("gpu_prefix_cache_hit_rate", "0.5.5..0.8.3", "-", Gauge(-1.0)),
    ("cpu_prefix_cache_hit_rate", "0.5.5..0.8.3", "-", Gauge(-1.0)),
    ("gpu_prefix_cache_queries_total", "-", "0.7.3..0.9", Counter(2.0)),
    ("gpu_prefix_cache_hits_total", "-", "0.7.3..0.9", Counter(1.0)),
    ("gpu_prefix_cache_queries_total", "-", "0.9..0.11", Counter(32.0)),
    ("gpu_prefix_cache_hits_total", "-", "0.9..0.11", Counter(16.0)),
    ("prefix_cache_queries_total", "-", "0.9.2..", Counter(32.0)),
    ("prefix_cache_hits_total", "-", "0.9.2..", Counter(16.0)),
    ("prompt_tokens_total", "..", "..", Counter(40.0)),
    ("generation_tokens_total", "..", "..", Counter(20.0)),
    ("request_success_total", "0.4.2..", "0.7.2..", Counter(4.0)),
    ("num_preemptions_total", "0.4.3..", "0.8..", Counter(1.0)),
    ("avg_prompt_throughput_toks_per_s", "..0.7", "-", Gauge(8.0)),
    ("avg_generation_throughput_toks_per_s", "..0.7", "-", Gauge(4.0)),
    ("time_to_first_token_seconds", "..", "..", seconds(0.2)),
    ("time_per_output_token_seconds", "..", "..0.12", GAPS),
    ("inter_token_latency_seconds", "0.10.2..", "0.10.2..", GAPS),
    ("request_time_per_output_token_seconds", "-", "0.11..", seconds(0.1)),
    ("e2e_request_latency_seconds", "..", "0.7.3..", seconds(0.6)),
    ("request_queue_time_seconds", "0.6.4..", "0.7.3..", seconds(0.05)),
    ("time_in_queue_requests", "0.6.4..0.8.3", "-", seconds(0.05)),
    ("request_prefill_time_seconds", "0.6.4..", "0.7.3..", seconds(0.15)),
    ("request_decode_time_seconds", "0.6.4..", "0.7.3..", seconds(0.4)),
    ("request_inference_time_seconds", "0.6.4..", "0.7.3..", seconds(0.55)),
    ("request_prompt_tokens", "0.4.2..", "..", tokens(10.0)),
    ("request_generation_tokens", "0.4.2..", "..", tokens(5.0)),
    ("request_params_n", "0.4.2..", "0.8..", tokens(1.0)),
    ("request_params_best_of", "0.4.2..0.6.3", "-", tokens(1.0)),
    ("request_params_max_tokens", "0.6.4..", "0.8..", tokens(5.0)),
    ("request_max_num_generation_tokens", "0.6.4..", "0.8..", tokens(5.0)),
    ("iteration_tokens_total", "0.6.4..", "0.7.3..", tokens(15.0)),
    ("engine_sleep_state", "-", "0.11.1..", Gauge(1.0)),
    ("external_prefix_cache_queries_total", "-", "0.11.1..", Counter(0.0)),
    ("external_prefix_cache_hits_total", "-", "0.11.1..", Counter(0.0)),
    ("mm_cache_queries_total", "-", "0.11.1..", Counter(0.0)),
    ("mm_cache_hits_total", "-", "0.11.1..", Counter(0.0)),
    ("request_prefill_kv_computed_tokens", "-", "0.13..", tokens(6.0)),
    ("prompt_tokens_by_source_total", "-", "0.16..", Counter(40.0)),
    ("prompt_tokens_cached_total", "-", "0.16..", Counter(16.0)),
    ("prompt_tokens_recomputed_total", "-", "0.16..0.20", Counter(0.0)),
    ("estimated_flops_per_gpu_total", "-", "0.17..", Counter(0.0)),
    ("estimated_read_bytes_per_gpu_total", "-", "0.17..", Counter(0.0)),
    ("estimated_write_bytes_per_gpu_total", "-", "0.17..", Counter(0.0)),
    ("num_requests_waiting_by_reason", "-", "0.20..", Gauge(3.0)),
    ("request_num_preemptions", "-", "0.30..", tokens(0.0)),
    ("prompt_tokens_cached_by_source_total", "-", "0.32..", Counter(16.0)),
    ("admission_rejections_total", "-", "0.32..", Counter(0.0)),
];

/// `engine` is `V0` or `V1`.
pub fn vllm(engine: &str, release: &str) -> String {
    let on = |v0, v1| within(release, if engine == "V0" { v0 } else { v1 });
    let index = |since| if on("-", since) { r#",engine="0""# } else { "" };
    let mut page = String::new();
    for (name, _, _, contents) in VLLM.iter().filter(|row| on(row.1, row.2)) {
        let reason = if *name == "request_success_total" { r#",finished_reason="stop""# } else { "" };
        page += &family(
            &format!("vllm:{name}"),
            &format!(r#"model_name="m"{}{reason}"#, index("0.8.3..")),
            *contents,
        );
    }
    if on("..", "0.8..") {
        let labels = format!(r#"block_size="16",cache_dtype="auto",num_gpu_blocks="100"{}"#, index("0.9.."));
        page += &family("vllm:cache_config_info", &labels, Gauge(1.0));
    }
    page
}

fn of_release(rows: &[(&str, &str, Contents)], release: &str, prefix: &str, labels: &str) -> String {
    let rows = rows.iter().filter(|row| within(release, row.1));
    rows.map(|(name, _, contents)| family(&format!("{prefix}{name}"), labels, *contents)).collect()
}

const TRITON_MODEL: &str = r#"model="m",version="1""#;

pub fn triton(release: &str) -> String {
    let rows = [
        ("inference_request_success", "..", Counter(4.0)),
        ("inference_count", "..", Counter(8.0)),
        ("inference_exec_count", "..", Counter(2.0)),
        ("inference_request_duration_us", "..", Counter(2_400_000.0)),
        ("inference_queue_duration_us", "..", Counter(200_000.0)),
        ("inference_compute_duration_us", "..2.0", Counter(2_200_000.0)),
        ("inference_compute_input_duration_us", "2.0..", Counter(100_000.0)),
        ("inference_compute_infer_duration_us", "2.0..", Counter(2_000_000.0)),
        ("inference_compute_output_duration_us", "2.0..", Counter(100_000.0)),
        ("inference_pending_request_count", "2.38..", Gauge(3.0)),
        ("model_load_duration_secs", "2.52..", Gauge(7.0)),
    ];
    let host = [
        ("cpu_utilization", "2.26..", Gauge(0.5)),
        ("cpu_memory_total_bytes", "2.26..", Gauge(8e9)),
        ("cpu_memory_used_bytes", "2.26..", Gauge(1e9)),
        ("pinned_memory_pool_total_bytes", "2.42..", Gauge(1e8)),
        ("pinned_memory_pool_used_bytes", "2.42..", Gauge(0.0)),
    ];
    let reason = if within(release, "2.48..") { r#",reason="OTHER""# } else { "" };
    of_release(&rows, release, "nv_", TRITON_MODEL)
        + &family("nv_inference_request_failure", &format!("{TRITON_MODEL}{reason}"), Counter(1.0))
        + &of_release(&host, release, "nv_", "")
}

pub fn triton_with_vllm(release: &str) -> String {
    let rows = [
        ("prompt_tokens_total", "2.49..", Counter(40.0)),
        ("generation_tokens_total", "2.49..", Counter(20.0)),
        ("time_to_first_token_seconds", "2.49..", seconds(0.2)),
        ("time_per_output_token_seconds", "2.49..", GAPS),
        ("e2e_request_latency_seconds", "2.50..", seconds(0.6)),
        ("request_prompt_tokens", "2.50..", tokens(10.0)),
        ("request_generation_tokens", "2.50..", tokens(5.0)),
        ("request_params_n", "2.50..", tokens(1.0)),
        ("request_params_best_of", "2.50..2.54", tokens(1.0)),
    ];
    triton(release) + &of_release(&rows, release, "vllm:", TRITON_MODEL)
}

pub fn triton_with_tensorrt(release: &str) -> String {
    let states = [
        ("request_metrics", r#"request_type="active""#, "2.41..", 2.0),
        ("request_metrics", r#"request_type="max""#, "2.41..", 64.0),
        ("request_metrics", r#"request_type="waiting""#, "2.56..", 3.0),
        ("kv_cache_block_metrics", r#"kv_cache_block_type="tokens_per""#, "2.41..", 16.0),
        ("kv_cache_block_metrics", r#"kv_cache_block_type="used""#, "2.41..", 25.0),
        ("kv_cache_block_metrics", r#"kv_cache_block_type="fraction""#, "2.56..", 0.25),
        ("runtime_memory_metrics", r#"memory_type="gpu""#, "2.41..", 1e9),
        ("general_metrics", r#"general_type="iteration_counter""#, "2.41..", 9.0),
    ];
    let mut page = triton(release);
    for (name, state, _, value) in states.iter().filter(|row| within(release, row.2)) {
        page += &family(&format!("nv_trt_llm_{name}"), &format!("{TRITON_MODEL},{state}"), Gauge(*value));
    }
    let rows = [
        ("llm_input_token_len", "2.53..", tokens(10.0)),
        ("llm_output_token_len", "2.53..", tokens(5.0)),
        ("trt_llm_disaggregated_serving_metrics", "2.52..", Counter(0.0)),
        ("inference_first_response_histogram_ms", "2.52..", Histogram(4, 200.0, &[100.0, 500.0, 2000.0])),
    ];
    page + &of_release(&rows, release, "nv_", TRITON_MODEL)
}

/// By the date of the build.
pub fn jetstream(date: &str) -> String {
    let rows = [
        ("jetstream_prefill_backlog_size", "..", Gauge(3.0)),
        ("jetstream_slots_available_percentage", "..2024-06-12", Gauge(0.75)),
        ("jetstream_slots_used_percentage", "2024-06-12..", Gauge(0.25)),
        ("jetstream_transfer_backlog_size", "2024-06-24..", Gauge(0.0)),
        ("jetstream_generate_backlog_size", "2024-06-24..", Gauge(0.0)),
        ("jetstream_server_startup_latency", "2024-07-22..", Gauge(9.0)),
        ("jetstream_request_success_count_total", "2024-08-05..", Counter(4.0)),
        ("jetstream_request_input_length", "2024-08-05..", tokens(10.0)),
        ("jetstream_request_output_length", "2024-08-05..", tokens(5.0)),
        ("jetstream_queue_duration", "2024-08-07..", seconds(0.05)),
        ("jetstream_time_to_first_token", "2024-08-07..", seconds(0.15)),
        ("jetstream_time_per_request", "2024-08-07..", seconds(0.4)),
        ("jetstream_time_per_output_token", "2024-08-07..", seconds(0.1)),
        ("jetstream_time_per_prefill_token", "2024-08-07..", seconds(0.015)),
        ("jetstream_wait_time_per_request", "2024-08-07..", seconds(0.05)),
        ("jetstream_model_load_time", "2025-01-08..", Gauge(7.0)),
        ("num_requests_waiting", "2025-04-14..", Gauge(3.0)),
        ("kv_cache_utilization_perc", "2025-04-14..", Gauge(25.0)),
        ("lora_request_info", "2025-04-14..", Gauge(1.7e9)),
    ];
    of_release(&rows, date, "", r#"id="host""#)
}

pub fn sglang(release: &str) -> String {
    let rows = [
        ("num_requests_running", "..0.4", Gauge(2.0)),
        ("num_requests_waiting", "..0.4", Gauge(3.0)),
        ("max_running_requests", "..0.4", Gauge(64.0)),
        ("request_prompt_tokens", "..0.4", tokens(10.0)),
        ("request_generation_tokens", "..0.4", tokens(5.0)),
        ("waiting_request_latency_seconds", "..0.4", seconds(0.05)),
        ("num_running_reqs", "0.4..", Gauge(2.0)),
        ("num_queue_reqs", "0.4..", Gauge(3.0)),
        ("token_usage", "..", Gauge(0.25)),
        ("prompt_tokens_total", "..", Counter(40.0)),
        ("generation_tokens_total", "..", Counter(20.0)),
        ("num_requests_total", "0.4.10..", Counter(4.0)),
        ("time_to_first_token_seconds", "..", seconds(0.2)),
        ("e2e_request_latency_seconds", "..", seconds(0.6)),
        ("time_per_output_token_seconds", "..0.4.10", GAPS),
        ("inter_token_latency_seconds", "0.4.10..", GAPS),
        ("queue_time_seconds", "0.5.4..", seconds(0.05)),
        ("request_time_per_output_token_seconds", "0.5.23..", seconds(0.1)),
    ];
    of_release(
        &rows,
        release,
        "sglang:",
        if within(release, "..0.4") { r#"name="m""# } else { r#"model_name="m""# },
    )
}

/// The page without the lines that hold this text.
pub fn without(page: &str, text: &str) -> String {
    page.split_inclusive('\n').filter(|line| !line.contains(text)).collect()
}
