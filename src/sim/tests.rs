use opentelemetry_proto::tonic::common::v1::any_value::Value;

use super::engine::MAX_WAITING;
use super::server::MAX_UNTAKEN;
use super::*;
use crate::model::Nanos;
use crate::model::time::{MILLISECOND, SECOND, seconds};

const START: Nanos = 1_800_000_000 * SECOND;
const FLAVORS: [Flavor; 3] = [Flavor::Vllm, Flavor::Triton, Flavor::Jetstream];

fn named(name: &str) -> Workload {
    Workload::suite().into_iter().find(|(known, _)| *known == name).unwrap().1
}

fn after(flavor: Flavor, workload: Workload, seconds: u64) -> Server {
    let mut server = Server::new(flavor, workload, 7, START);
    server.advance_to(START + seconds * SECOND);
    server
}

/// The sum of a family's samples on the page.
fn read(server: &Server, name: &str) -> f64 {
    read_with(server, name, "")
}

/// The same, for the lines that contain `text`.
fn read_with(server: &Server, name: &str, text: &str) -> f64 {
    let page = server.page();
    let lines =
        page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(text));
    let values = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no {name}"))
}

fn assert_close(left: f64, right: f64) {
    assert!((left - right).abs() < 1e-6, "{left} is not {right}");
}

#[test]
fn the_outcome_depends_on_the_seed_and_not_on_how_time_is_cut() {
    let mut whole = after(Flavor::Vllm, Workload::default(), 10);
    let [mut cut, mut other] = [7, 8].map(|seed| Server::new(Flavor::Vllm, Workload::default(), seed, START));
    for tick in 1..=1000 {
        cut.advance_to(START + tick * 10 * MILLISECOND);
    }
    other.advance_to(START + 10 * SECOND);
    assert_eq!(whole.page(), cut.page());
    assert_eq!(whole.take_finished(), cut.take_finished());
    assert_ne!(whole.page(), other.page());
}

#[test]
fn pages_and_totals_agree_with_the_finished_requests() {
    let families = [
        ["vllm:request_success_total", "vllm:prompt_tokens_total", "vllm:generation_tokens_total"],
        ["nv_inference_request_success", "vllm:prompt_tokens_total", "vllm:generation_tokens_total"],
        [
            "jetstream_request_success_count_total",
            "jetstream_request_input_length_sum",
            "jetstream_request_output_length_sum",
        ],
    ];
    for (flavor, families) in FLAVORS.into_iter().zip(families) {
        let mut server = after(flavor, Workload { requests: Some(100), ..Workload::default() }, 60);
        let requests = server.take_finished();
        let input_tokens = requests.iter().filter_map(|request| request.input_tokens).sum();
        let output_tokens = requests.iter().filter_map(|request| request.output_tokens).sum();
        assert_eq!(server.totals(), Totals { requests: 100, input_tokens, output_tokens });
        assert_eq!(families.map(|name| read(&server, name) as u64), [100, input_tokens, output_tokens]);
    }
}

#[test]
fn jetstream_leaves_out_the_queue_that_vllm_includes() {
    let workload = Workload { requests: Some(200), slots: 2, ..Workload::default() };
    let mut vllm = after(Flavor::Vllm, workload.clone(), 600);
    let requests = vllm.take_finished();
    let ttft: f64 = requests.iter().filter_map(|request| request.ttft).sum();
    let duration: f64 = requests.iter().map(|request| request.duration).sum();
    assert_close(read(&vllm, "vllm:time_to_first_token_seconds_sum"), ttft);
    assert_close(read(&vllm, "vllm:e2e_request_latency_seconds_sum"), duration);

    let jetstream = after(Flavor::Jetstream, workload, 600);
    let own_ttft = read(&jetstream, "jetstream_time_to_first_token_sum");
    assert!(own_ttft < ttft / 10.0);
    assert_close(own_ttft + read(&jetstream, "jetstream_queue_duration_sum"), ttft);
    assert_close(read(&jetstream, "jetstream_time_per_request_sum"), duration - ttft);
}

#[test]
fn jetstream_histograms_have_no_samples_until_observed() {
    let page = after(Flavor::Jetstream, Workload::default(), 0).page();
    assert!(page.contains("# TYPE jetstream_time_to_first_token histogram\n"));
    assert!(!page.contains("_bucket") && !page.contains("_created"));
    let page = after(Flavor::Jetstream, Workload::default(), 5).page();
    assert!(page.contains(r#"le="1e-05",model_name"#) && page.contains(r#"le="2e+06",model_name"#));
}

#[test]
fn vllm_records_a_tpot_of_zero_for_one_token() {
    let mut server = after(Flavor::Vllm, named("one token"), 5);
    let requests = server.take_finished();
    assert!(requests.len() > 20 && requests.iter().all(|request| request.tpot.is_none()));
    assert_eq!(read(&server, "vllm:request_time_per_output_token_seconds_count"), requests.len() as f64);
    assert_eq!(read(&server, "vllm:request_time_per_output_token_seconds_sum"), 0.0);
}

#[test]
fn every_workload_arrives_at_its_rate() {
    for (name, workload) in Workload::suite() {
        let seconds = ((600.0 / workload.rate / 20.0).ceil() * 20.0) as u64;
        let expected = workload.rate * seconds as f64;
        let arrived = read(&after(Flavor::Triton, workload, seconds), "nv_inference_request_success");
        assert!((arrived - expected).abs() < 4.0 * expected.sqrt(), "{name}: {arrived} of {expected}");
    }
}

#[test]
fn a_stall_stops_tokens_but_not_arrivals() {
    let mut server = after(Flavor::Vllm, Workload::default(), 5);
    let before = server.totals();
    server.set_stalled(true);
    server.advance_to(START + 15 * SECOND);
    assert_eq!(server.totals(), before);
    assert!(read(&server, "vllm:num_requests_waiting") > 40.0);
    assert_eq!(read(&server, "vllm:kv_cache_usage_perc"), 1.0);
    server.set_stalled(false);
    server.advance_to(START + 30 * SECOND);
    assert!(server.take_finished().iter().any(|request| request.duration > 10.0));
    assert!(read(&server, "vllm:num_requests_waiting") < 5.0);
}

#[test]
fn an_idle_hang_shows_only_at_the_frontend() {
    let mut server = after(Flavor::Vllm, Workload::default(), 5);
    server.hang_once_idle();
    server.advance_to(START + 10 * SECOND);
    let before = server.totals();
    server.advance_to(START + 20 * SECOND);
    assert_eq!(server.totals(), before);
    for gauge in ["vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:kv_cache_usage_perc"] {
        assert_eq!(read(&server, gauge), 0.0);
    }
    assert!(read(&server, "vllm:request_render_duration_seconds_count") > before.requests as f64 + 40.0);
}

fn with_history(workload: Workload, seconds: u64) -> Server {
    let mut server = Server::new(Flavor::Vllm, workload, 7, START).keeping_history();
    server.advance_to(START + seconds * SECOND);
    server
}

#[test]
fn failures_come_at_their_shares_and_show_as_in_vllm() {
    let failures = Failures { invalid: 0.1, rejected: 0.2, server_errors: 0.05, hang_ups: 0.3 };
    let workload = Workload { requests: Some(1000), failures, ..Workload::default() };
    let server = with_history(workload.clone(), 200);
    assert_eq!(server.page(), after(Flavor::Vllm, workload, 200).page());
    let truth = server.truth(&Question::default()).unwrap().requests;
    assert_eq!(truth.handled, 1000);
    for (count, expected) in
        [(truth.invalid, 100.0), (truth.rejected, 200.0), (truth.server, 50.0), (truth.aborted, 300.0)]
    {
        assert!((count as f64 - expected).abs() < 4.0 * f64::sqrt(expected), "{truth:?}");
    }
    let responses = |status| read_with(&server, "http_requests_total", status) as u64;
    assert_eq!(responses("2xx"), truth.succeeded + truth.aborted);
    assert_eq!(responses("4xx"), truth.invalid);
    assert_eq!(responses("5xx"), truth.rejected + truth.server);
    assert_eq!(read(&server, "vllm:admission_rejections_total") as u64, truth.rejected);
    assert_eq!(read(&server, "vllm:request_success_total") as u64, truth.succeeded);
    assert_eq!(
        read(&server, "vllm:time_to_first_token_seconds_count") as u64,
        truth.succeeded + truth.aborted
    );
}

#[test]
fn the_truth_agrees_with_the_page_and_the_requests() {
    let mut server =
        with_history(Workload { requests: Some(50), slots: 1, delay: 10.0, ..Workload::default() }, 100);
    let truth = server.truth(&Question { ttft: Some(5.0), ..Question::default() }).unwrap();
    assert_close(truth.seconds, 100.0);
    assert_eq!(truth.tokens.output as f64, read(&server, "vllm:generation_tokens_total"));
    assert_close(truth.duration.mean.unwrap() * 50.0, read(&server, "vllm:e2e_request_latency_seconds_sum"));
    // With one slot, the engine is busy for as long as its requests run. Little's law gives the mean queue.
    assert_close(truth.busy_seconds, read(&server, "vllm:request_inference_time_seconds_sum"));
    assert_close(truth.waiting.mean.unwrap() * 100.0, read(&server, "vllm:request_queue_time_seconds_sum"));
    assert!(truth.saturated_seconds > 0.9 * truth.busy_seconds);
    let fast = server.take_finished().iter().filter(|request| request.ttft.unwrap() <= 5.0).count();
    assert!((1..50).contains(&fast));
    assert_eq!(truth.met.all, Some(fast as f64 / 50.0));
    assert_eq!(truth.met.tpot, None);

    let early = server.truth(&Question { to: Some(START / SECOND + 10), ..Question::default() }).unwrap();
    assert_close(early.seconds, 10.0);
    assert_eq!(early.ttft.count, 0);
}

#[test]
fn endless_overload_fills_capped_lists() {
    let workload = Workload {
        rate: 20_000.0,
        time_per_prompt_token: 0.0,
        step_time: 0.001,
        time_per_sequence: 0.0,
        slots: 16,
        ..named("one token")
    };
    let mut server = after(Flavor::Vllm, workload, 8);
    assert!(read(&server, "vllm:num_requests_waiting") <= MAX_WAITING as f64);
    assert!(read(&server, "vllm:admission_rejections_total") > 0.0);
    assert!(server.totals().requests > MAX_UNTAKEN as u64);
    assert_eq!(server.take_finished().len(), MAX_UNTAKEN);
}

#[test]
fn spans_carry_the_true_times() {
    let requests = after(Flavor::Vllm, Workload::default(), 3).take_finished();
    let message = trace_request(&requests);
    let spans = &message.resource_spans[0].scope_spans[0].spans;
    assert!(spans.len() == requests.len() && !spans.is_empty());
    for (span, request) in spans.iter().zip(&requests) {
        let ttft = span.attributes.iter().find(|pair| pair.key == "gen_ai.latency.time_to_first_token");
        assert_eq!(ttft.unwrap().value.clone().unwrap().value, request.ttft.map(Value::DoubleValue));
        assert_close(seconds(span.end_time_unix_nano - span.start_time_unix_nano), request.duration);
        assert_eq!(span.trace_id, request.trace_id);
    }
}

#[test]
fn percentiles_interpolate_between_ranks() {
    let values = [1.0, 2.0, 4.0, 8.0];
    assert_eq!([0.0, 0.5, 0.75, 1.0].map(|q| percentile(&values, q).unwrap()), [1.0, 3.0, 5.0, 8.0]);
    assert_eq!(percentile(&[], 0.5), None);
}
