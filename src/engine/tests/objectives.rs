//! Objectives: the counts of requests that met each limit, and all of them.

use super::*;
use crate::model::RequestRecord;
use crate::model::names::{SLO_CRITERION, SLO_JUDGED, SLO_MET, SLO_NAME, SLO_TARGET, SOURCE};
use crate::sim::recount::{Recount, nanos_of};
use crate::sim::trial::Trial;
use crate::sim::{Flavor, Workload};

/// Both limits are bounds of vLLM's.
const CHAT: &str = "objectives: [{name: chat, ttft: 500ms, tpot: 50ms, target: 0.95}]\n";
/// No limit is a bound of any server's.
const BETWEEN_BOUNDS: &str = "objectives: [{name: chat, ttft: 130ms, tpot: 31ms, duration: 6200ms}]\n";

/// Judged and met, over all series of the criterion.
fn counts(snapshot: &Snapshot, criterion: &str) -> (usize, usize) {
    let sum = |name| total(snapshot, name, &[(SLO_CRITERION, criterion)]) as usize;
    (sum(SLO_JUDGED), sum(SLO_MET))
}

fn sources(snapshot: &Snapshot, criterion: &str) -> Vec<String> {
    let points =
        snapshot.named(SLO_MET).filter(|point| point.attributes.get(SLO_CRITERION) == Some(criterion));
    points.map(|point| point.attributes.get(SOURCE).unwrap().to_owned()).collect()
}

/// A request that arrives this many seconds after the start, and decodes for three seconds.
fn request(arrival: f64, ttft: f64, tpot: Option<f64>) -> RequestRecord {
    let duration = if tpot.is_some() { ttft + 3.0 } else { ttft };
    RequestRecord { start: START + nanos_of(arrival), ttft: Some(ttft), tpot, duration, ..Default::default() }
}

/// Five requests a second for 60 s. In every other ten seconds, they miss both of `CHAT`'s limits.
fn slow_in_spells() -> Vec<RequestRecord> {
    let nth = |n: u32| {
        let (ttft, tpot) = if (n / 50).is_multiple_of(2) { (0.45, 0.04) } else { (0.55, 0.06) };
        request(1.0 + f64::from(n) / 5.0, ttft, Some(tpot))
    };
    (0..300).map(nth).collect()
}

impl Rig {
    fn scrape(&mut self, recount: &mut Recount, times: u32) -> &mut Self {
        for _ in 0..times {
            self.feed(recount.page_at(self.now + SECOND));
        }
        self
    }

    fn scrape_to_the_end(&mut self, recount: &mut Recount) -> Snapshot {
        while !recount.is_done() {
            self.scrape(recount, 1);
        }
        self.scrape(recount, 3).snapshot()
    }
}

#[test]
fn counters_start_at_zero_and_only_estimates_are_marked_derived() {
    let snapshot = Rig::new(CHAT).scrape(&mut Recount::new(&[]), 1).snapshot();
    for (criterion, source) in [("ttft", "server"), ("tpot", "server"), ("all", "derived")] {
        let attributes =
            [(SLO_NAME, "chat"), (SLO_CRITERION, criterion), (SOURCE, source), (names::MODEL, "m")];
        assert_eq!([SLO_JUDGED, SLO_MET].map(|name| number(&snapshot, name, &attributes)), [Some(0.0); 2]);
    }
    assert_eq!(sources(&snapshot, "duration"), [""; 0]);
    assert_eq!(number(&snapshot, SLO_TARGET, &[(SLO_NAME, "chat")]), Some(0.95));
    let between = Rig::new(BETWEEN_BOUNDS).scrape(&mut Recount::new(&[]), 1).snapshot();
    assert_eq!(sources(&between, "ttft"), ["derived"]);
}

#[test]
fn what_a_server_cannot_tell_or_no_objective_asks_is_absent() {
    let only_ttft = histogram("vllm:time_to_first_token_seconds", [0, 0, 0], 0);
    let snapshot = Rig::new(CHAT).feed(&only_ttft).snapshot();
    assert_eq!(["ttft", "tpot", "all"].map(|criterion| sources(&snapshot, criterion).len()), [1, 0, 0]);
    for yaml in ["", "objectives: [{name: chat, ttft: 1s, models: [other*]}]"] {
        let snapshot = Rig::new(yaml).feed(&only_ttft).snapshot();
        assert!(!snapshot.points.iter().any(|point| point.metric.name.starts_with("inference.slo.")));
    }
}

#[test]
fn misses_that_come_together_fall_on_the_same_requests() {
    let snapshot = Rig::new(CHAT).scrape_to_the_end(&mut Recount::new(&slow_in_spells()));
    assert_eq!([counts(&snapshot, "ttft"), counts(&snapshot, "tpot")], [(300, 150); 2]);
    // Multiplying the shares would give 75. Only the five intervals in which a spell ends are in doubt.
    let (judged, met) = counts(&snapshot, "all");
    assert!(judged == 300 && (144..=150).contains(&met), "{met} of {judged}");
}

#[test]
fn aborted_requests_do_not_shift_the_pairing_ever_further() {
    let mut requests = slow_in_spells();
    // The first tokens of fifty requests that never finish: as many as one spell has.
    requests.extend((0..50).map(|_| RequestRecord { duration: 1e6, ..request(1.0, 0.45, None) }));
    let snapshot = Rig::new(CHAT).scrape(&mut Recount::new(&requests), 70).snapshot();
    assert_eq!(counts(&snapshot, "ttft"), (350, 200));
    // Pairing strictly in order would be one spell off, and give 50. Each spell may lose two intervals.
    let (judged, met) = counts(&snapshot, "all");
    assert!(judged == 300 && (120..=160).contains(&met), "{met} of {judged}");
}

#[test]
fn a_request_without_a_tpot_meets_that_limit() {
    let requests = [request(1.0, 0.2, None), request(1.1, 0.7, None), request(3.0, 0.2, Some(0.06))];
    let snapshot = Rig::new(CHAT).scrape_to_the_end(&mut Recount::new(&requests));
    assert_eq!(
        ["ttft", "tpot", "all"].map(|criterion| counts(&snapshot, criterion)),
        [(3, 2), (3, 2), (3, 1)]
    );
}

/// A page on which every TPOT is 2 s.
fn slow_tpots(tpots: u64, finishes: u64) -> String {
    histogram("vllm:request_time_per_output_token_seconds", [0, tpots, tpots], 2 * tpots)
        + &histogram("vllm:e2e_request_latency_seconds", [0, finishes, finishes], 4 * finishes)
}

#[test]
fn a_family_that_is_a_scrape_ahead_or_behind_changes_no_verdict() {
    let page = slow_tpots;
    for torn in [page(1, 0), page(0, 1)] {
        let mut rig = Rig::new("objectives: [{name: chat, tpot: 1s}]");
        let snapshot = rig.feed(page(0, 0)).feed(torn).feed(page(1, 1)).feed(page(1, 1)).snapshot();
        assert_eq!([counts(&snapshot, "tpot"), counts(&snapshot, "all")], [(1, 0); 2]);
    }
}

#[test]
fn a_tpot_that_lags_on_several_pages_is_not_taken_for_a_request_without_one() {
    let mut rig = Rig::new("objectives: [{name: chat, tpot: 1s}]");
    for (tpots, finishes) in [(0, 0), (2, 3), (5, 6), (7, 8), (9, 9)] {
        rig.feed(slow_tpots(tpots, finishes));
    }
    assert_eq!([counts(&rig.snapshot(), "tpot"), counts(&rig.snapshot(), "all")], [(9, 0); 2]);
}

#[test]
fn a_span_whose_duration_lies_across_a_bound_still_gives_its_verdict() {
    let counted = RequestRecord { duration: 1.0001, ..request(1.0, 0.2, Some(0.04)) };
    let mut recount = Recount::new(std::slice::from_ref(&counted));
    let mut rig = Rig::new(&format!("{CHAT}spans: {{listen: '127.0.0.1:4317'}}"));
    rig.scrape(&mut recount, 3);
    rig.engine.add_request(&RequestRecord { duration: 0.9999, ..counted }, rig.now);
    let snapshot = rig.scrape(&mut recount, 20).snapshot();
    assert_eq!(rig.drops(DropReason::UnmatchedSpan), 1);
    assert_eq!(["ttft", "tpot", "all"].map(|criterion| counts(&snapshot, criterion)), [(1, 1); 3]);
}

#[test]
fn a_restart_at_any_scrape_changes_no_point() {
    let slo_points = |restarts: bool| {
        let mut recount = Recount::new(&slow_in_spells());
        let mut rig = Rig::new(CHAT);
        while !recount.is_done() {
            rig.scrape(&mut recount, 1);
            if restarts {
                rig.restart();
            }
        }
        let mut points = rig.snapshot().points;
        points.retain(|point| point.metric.name.starts_with("inference.slo."));
        points
    };
    assert_eq!(slo_points(false).len(), 7);
    assert_eq!(slo_points(true), slo_points(false));
}

#[test]
fn a_reload_keeps_the_totals_and_changes_a_series_once_at_most() {
    let requests: Vec<_> = (0..40).map(|n| request(1.0 + f64::from(n), 0.6, Some(0.04))).collect();
    let mut recount = Recount::new(&requests);
    let mut rig = Rig::new(CHAT);
    rig.scrape(&mut recount, 1);
    for (limit, met, expected) in [
        ("500ms", 0, &["server"][..]),
        ("1s", 10, &["server"]),
        ("900ms", 20, &["derived", "server"]),
        ("500ms", 20, &["derived", "server"]),
    ] {
        rig.reconfigure(&CHAT.replace("500ms", limit));
        let snapshot = rig.scrape(&mut recount, 10).snapshot();
        assert_eq!(counts(&snapshot, "ttft").1, met, "{limit}");
        assert_eq!(sources(&snapshot, "ttft"), expected, "{limit}");
    }
    let snapshot = rig.scrape_to_the_end(&mut recount);
    assert_eq!(number(&snapshot, SLO_JUDGED, &[(SLO_CRITERION, "ttft"), (SOURCE, "server")]), Some(20.0));
    assert_eq!(counts(&snapshot, "all"), (40, 20));
    rig.reconfigure("");
    assert_eq!(rig.scrape(&mut recount, 1).snapshot().named(SLO_JUDGED).count(), 0);
}

#[test]
fn objectives_work_while_their_histograms_are_switched_off() {
    let mut rig = Rig::new(&format!("{CHAT}metrics: {{groups: {{latency: false}}, exclude: ['*.target']}}"));
    let snapshot = rig.scrape_to_the_end(&mut Recount::new(&slow_in_spells()));
    assert_eq!(counts(&snapshot, "tpot"), (300, 150));
    assert_eq!([names::TPOT, SLO_TARGET].map(|name| snapshot.named(name).count()), [0, 0]);
    assert!(rig.engine.refines(true));
}

/// How many of the requests met each of `BETWEEN_BOUNDS`' limits, and all of them.
fn truly_met(requests: &[RequestRecord]) -> [usize; 4] {
    let mut met = [0; 4];
    for request in requests {
        let each = [request.ttft <= Some(0.13), request.tpot <= Some(0.031), request.duration <= 6.2];
        for (count, is_met) in met.iter_mut().zip(each.into_iter().chain([each == [true; 3]])) {
            *count += usize::from(is_met);
        }
    }
    met
}

const CRITERIA: [&str; 4] = ["ttft", "tpot", "duration", "all"];

fn trial(flavor: Flavor, workload: &str) -> Trial {
    let (_, workload) = Workload::suite().into_iter().find(|(name, _)| *name == workload).unwrap();
    Trial::new(flavor, workload, 7, 30.0)
}

#[test]
fn with_spans_every_count_is_exact() {
    let setup = setup(&format!("{BETWEEN_BOUNDS}spans: {{hold: 5m}}"));
    for workload in ["cache hits", "two tenants"] {
        let outcome =
            Trial { span_sampling: Some(1), ..trial(Flavor::Vllm, workload) }.run(&setup, |_| ()).unwrap();
        let snapshot = outcome.engine.snapshot(Layout::Server, 0);
        let expected = truly_met(&outcome.truth).map(|met| (outcome.truth.len(), met));
        assert_eq!(CRITERIA.map(|criterion| counts(&snapshot, criterion)), expected, "{workload}");
    }
}

#[test]
fn each_request_is_judged_once_and_no_count_contradicts_another() {
    let setup = setup(BETWEEN_BOUNDS);
    for (flavor, span_sampling) in [(Flavor::Vllm, None), (Flavor::Vllm, Some(3)), (Flavor::Jetstream, None)]
    {
        let mut before = [(0, 0); 4];
        let never_falls = |engine: &Engine| {
            let snapshot = engine.snapshot(Layout::Server, 0);
            let now = CRITERIA.map(|criterion| counts(&snapshot, criterion));
            for ((judged, met), (was_judged, was_met)) in now.into_iter().zip(before) {
                assert!(was_met <= met && was_judged - was_met <= judged - met, "{before:?} to {now:?}");
            }
            before = now;
        };
        let outcome =
            Trial { span_sampling, ..trial(flavor, "cache hits") }.run(&setup, never_falls).unwrap();
        let snapshot = outcome.engine.snapshot(Layout::Server, 0);
        let all = CRITERIA.map(|criterion| counts(&snapshot, criterion));
        let [.., (finished, met_all)] = all;
        assert_eq!(finished, outcome.truth.len(), "{flavor:?}");
        assert!(
            all.iter().all(|(judged, met)| *judged == finished && met_all <= *met),
            "{flavor:?}: {all:?}"
        );
        let misses: usize = all[..3].iter().map(|(judged, met)| judged - met).sum();
        assert!(finished - met_all <= misses, "{flavor:?}: {all:?}");
    }
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
#[cfg(feature = "internals")]
fn shared_gpu_runs_give_goodput_within_one_and_a_half_points() {
    use crate::sim::gpu_runs::read_runs;
    let folder = PathBuf::from(std::env::var_os("INFERTAP_SHARED").unwrap()).join("public-files/gpu-runs");
    let runs = read_runs(&folder).unwrap();
    assert!(runs.len() >= 12);
    let scores: Vec<_> = runs.iter().map(|run| run.score(&setup("")).unwrap()).collect();
    crate::sim::accuracy::print_scores(&runs, &scores);
    let error = crate::sim::trial::mean(scores.iter().map(|scores| scores.goodput[0].abs())).unwrap();
    assert!(error <= 0.015, "{error}");
}

#[test]
fn a_limit_on_a_latency_that_the_server_never_gives_is_named() {
    let warnings = |yaml: &str, page: &str| Rig::new(yaml).feed(page).engine.unused_settings().to_vec();
    let llama = "llamacpp:requests_processing 1\nllamacpp:tokens_predicted_total 5\n";
    let found = warnings(CHAT, llama);
    assert!(
        matches!(&found[..], [only] if only.contains("`chat`") && only.contains("no ttft or tpot;")),
        "{found:?}"
    );

    let tgi = "tgi_request_success 3\ntgi_queue_size 0\ntgi_batch_current_size 1\n";
    assert_eq!(warnings(CHAT, tgi).len(), 1);
    for (yaml, page) in [
        ("objectives: [{name: chat, duration: 5s}]", tgi),
        ("objectives: [{name: chat, models: [other], ttft: 1s}]", llama),
        (BETWEEN_BOUNDS, "DCGM_FI_DEV_POWER_USAGE{gpu=\"0\"} 70\n"),
        (BETWEEN_BOUNDS, "vllm:num_requests_running{model_name=\"m\"} 0\n"),
    ] {
        assert_eq!(warnings(yaml, page), [""; 0], "{yaml} on {page}");
    }
}
