//! Verdicts on simulated runs whose truth is known.

use super::comparison::Comparison;
use super::figures::Verdict;
use crate::cli::report::document::{MetricStats, Report};
use crate::cli::report::tests::{named_workload, report_on};
use crate::model::names;
use crate::sim::{Failures, Flavor, Server, Workload};

/// Reports on two stretches of a minute each, after two in which a heavily loaded server settles.
fn halves(flavor: Flavor, workload: Workload, seed: u64) -> [Report; 2] {
    let mut server = Server::new(flavor, workload, seed, 0);
    [120, 180].map(|from| report_on(&mut server, (from..=from + 60).step_by(4), &[]))
}

fn run(flavor: Flavor, workload: Workload, seed: u64) -> Report {
    report_on(&mut Server::new(flavor, workload, seed, 0), (0..=60).step_by(4), &["tpot=25ms"])
}

fn compared(reports: &[Report; 2]) -> Comparison<'_> {
    Comparison::of(["a".into(), "b".into()], reports, Some(0.1))
}

fn verdict(reports: &[Report; 2], name: &str) -> Verdict {
    compared(reports).models[0].figures.iter().find(|figure| figure.name == name).unwrap().verdict
}

/// As release 0.1.0 would have written it.
fn without_additions(mut report: Report) -> Report {
    report.window.active_seconds = None;
    for model in &mut report.models {
        model.timeline.clear();
        for latency in [&mut model.ttft, &mut model.tpot, &mut model.request_latency].into_iter().flatten() {
            latency.buckets.clear();
        }
    }
    report
}

#[test]
fn two_halves_of_a_steady_run_show_no_regression() {
    let workloads = ["light", "steady", "two tenants", "fixed lengths"].map(named_workload);
    for (seed, workload) in (0..8).zip(workloads.into_iter().cycle()) {
        let flavor = [Flavor::Vllm, Flavor::Triton, Flavor::Jetstream][seed as usize % 3];
        let mut reports = halves(flavor, workload, seed);
        assert_eq!(compared(&reports).failures, [""; 0], "seed {seed}");
        reports.reverse();
        assert_eq!(compared(&reports).failures, [""; 0], "seed {seed}, swapped");
    }
}

#[test]
fn a_server_that_is_a_fifth_slower_is_a_regression_and_its_mirror_is_none() {
    for (seed, flavor) in (0..).zip([Flavor::Vllm, Flavor::Triton, Flavor::Jetstream]) {
        let workload = Workload::default();
        let mut reports = [run(flavor, workload.clone(), seed), run(flavor, workload.slowed(1.2), seed)];
        let failures = compared(&reports).failures;
        assert!(failures.iter().any(|failure| failure.contains("tpot mean")), "{flavor:?}: {failures:?}");
        assert!(Comparison::of(Default::default(), &reports, Some(1.0)).failures.is_empty());
        reports.reverse();
        assert_eq!((verdict(&reports, "tpot.mean"), compared(&reports).failures), (Verdict::Better, vec![]));
    }
}

#[test]
fn reports_of_the_first_release_are_judged_without_their_diluted_rates() {
    let workload = Workload { delay: 20.0, ..Workload::default() };
    let slower = Workload { delay: 2.0, ..workload.clone() }.slowed(1.2);
    let reports = [workload, slower].map(|workload| without_additions(run(Flavor::Vllm, workload, 1)));
    assert_eq!(verdict(&reports, "requests.rate"), Verdict::NotTested);
    assert_eq!(verdict(&reports, "tpot.mean"), Verdict::Worse);
}

#[test]
fn equal_throughput_after_unequal_start_ups_is_no_change() {
    let workload = |delay| Workload { delay, requests: Some(240), ..Workload::default() };
    let reports = [workload(4.0), workload(20.0)].map(|workload| run(Flavor::Vllm, workload, 2));
    let comparison = compared(&reports);
    let rate = &comparison.models[0].figures[0];
    assert!(rate.change.unwrap().abs() < 0.05 && rate.verdict == Verdict::WithinNoise, "{rate:?}");
    assert_eq!(comparison.differences, [""; 0]);
}

#[test]
fn other_loads_models_and_servers_are_named() {
    let mut reports =
        [run(Flavor::Vllm, Workload::default(), 1), run(Flavor::Triton, named_workload("light"), 1)];
    reports[1].models[0].model = Some("other".into());
    let differences = compared(&reports).differences.join("\n");
    for part in
        ["The server differs", "demo_model in A, other in B", "requests a second", "output tokens a request"]
    {
        assert!(differences.contains(part), "{part}: {differences}");
    }
}

#[test]
fn a_warm_prefix_cache_is_named() {
    let workload = |cache_hits| Workload { cache_hits, ..Workload::default() };
    let reports = [0.0, 1.0].map(|cache_hits| run(Flavor::Vllm, workload(cache_hits), 1));
    let differences = compared(&reports).differences.join("\n");
    assert!(differences.contains("hits on demo_model differ, A against B: 0.0% against 9"), "{differences}");
}

#[test]
fn a_queue_that_one_scrape_saw_is_noise_whatever_its_length() {
    let reports = [1.0, 2.0].map(|length| {
        let mut report = run(Flavor::Vllm, Workload::default(), 1);
        let model = &mut report.models[0];
        for (index, step) in model.timeline.iter_mut().enumerate() {
            step.waiting = Some(if index == 4 { length } else { 0.0 });
        }
        let waiting = model.metrics.iter_mut().find(|metric| metric.name == names::WAITING).unwrap();
        let MetricStats::Gauge(gauge) = &mut waiting.stats else { panic!("not a gauge") };
        let gauge = gauge.active.as_mut().unwrap();
        let share = 1.0 / gauge.samples as f64;
        gauge.stats.mean = Some(length * share);
        gauge.stats.std = Some(length * (share * (1.0 - share)).sqrt());
        report
    });
    assert_eq!(verdict(&reports, "waiting.mean"), Verdict::WithinNoise);
}

#[test]
fn new_errors_and_a_silent_server_fail_the_gate() {
    let failing =
        Workload { failures: Failures { server_errors: 0.05, ..Failures::default() }, ..Workload::default() };
    let silent = Workload { requests: Some(0), ..Workload::default() };
    for (workload, cause) in [(failing, "errors share went from 0.0%"), (silent.clone(), "none in B")] {
        let reports = [Workload::default(), workload].map(|workload| run(Flavor::Vllm, workload, 1));
        assert!(compared(&reports).failures.join("\n").contains(cause), "{cause}");
    }
    let reports = [1, 2].map(|seed| run(Flavor::Vllm, silent.clone(), seed));
    assert!(compared(&reports).failures[0].contains("no figure to test"));
}

/// The rates that `docs/reports.md` gives.
#[test]
#[ignore = "takes minutes"]
fn false_alarms_and_misses_over_many_seeds() {
    let fails = |reports: &[Report; 2]| u32::from(!compared(reports).failures.is_empty());
    let (mut runs, mut alarms, mut caught) = (0, 0, 0);
    let others = ["light", "steady", "two tenants"].map(named_workload);
    for workload in [Workload::default()].into_iter().chain(others) {
        for seed in 100..125 {
            let mut reports = halves(Flavor::Vllm, workload.clone(), seed);
            alarms += fails(&reports);
            reports.reverse();
            alarms += fails(&reports);
            let mut slower = Server::new(Flavor::Vllm, workload.clone().slowed(1.2), seed + 100, 0);
            reports[1] = report_on(&mut slower, (120..=180).step_by(4), &[]);
            caught += fails(&reports);
            runs += 1;
        }
        println!(
            "so far: {alarms} false alarms in {} comparisons; {caught} of {runs} slower runs caught",
            2 * runs
        );
    }
    assert!(alarms * 50 <= 2 * runs && caught * 5 >= runs * 4);
}
