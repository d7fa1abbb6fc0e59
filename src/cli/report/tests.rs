//! Reports against simulated servers' truth, and against pages written for the purpose.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};

use super::collect::Collector;
use super::document::{Coverage, Report};
use super::format::inference_perf::{Field, SUCCESSES};
use super::format::{Format, Rendered};
use super::objective::Objective;
use super::requests::Questions;
use crate::config::{self, Environment, Overrides};
use crate::engine::setup::Setup;
use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord};
use crate::scrape::Scrape;
use crate::scrape::session::Sink;
use crate::sim::{self, Failures, Flavor, Server, Workload, percentile};
use crate::spans::port::Arrival;
use crate::summary::Stats;

const START: Nanos = 1_767_225_600 * SECOND;
const FLAVORS: [Flavor; 3] = [Flavor::Vllm, Flavor::Triton, Flavor::Jetstream];

fn setup() -> Setup {
    Setup::of(config::load(&Overrides::default(), &Environment::default()).unwrap()).unwrap()
}

fn collector(coverage: Coverage, spans: bool) -> Collector {
    let objectives = vec![Objective::new("e2e", Duration::from_millis(650)).unwrap()];
    let setup = setup();
    let questions = Questions { batch_size: Some(8), objectives };
    Collector::new(&setup, &setup.settings.targets[0], questions, coverage, spans)
}

fn parsed(report: &Report, format: Format) -> (Value, String) {
    let Rendered { text, warnings } = report.render(format, START);
    (serde_json::from_str(&text).unwrap(), warnings.join("\n"))
}

/// Watches for 30 s a server that has been busy for `before` seconds. Returns what ended meanwhile too.
fn watch(flavor: Flavor, workload: Workload, before: u64, spans: bool) -> (Report, Vec<RequestRecord>) {
    let mut server = Server::new(flavor, workload, 3, START);
    let mut truth = Vec::new();
    let mut collector = collector(Coverage::Window, spans);
    for second in 0..=31 {
        let now = START + (before + second) * SECOND;
        server.advance_to(now);
        let finished = server.take_finished();
        if second <= 30 {
            collector.handle_scrape(Scrape::of_page(server.page().as_bytes(), ""), now).outcome.unwrap();
        }
        if spans {
            let (decoded, sender) = (sim::trace_request(&finished), [127, 0, 0, 1].into());
            collector.handle_arrival(Arrival::Spans { decoded, protobuf: Default::default(), sender }, now);
        }
        if (1..=30).contains(&second) {
            truth.extend(finished);
        }
    }
    (collector.finish().unwrap(), truth)
}

pub fn named_workload(name: &str) -> Workload {
    Workload::suite().into_iter().find(|(own, _)| *own == name).unwrap().1
}

/// Scrapes a server that started at time 0, at these seconds.
pub fn report_on(server: &mut Server, seconds: impl Iterator<Item = u64>, objectives: &[&str]) -> Report {
    static SETUP: LazyLock<Setup> = LazyLock::new(setup);
    let objectives = objectives.iter().map(|text| text.parse().unwrap()).collect();
    let questions = Questions { batch_size: None, objectives };
    let mut collector =
        Collector::new(&SETUP, &SETUP.settings.targets[0], questions, Coverage::Window, false);
    for (index, second) in seconds.enumerate() {
        server.advance_to(second * SECOND);
        if index == 0 {
            server.take_finished();
        }
        collector
            .handle_scrape(Scrape::of_page(server.page().as_bytes(), ""), second * SECOND)
            .outcome
            .unwrap();
    }
    collector.finish().unwrap()
}

fn of_pages(coverage: Coverage, pages: &[String]) -> Report {
    let mut collector = collector(coverage, false);
    for (second, page) in (0..).zip(pages) {
        collector.handle_scrape(Scrape::of_page(page.as_bytes(), ""), START + second * SECOND);
    }
    collector.finish().unwrap()
}

/// A vLLM page. Each engine is (model, output tokens, requests running, KV cache use).
fn page(engines: &[(&str, u64, u64, f64)]) -> String {
    let family = |name: &str, kind: &str, value: fn(&(&str, u64, u64, f64)) -> f64| {
        let samples = engines.iter().enumerate().map(|(index, engine)| {
            format!("vllm:{name}{{engine=\"{index}\",model_name=\"{}\"}} {}\n", engine.0, value(engine))
        });
        format!("# TYPE vllm:{name} {kind}\n{}", samples.collect::<String>())
    };
    family("generation_tokens_total", "counter", |engine| engine.1 as f64)
        + &family("num_requests_running", "gauge", |engine| engine.2 as f64)
        + &family("kv_cache_usage_perc", "gauge", |engine| engine.3)
}

fn stats_of(report: &Report, name: &str) -> Stats {
    report.models[0].metrics.iter().find(|metric| metric.name == name).unwrap().stats.stats().unwrap()
}

fn padded(truth: &mut [RequestRecord]) -> u64 {
    truth.sort_by_key(|request| request.start);
    let longest =
        |batch: &[RequestRecord]| batch.iter().filter_map(|request| request.output_tokens).max().unwrap();
    truth.chunks(8).map(|batch| batch.len() as u64 * longest(batch)).sum()
}

#[test]
fn latencies_are_those_of_the_requests_that_ended_in_the_window() {
    for flavor in FLAVORS {
        let (report, truth) = watch(flavor, Workload::default(), 20, false);
        let latency = report.models[0].request_latency.as_ref().unwrap();
        let mut durations: Vec<f64> = truth.iter().map(|request| request.duration).collect();
        durations.sort_by(f64::total_cmp);
        assert_eq!(latency.count, truth.len() as u64, "{flavor:?}");
        let mean = durations.iter().sum::<f64>() / durations.len() as f64;
        let tolerance = if latency.source == "server" { 1e-6 } else { 0.03 };
        assert!((latency.stats.mean.unwrap() / mean - 1.0).abs() < tolerance, "{flavor:?}");
        for (q, estimate) in [(0.5, latency.stats.median), (0.9, latency.stats.p90)] {
            let error = estimate.unwrap() / percentile(&durations, q).unwrap() - 1.0;
            assert!(error.abs() < 0.15, "{flavor:?} {q}: {error}");
        }
        assert_eq!(latency.bounds.is_some(), flavor != Flavor::Jetstream);
    }
}

#[test]
fn without_spans_objectives_get_a_range_and_padding_an_estimate() {
    let (report, mut truth) = watch(Flavor::Vllm, Workload::default(), 20, false);
    let slo = &report.models[0].slo[0];
    let batching = report.models[0].static_batching.as_ref().unwrap();
    let share = truth.iter().filter(|request| request.duration <= 0.65).count() as f64 / truth.len() as f64;
    assert!(!slo.exact && (slo.at_least.unwrap()..=slo.at_most.unwrap()).contains(&share));
    assert!((slo.share.unwrap() - share).abs() < 0.05);
    assert_eq!(batching.method, "estimate");
    assert!((batching.output_tokens.padded as f64 / padded(&mut truth) as f64 - 1.0).abs() < 0.1);
}

#[test]
fn spans_make_both_exact_and_those_outside_the_window_are_left_out() {
    let (report, mut truth) = watch(Flavor::Vllm, Workload::default(), 20, true);
    let slo = &report.models[0].slo[0];
    let batching = report.models[0].static_batching.as_ref().unwrap();
    let met = truth.iter().filter(|request| request.duration <= 0.65).count();
    assert_eq!((slo.exact, slo.share), (true, Some(met as f64 / truth.len() as f64)));
    let goodput = report.models[0].goodput.as_ref().unwrap();
    assert_eq!((goodput.exact, goodput.share), (true, slo.share));
    assert_eq!((batching.method, batching.requests), ("spans", truth.len() as u64));
    assert_eq!(batching.output_tokens.padded, padded(&mut truth));
}

#[test]
fn rates_are_a_client_s_over_the_time_from_its_first_request_to_its_last_answer() {
    for (seed, flavor) in (0..).zip(FLAVORS) {
        let workload = Workload { delay: 20.0, requests: Some(200), ..Workload::default() };
        let mut server = Server::new(flavor, workload, seed, 0);
        let report = report_on(&mut server, 0..=70, &[]);
        let truth = server.take_finished();
        let starts = truth.iter().map(|request| crate::model::time::seconds(request.start));
        let end =
            starts.clone().zip(&truth).map(|(start, request)| start + request.duration).fold(0.0, f64::max);
        let rate = 200.0 / (end - starts.fold(f64::MAX, f64::min));
        let requests = report.models[0].requests.unwrap();
        assert!(
            (requests.per_active_second.unwrap() / rate - 1.0).abs() < 0.05,
            "{flavor:?} {requests:?} {rate}"
        );
        assert_eq!(requests.per_second, Some(200.0 / 70.0));
        let (lpg, warnings) = parsed(&report, Format::Lpg2024);
        assert!(warnings.contains("was active for"), "{warnings}");
        assert!((lpg["metrics"]["request_rate"].as_f64().unwrap() / rate - 1.0).abs() < 0.05);
        if flavor == Flavor::Vllm {
            // Little's law
            let in_flight = rate * truth.iter().map(|request| request.duration).sum::<f64>() / 200.0;
            let running = stats_of(&report, crate::model::names::RUNNING).mean.unwrap();
            assert!((running / in_flight - 1.0).abs() < 0.2, "{running} {in_flight}");
        }
    }
}

#[test]
fn the_true_goodput_is_within_its_proven_range_under_aborts_and_from_a_busy_start() {
    let hang_ups = Failures { hang_ups: 0.2, ..Failures::default() };
    let limits = [["ttft=100ms", "tpot=25ms"], ["ttft=70ms", "e2e=700ms"], ["ttft=80ms", "ttft=1s"]];
    for (seed, limits) in (0..12).zip(limits.into_iter().cycle()) {
        let failures = if seed % 2 == 0 { hang_ups } else { Failures::default() };
        let workload = Workload { failures, slots: 8, ..Workload::default() };
        let mut server = Server::new(FLAVORS[seed as usize / 4], workload, seed, 0);
        let report = report_on(&mut server, (seed % 4 * 5..).take(12), &limits);
        let truth = server.take_finished();
        let objectives = limits.map(|text| text.parse::<Objective>().unwrap());
        let met = truth.iter().filter(|request| objectives.iter().all(|limit| limit.is_met_by(request)));
        let share = met.count() as f64 / truth.len() as f64;
        let goodput = report.models[0].goodput.as_ref().unwrap();
        let proven = goodput.at_least.unwrap()..=goodput.at_most.unwrap();
        assert!(
            proven.contains(&share) && proven.contains(&goodput.share.unwrap()),
            "{seed} {share} {goodput:?}"
        );
        assert_eq!(goodput.exact, proven.start() == proven.end());
    }
}

#[test]
fn a_long_run_keeps_few_steps_and_all_its_tokens() {
    let pages: Vec<_> = (0..400).map(|second| page(&[("m", second / 2 * 7, 0, 0.0)])).collect();
    let steps = &of_pages(Coverage::Window, &pages).models[0].timeline;
    let tokens = steps.iter().map(|step| step.output_tokens_per_second.unwrap() * (step.to - step.from));
    assert!((60..=120).contains(&steps.len()) && (tokens.sum::<f64>() - 199.0 * 7.0).abs() < 1e-6);
}

#[test]
fn one_token_requests_have_a_length_of_one_and_no_tpot() {
    let workload = named_workload("one token");
    for flavor in [Flavor::Vllm, Flavor::Triton] {
        let (report, truth) = watch(flavor, workload.clone(), 0, false);
        let model = &report.models[0];
        assert!(model.tpot.is_none() && model.missing.contains_key("tpot"), "{flavor:?}");
        assert_eq!(model.ttft.as_ref().unwrap().count, truth.len() as u64);
        assert_eq!(model.output_tokens.unwrap().total, truth.len() as f64);
        let lengths = stats_of(&report, crate::model::names::OUTPUT_TOKENS).to_array();
        assert_eq!(lengths.map(Option::unwrap), [1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 1.0]);
        let padding = model.static_batching.as_ref().unwrap().output_tokens;
        assert_eq!(padding.padded, padding.actual);
        let (lpg, warnings) = parsed(&report, Format::Lpg2024);
        assert!(lpg["summary_stats"]["stats"]["tpot"].is_null() && warnings.contains("tpot"));
    }
}

#[test]
fn a_percentile_beyond_the_top_bucket_is_flagged() {
    let slow = Workload { step_time: 3.0, rate: 1.0, slots: 200, ..Workload::default() };
    let (report, _) = watch(Flavor::Jetstream, slow, 200, false);
    let tpot = report.models[0].tpot.as_ref().unwrap();
    let bounds = serde_json::to_value(tpot.bounds.as_ref().unwrap().p99).unwrap();
    assert_eq!(bounds, json!({"lower": 2.5, "upper": null, "beyond_top": true}));
    assert!(tpot.stats.p99.unwrap() > 3.0);
    let table = report.render(Format::Table, START).text;
    assert!(table.lines().any(|line| line.starts_with("tpot") && line.ends_with('*')), "{table}");
}

#[test]
fn the_first_page_is_the_baseline_and_what_it_lacks_counts_whole() {
    let at = |tokens| page(&[("m", tokens, 0, 0.0)]);
    // This series began long before the watch, and the first page still lacked it.
    let created = |page: String| page + "vllm:generation_tokens_created{engine=\"0\",model_name=\"m\"} 1e9\n";
    let bare = "# TYPE process_open_fds gauge\nprocess_open_fds 9\n".to_owned();
    for (first, gained) in [(at(30), 20.0), (at(0), 50.0), (bare, 50.0), (String::new(), 50.0)] {
        let report = of_pages(Coverage::Window, &[first.clone(), created(at(40)), created(at(50))]);
        let tokens = report.models[0].output_tokens.unwrap();
        assert_eq!((tokens.total, tokens.per_second), (gained, Some(gained / 2.0)), "{first}");
    }
}

#[test]
fn a_single_scrape_counts_whole_and_says_so() {
    let report = of_pages(Coverage::SinceServerStart, &[page(&[("m", 30, 0, 0.0)])]);
    let (json, warnings) = parsed(&report, Format::Json);
    assert_eq!(
        json["models"][0]["output_tokens"],
        json!({"total": 30.0, "per_second": null, "per_active_second": null})
    );
    assert_eq!(json["window"]["coverage"], "since_server_start");
    assert!(warnings.contains("counted whole"));
}

#[test]
fn engines_add_up_at_each_scrape() {
    let pages = [page(&[("m", 0, 4, 0.25), ("m", 0, 0, 0.75)]), page(&[("m", 5, 0, 1.0), ("m", 7, 4, 0.0)])];
    let report = of_pages(Coverage::Window, &pages);
    assert_eq!(report.models[0].output_tokens.unwrap().total, 12.0);
    let figures = |name| stats_of(&report, name).to_array().map(Option::unwrap);
    assert_eq!(figures("inference.requests.running"), [4.0, 4.0, 0.0, 4.0, 4.0, 4.0, 4.0]);
    assert_eq!(figures("inference.kv_cache.utilization"), [0.5, 0.5, 0.0, 0.5, 0.5, 0.5, 0.5]);
}

#[test]
fn a_format_for_one_model_takes_the_busiest_in_the_window_unless_told() {
    let pages =
        [page(&[("a", 900, 0, 0.0), ("b", 0, 0, 0.0)]), page(&[("a", 901, 0, 0.0), ("b", 9, 0, 0.0)])];
    let mut report = of_pages(Coverage::Window, &pages);
    assert_eq!(parsed(&report, Format::Lpg2024).0["config"]["model"], "b");
    assert_eq!(report.keep_model("c").unwrap_err().to_string(), "there is no model c; choose from: b, a");
    report.keep_model("a").unwrap();
    assert_eq!(parsed(&report, Format::InferencePerf).0["successes"]["output_len"]["rate"], 1.0);
}

#[test]
fn lpg_has_its_shape_for_every_server_and_keeps_retired_names() {
    let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    for flavor in FLAVORS {
        let (lpg, _) = parsed(&watch(flavor, Workload::default(), 3723, false).0, Format::Lpg2024);
        assert_eq!(keys(&lpg), "metrics dimensions config summary_stats");
        assert_eq!(lpg["dimensions"]["date"], "20260101-010203");
        assert_eq!(lpg["config"]["start_time"], "2026-01-01T01:02:03.000000Z");
        assert!(lpg["metrics"]["num_prompts"].is_u64());
        assert_eq!(keys(&lpg["summary_stats"]["stats"]), "ttft tpot request_latency");
        for stats in lpg["summary_stats"]["stats"].as_object().unwrap().values() {
            assert_eq!(keys(stats), "Mean Median Min Max P90 P99");
            assert!(stats["P99"].as_str().unwrap().parse::<f64>().unwrap() > 0.0);
        }
        let gauge = match flavor {
            Flavor::Vllm => "vllm:gpu_cache_usage_perc",
            Flavor::Triton => "nv_inference_pending_request_count",
            Flavor::Jetstream => "jetstream_slots_used_percentage",
        };
        assert_eq!(keys(&lpg["metrics"]["server_metrics"][gauge]), "Mean Median Std Min Max P90 P99");
    }
}

#[test]
fn inference_perf_warns_of_each_zero_that_stands_for_nothing() {
    let report = of_pages(Coverage::Window, &[page(&[("m", 0, 0, 0.0)]), page(&[("m", 9, 0, 0.0)])]);
    let (json, warnings) = parsed(&report, Format::InferencePerf);
    let zeros = json!({"mean": 0.0, "median": 0.0, "p90": 0.0, "p99": 0.0});
    assert_eq!(json["successes"]["time_to_first_token"], zeros);
    assert_eq!(json["successes"]["kv_cache_usage_percentage"], zeros);
    assert!(warnings.contains("time_to_first_token") && !warnings.contains("kv_cache_usage_percentage"));
}

#[test]
fn inference_perf_names_only_metrics_that_the_schemas_give() {
    let catalog = setup().catalog;
    let rules = &catalog.get("vllm").unwrap().metrics;
    for (key, figure) in SUCCESSES {
        let names = match figure {
            Field::Spread(name) | Field::Mean(name) | Field::Total(name) | Field::TotalAsMean(name) => {
                vec![name]
            }
            Field::Percent(hits, queries) => vec![hits, queries],
            _ => Vec::new(),
        };
        assert!(names.iter().all(|name| rules.iter().any(|rule| rule.metric.name == *name)), "{key}");
    }
}

#[test]
fn hostile_names_and_huge_numbers_spoil_no_format() {
    let pages = [page(&[("m\u{1b}[2J", 0, 0, 1e308)]), page(&[("m\u{1b}[2J", u64::MAX, 0, -1e308)])];
    let report = of_pages(Coverage::Window, &pages);
    for format in [Format::Table, Format::Markdown, Format::Html] {
        assert!(!report.render(format, START).text.contains('\u{1b}'));
    }
    for format in [Format::Json, Format::Lpg2024, Format::InferencePerf] {
        let text = parsed(&report, format).0.to_string();
        assert!(!text.contains("NaN") && !text.contains("inf\""), "{text}");
    }
}
