//! What a server lacks and we compose, and stalls.

use super::latency::{
    PER_TOKEN, SECONDS, TOKENS, assert_near, assert_totals, explicit, family, quantile, run, trial, value,
    vllm,
};
use super::{Rig, START, point};
use crate::config::Layout;
use crate::engine::Repair;
use crate::model::names::{DURATION, STALL_TIME, TPOT, TTFT};
use crate::model::time::SECOND;
use crate::sim::trial::{Outcome, Trial};
use crate::sim::{Flavor, Server, Workload};

const DERIVED: &[(&str, &str)] = &[("infertap.source", "derived")];
const TRITON_DURATION: &str = "triton.request.duration";

/// `within` is for p50 and p90, then for p99.
#[track_caller]
fn assert_derived(outcome: &Outcome, metric: &str, within: [f64; 2]) {
    let snapshot = outcome.engine.snapshot(Layout::Exponential, 0);
    let count = point(&snapshot, metric, DERIVED).unwrap().value.totals().unwrap().count;
    assert_eq!(count, outcome.true_values(metric).len() as u64);
    let errors = outcome.errors(metric, Layout::Exponential).unwrap();
    assert!(
        errors[..2].iter().all(|error| *error < within[0]) && errors[2] < within[1],
        "{metric}: {errors:?}"
    );
}

#[test]
fn tpot_is_composed_for_each_request_that_decoded() {
    let mut mixed = trial(Flavor::Vllm, "light", 200.0);
    mixed.workload.tenants.extend(trial(Flavor::Vllm, "one token", 0.0).workload.tenants);
    assert_derived(
        &run(&Trial { without: &["request_time_per_output_token"], ..mixed.clone() }),
        TPOT,
        [0.02, 0.06],
    );
    // Gaps say how often a short request has bad luck, but not whether these few did.
    assert_derived(&run(&Trial { flavor: Flavor::Triton, ..mixed }), TPOT, [0.02, 0.2]);
}

#[test]
fn decode_time_waits_for_lengths_that_are_a_scrape_behind() {
    let page = |times: &[f64], lengths: &[f64]| {
        vllm("request_decode_time_seconds", SECONDS, times)
            + &vllm("request_generation_tokens", TOKENS, lengths)
    };
    let mut rig = Rig::new("{}").counting_from_zero();
    rig.feed(page(&[0.0, 2.0], &[1.0])).feed(page(&[0.0, 2.0], &[1.0, 41.0]));
    let totals = rig.totals(TPOT, DERIVED).unwrap();
    assert_eq!(totals.count, 1);
    assert_near(totals.sum().unwrap(), 0.05, 1e-9);
}

#[test]
fn sglang_gets_a_tpot_from_its_gaps() {
    let page = |gaps: &[f64], durations: &[f64]| {
        family("sglang:inter_token_latency_seconds", r#"model_name="m""#, PER_TOKEN, gaps)
            + &family("sglang:e2e_request_latency_seconds", r#"model_name="m""#, SECONDS, durations)
    };
    let mut rig = Rig::new("{}").counting_from_zero();
    rig.feed(page(&[0.04; 25], &[])).feed(page(&[0.04; 50], &[2.1]));
    assert_eq!(rig.totals(TPOT, DERIVED).unwrap().count, 1);
    assert_near(quantile(&rig, TPOT, 0.5), 0.04, 0.02);
}

#[test]
fn jetstream_latencies_include_the_queue() {
    for (workload, seconds) in [("overload", 60.0), ("steady", 100.0)] {
        let outcome = run(&trial(Flavor::Jetstream, workload, seconds));
        for metric in [TTFT, DURATION] {
            assert_derived(&outcome, metric, [0.05; 2]);
            assert_totals(&outcome, metric);
        }
    }
}

#[test]
fn a_first_token_waits_for_a_queue_time_that_is_reported_later() {
    let page = |queued: &[f64], prefills: &[f64]| {
        let queue = family("jetstream_queue_duration", r#"id="a""#, SECONDS, queued);
        family("jetstream_time_to_first_token", r#"id="a""#, SECONDS, prefills)
            + if queued.is_empty() { "" } else { &queue }
    };
    let mut rig = Rig::new("{}").counting_from_zero();
    rig.feed(page(&[], &[0.25])).feed(page(&[1.0], &[0.25]));
    for _ in 0..6 {
        rig.feed(page(&[1.0], &[0.25, 0.5]));
    }
    assert_eq!(rig.totals(TTFT, DERIVED).unwrap().sum(), Some(1.25));
    rig.feed(page(&[1.0, 7.0], &[0.25, 0.5]));
    assert_eq!(rig.totals(TTFT, DERIVED).map(|totals| (totals.count, totals.sum())), Some((2, Some(8.75))));
}

#[test]
fn infinite_tpots_are_left_out_and_the_sum_estimated_from_then_on() {
    let values = [0.03, 0.04, f64::INFINITY, 0.035, 0.03, f64::INFINITY, 0.04];
    let mut rig = Rig::new("{}").counting_from_zero();
    for seen in [2, 3, 5, 7] {
        rig.feed(family("jetstream_time_per_output_token", r#"id="a""#, PER_TOKEN, &values[..seen]));
    }
    let histogram = explicit(value(&rig, TPOT, Layout::Server));
    assert_eq!((histogram.totals.count, &histogram.counts[..]), (5, &[0, 0, 5, 0, 0][..]));
    assert_near(histogram.totals.sum().unwrap(), 0.175, 0.1);
    assert_eq!(rig.repairs(Repair::InfiniteTpot), 2);
}

pub fn triton(models: &[&str], requests: u64, microseconds: u64) -> String {
    let counter = |name: &str, value: u64| {
        let line = |model| format!("nv_inference_{name}{{model=\"{model}\",version=\"1\"}} {value}\n");
        format!("# TYPE nv_inference_{name} counter\n{}", models.iter().map(line).collect::<String>())
    };
    counter("request_success", requests) + &counter("request_duration_us", microseconds)
}

#[test]
fn triton_counters_give_a_duration_only_where_the_user_vouches_for_it() {
    let mut rig = Rig::new("metrics: {synchronous_models: [class*]}");
    for (requests, microseconds) in [(10, 5_000), (11, 55_000), (15, 255_000), (15, 255_000)] {
        rig.feed(triton(&["classifier", "llm"], requests, microseconds));
    }
    let totals = |metric, model| rig.totals(metric, &[("gen_ai.request.model", model)]);
    for totals in [
        totals(TRITON_DURATION, "llm"),
        totals(TRITON_DURATION, "classifier"),
        totals(DURATION, "classifier"),
    ] {
        assert_eq!(totals.unwrap().count, 5);
        assert_near(totals.unwrap().sum().unwrap(), 0.25, 1e-9);
    }
    assert_near(quantile(&rig, DURATION, 0.5), 0.05, 0.1);
    assert!(rig.totals(DURATION, DERIVED).is_some());
    assert_eq!([totals(DURATION, "llm"), totals(TTFT, "llm"), totals(TPOT, "llm")], [None; 3]);
}

#[test]
fn triton_summaries_shape_the_durations() {
    let name = "nv_inference_request_summary_us";
    let line = |(q, value)| format!("{name}{{model=\"m\",version=\"1\",quantile=\"{q}\"}} {value}\n");
    let quantiles: String = [(0.5, 40_000), (0.9, 80_000), (0.99, 100_000)].map(line).concat();
    let mut rig = Rig::new("{}");
    for scrape in 0..20 {
        rig.feed(format!(
            "{}# TYPE {name} summary\n{quantiles}",
            triton(&["m"], scrape * 100, scrape * 4_550_000)
        ));
    }
    assert_near(quantile(&rig, TRITON_DURATION, 0.5), 0.04, 0.05);
    assert_near(quantile(&rig, TRITON_DURATION, 0.9), 0.08, 0.05);
}

fn stall_times(pages: impl IntoIterator<Item = String>) -> Vec<f64> {
    let mut rig = Rig::new("{}");
    pages.into_iter().map(|page| rig.feed(page).number(STALL_TIME, &[]).unwrap()).collect()
}

fn load(names: [&str; 3], values: [f64; 3]) -> String {
    let kinds = names.iter().zip(["gauge", "counter", "gauge"]).zip(values);
    kinds
        .map(|((name, kind), value)| format!("# TYPE {name} {kind}\n{name}{{model_name=\"m\"}} {value}\n"))
        .collect()
}

#[test]
fn stall_time_counts_while_work_is_pending_and_nothing_moves() {
    let page = |values| {
        load(
            ["vllm:num_requests_running", "vllm:generation_tokens_total", "vllm:kv_cache_usage_perc"],
            values,
        )
    };
    let (idle, hung, freed) = ([0.0, 5.0, 0.0], [2.0, 5.0, 0.1], [2.0, 6.0, 0.1]);
    assert_eq!(stall_times([idle, idle, hung, hung, hung, freed].map(page)), [0.0, 0.0, 0.0, 1.0, 2.0, 0.0]);
    let long_prefill = (1..=20).map(|step| page([1.0, 5.0, f64::from(step) / 100.0]));
    assert_eq!(stall_times(long_prefill), [0.0; 20]);
}

#[test]
fn a_running_gauge_that_goes_stale_for_half_a_minute_is_no_stall() {
    let page = load(
        ["sglang:num_running_reqs", "sglang:generation_tokens_total", "sglang:token_usage"],
        [2.0, 5.0, 0.1],
    );
    let times = stall_times(vec![page; 41]);
    assert_eq!((&times[..31], times[40]), (&[0.0; 31][..], 40.0));
}

#[test]
fn a_hung_simulated_engine_shows_as_stalled_until_it_is_freed() {
    for flavor in [Flavor::Vllm, Flavor::Jetstream] {
        let mut server = Server::new(flavor, Workload::default(), 1, START);
        let times = stall_times(
            (1..=20)
                .map(|second| {
                    server.set_stalled((6..=15).contains(&second));
                    server.advance_to(START + second * SECOND);
                    server.page()
                })
                .skip(2),
        );
        assert!(times[2] == 0.0 && times[12] >= 9.0 && times[17] == 0.0, "{flavor:?}: {times:?}");
    }
}
