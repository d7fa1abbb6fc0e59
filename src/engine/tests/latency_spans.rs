//! Requests placed by their spans.

use super::latency::{SECONDS, assert_near, assert_totals, durations, quantile, run, trial};
use super::latency_derived::triton;
use super::{Rig, point};
use crate::config::Layout;
use crate::engine::latency::Placed;
use crate::model::RequestRecord;
use crate::model::drops::DropReason;
use crate::model::names::{DURATION, MODEL, OPERATION, REQUEST_LATENCIES, TPOT, TTFT};
use crate::model::time::SECOND;
use crate::sim::trial::Trial;
use crate::sim::{Flavor, trace_request};
use crate::spans::port::assembler;

const LISTENING: &str = "spans: {listen: '127.0.0.1:4317', hold: 5s}";

/// A request that ended just before the latest scrape.
fn just_finished(rig: &Rig, id: u8, duration: f64) -> RequestRecord {
    let start = rig.now - ((duration + 0.1) * 1e9) as u64;
    RequestRecord {
        server: "vllm".into(),
        trace_id: [id; 16],
        span_id: [id; 8],
        start,
        duration,
        ..Default::default()
    }
}

/// Has counted `values` in its latest scrape.
fn having_counted(yaml: &str, values: &[f64]) -> Rig {
    let mut rig = Rig::new(yaml);
    rig.feed(durations(SECONDS, &[])).feed(durations(SECONDS, values));
    rig
}

fn idle(rig: &mut Rig, values: &[f64], seconds: u32) {
    for _ in 0..seconds {
        rig.feed(durations(SECONDS, values));
    }
}

#[test]
fn spans_place_every_request_once() {
    for (workload, without) in
        [("cache hits", &[][..]), ("flood", &[]), ("fixed lengths", &["request_time_per_output_token"])]
    {
        let seconds = if workload == "flood" { 5.0 } else { 40.0 };
        let outcome =
            run(&Trial { span_sampling: Some(1), without, ..trial(Flavor::Vllm, workload, seconds) });
        for metric in REQUEST_LATENCIES {
            assert_totals(&outcome, metric);
        }
        let error = outcome.mean_error(&REQUEST_LATENCIES, Layout::Exponential).unwrap();
        assert!(error < 0.01, "{workload}: {error}");
        let Placed { exactly, by_estimate } = outcome.engine.placed();
        assert!(by_estimate * 100 <= exactly, "{workload}: {exactly} and {by_estimate}");
    }
}

#[test]
fn sampled_or_absent_spans_lose_no_request() {
    for one_in in [4, u64::MAX] {
        let outcome =
            run(&Trial { span_sampling: Some(one_in), ..trial(Flavor::Vllm, "fixed lengths", 30.0) });
        for metric in REQUEST_LATENCIES {
            assert_totals(&outcome, metric);
        }
        let sampled =
            outcome.truth.iter().filter(|request| u64::from_be_bytes(request.span_id) % one_in == 0).count()
                as u64;
        let all = outcome.truth.len() as u64;
        assert_eq!(
            outcome.engine.placed(),
            Placed { exactly: 3 * sampled, by_estimate: 3 * (all - sampled) }
        );
    }
}

#[test]
fn a_span_gives_an_exemplar_and_leaves_the_rest_of_the_sum_to_the_others() {
    let values = [5.5, 9.5];
    let mut rig = having_counted(LISTENING, &values);
    rig.engine.add_request(&just_finished(&rig, 7, 9.5), rig.now);
    idle(&mut rig, &values, 4);
    assert_eq!(rig.totals(DURATION, &[]).unwrap().count, 0);
    idle(&mut rig, &values, 1);
    assert_near(quantile(&rig, DURATION, 0.25), 5.5, 0.02);
    assert_near(quantile(&rig, DURATION, 0.75), 9.5, 0.02);
    let exemplars = |rig: &Rig| point(&rig.snapshot(), DURATION, &[]).unwrap().exemplars.clone();
    assert_eq!(
        exemplars(&rig).iter().map(|exemplar| (exemplar.value, exemplar.trace_id)).collect::<Vec<_>>(),
        [(9.5, [7; 16])]
    );
    rig.engine.after_export(rig.now);
    assert_eq!(exemplars(&rig), []);
}

#[test]
fn a_span_may_come_before_its_scrape_or_by_another_clock() {
    for skew in [0, 86_400 * SECOND] {
        let mut rig = having_counted(LISTENING, &[]);
        let request = just_finished(&rig, 1, 0.7);
        rig.engine
            .add_request(&RequestRecord { start: request.start + SECOND / 2 - skew, ..request }, rig.now);
        idle(&mut rig, &[0.7], 1);
        assert_eq!(rig.engine.placed(), Placed { exactly: 1, by_estimate: 0 });
    }
}

#[test]
fn a_late_span_is_not_counted_again_but_still_leads_to_its_trace() {
    let mut rig = having_counted(LISTENING, &[0.7]);
    let request = just_finished(&rig, 1, 0.7);
    idle(&mut rig, &[0.7], 8);
    rig.engine.add_request(&request, rig.now);
    idle(&mut rig, &[0.7, 0.9], 8);
    assert_eq!(rig.engine.placed(), Placed { exactly: 0, by_estimate: 2 });
    assert_eq!(rig.drops(DropReason::UnmatchedSpan), 1);
    assert_eq!(point(&rig.snapshot(), DURATION, &[]).unwrap().exemplars[0].trace_id, [1; 16]);
}

#[test]
fn a_resent_span_takes_no_second_place() {
    let mut rig = having_counted(LISTENING, &[0.6, 0.9]);
    let mut assembler = assembler(&rig.setup.catalog, &rig.setup.settings.limits);
    let message = trace_request(&[just_finished(&rig, 1, 0.6)]);
    for request in [assembler.push(&message, rig.now), assembler.push(&message, rig.now)].concat() {
        assert!(rig.engine.serves(&request));
        rig.engine.add_request(&request, rig.now);
    }
    rig.engine.release_all();
    assert_eq!(rig.engine.placed(), Placed { exactly: 1, by_estimate: 1 });
}

#[test]
fn a_histogram_that_appears_a_scrape_late_does_not_count_a_request_twice() {
    let mut rig = Rig::new(LISTENING);
    let running = "# TYPE vllm:num_requests_running gauge\nvllm:num_requests_running{model_name=\"m\"} 0\n";
    rig.feed(running).feed(running);
    rig.engine.add_request(&just_finished(&rig, 1, 0.7), rig.now);
    rig.feed(running).feed(durations(SECONDS, &[0.7]) + running).engine.release_all();
    assert_eq!(rig.totals(DURATION, &[]).unwrap().count, 1);
}

#[test]
fn spans_beyond_the_cap_are_counted_and_their_requests_estimated() {
    let mut rig = having_counted(&format!("{LISTENING}\nlimits: {{max_held_spans: 10}}"), &[0.7; 100]);
    for id in 1..=100 {
        rig.engine.add_request(&just_finished(&rig, id, 0.7), rig.now);
    }
    rig.engine.release_all();
    let (Placed { exactly, by_estimate }, dropped) =
        (rig.engine.placed(), rig.drops(DropReason::TooManySpans));
    assert!(exactly >= 10 && dropped > 0);
    assert_eq!([exactly + dropped, by_estimate], [100, dropped]);
}

#[test]
fn on_plain_triton_spans_are_the_only_source() {
    let mut rig = Rig::new(LISTENING);
    rig.feed(triton(&["llm", "other"], 0, 0));
    let (server, model) = ("triton".into(), Some("llm".into()));
    let request =
        RequestRecord { server, model, ttft: Some(0.25), tpot: Some(0.05), ..just_finished(&rig, 1, 2.0) };
    rig.engine.add_request(&request, rig.now);
    for _ in 0..3 {
        rig.feed(triton(&["llm", "other"], 1, 900));
    }
    let sum = |metric| rig.totals(metric, &[("gen_ai.request.model", "llm")]).unwrap().sum().unwrap();
    assert_eq!([TTFT, TPOT, DURATION].map(sum), [0.25, 0.05, 2.0]);
    assert_eq!(rig.totals(TTFT, &[("gen_ai.request.model", "other")]), None);
}

#[test]
fn a_model_that_never_streams_gets_no_first_token_from_its_spans() {
    let mut rig = Rig::new(LISTENING);
    let page = triton(&["llm", "classifier"], 0, 0);
    rig.feed(&page);
    for (id, model, responses) in [(1, "classifier", 1), (2, "llm", 9), (3, "llm", 1)] {
        let request = RequestRecord {
            server: "triton".into(),
            model: Some(model.into()),
            ttft: Some(0.25),
            output_tokens: Some(responses),
            ..just_finished(&rig, id, 0.25)
        };
        rig.engine.add_request(&request, rig.now);
    }
    rig.engine.release_all();
    let count = |metric, model| rig.totals(metric, &[(MODEL, model)]).map(|totals| totals.count);
    assert_eq!([count(TTFT, "classifier"), count(DURATION, "classifier")], [None, Some(1)]);
    assert_eq!([count(TTFT, "llm"), count(DURATION, "llm")], [Some(2), Some(2)]);
    assert_eq!(rig.totals(DURATION, &[(OPERATION, "chat")]).unwrap().count, 2);
}
