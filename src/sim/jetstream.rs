//! The page of JetStream at commit acd4f5a.

use super::engine::Load;
use super::page::Page;
use super::stats::{DURATION_BOUNDS, Measure, Stats, TPOT_BOUNDS, TTFT_BOUNDS};
use super::workload::MODEL;
use crate::model::time::seconds;

pub fn bounds(measure: Measure) -> &'static [f64] {
    match measure {
        Measure::EarlyQueue => &[0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0],
        Measure::EarlyInputTokens => {
            &[16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0, 4096.0, 8192.0, 16384.0, 32768.0]
        }
        Measure::OutputTokens => &[
            1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5,
            5e5, 1e6, 2e6,
        ],
        Measure::EarlyPrefill => TTFT_BOUNDS,
        Measure::Tpot => TPOT_BOUNDS,
        Measure::PrefillPerToken => {
            &[1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1]
        }
        Measure::Decode => DURATION_BOUNDS,
        _ => &[],
    }
}

pub fn page(stats: &Stats, load: &Load) -> String {
    let mut page = Page::default();
    let server = format!(r#"id="jetstream-0",model_name="{MODEL}""#);
    let engine = format!(r#"id="jetstream-0",idx="0",model_name="{MODEL}""#);
    let histogram = |page: &mut Page, name: &str, measure| {
        let observed = stats.of(measure);
        page.histogram(name, &server, &observed, observed.first);
    };
    // An idle engine holds one slot while it waits for a request.
    let slots_used = if load.stalled { 1.0 } else { load.running.max(1) as f64 / load.slots as f64 };
    page.python_process(stats.started, load.now);
    page.gauge("jetstream_prefill_backlog_size", &[(&server, load.waiting as f64)]);
    page.gauge("jetstream_transfer_backlog_size", &[(&engine, 0.0)]);
    page.gauge("jetstream_generate_backlog_size", &[(&engine, 0.0)]);
    histogram(&mut page, "jetstream_queue_duration", Measure::EarlyQueue);
    page.gauge("jetstream_slots_used_percentage", &[(&engine, slots_used)]);
    page.gauge("jetstream_model_load_time", &[(&server, 12.5)]);
    page.gauge("jetstream_server_startup_latency", &[(&server, 20.25)]);
    histogram(&mut page, "jetstream_request_input_length", Measure::EarlyInputTokens);
    histogram(&mut page, "jetstream_request_output_length", Measure::OutputTokens);
    let first_end = stats.of(Measure::Duration).first;
    page.counter("jetstream_request_success_count", &[(&server, stats.finished())], first_end);
    // Its first-token clock starts with the prefill, and its request clock after it.
    histogram(&mut page, "jetstream_time_to_first_token", Measure::EarlyPrefill);
    histogram(&mut page, "jetstream_time_per_output_token", Measure::Tpot);
    histogram(&mut page, "jetstream_time_per_prefill_token", Measure::PrefillPerToken);
    histogram(&mut page, "jetstream_time_per_request", Measure::Decode);
    // Only clients that send their own start time fill this one.
    page.family("jetstream_wait_time_per_request", "histogram");
    page.gauge("num_requests_waiting", &[(&server, load.waiting as f64)]);
    page.gauge("kv_cache_utilization_perc", &[(&server, slots_used * 100.0)]);
    let lora = format!(
        r#"id="jetstream-0",max_lora="{}",model_name="{MODEL}",running_lora_adapters="""#,
        load.slots
    );
    let last_step = stats.last_step.map(|at| (lora.as_str(), seconds(at)));
    page.gauge("lora_request_info", last_step.as_slice());
    page.0
}
