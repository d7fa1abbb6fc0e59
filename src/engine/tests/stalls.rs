//! Stall time, for each engine, from the signs that its schema lists.

use std::path::Path;

use super::*;
use crate::engine::Work;
use crate::schema::tests::shared;
use crate::scrape::recording::{Recording, Step, replay};

/// The greatest stall time after each scrape.
fn recorded_stalls(folder: &Path) -> Vec<f64> {
    let setup = setup("");
    let mut times = Vec::new();
    let note = |engine: &Engine, _: Step| {
        let snapshot = engine.snapshot(Layout::Explicit, START);
        times.push(snapshot.named(names::STALL_TIME).map(size).fold(0.0, f64::max));
    };
    replay(Recording::open(folder, &setup.settings.limits).unwrap(), &setup, note).unwrap();
    times
}

fn stall_times(mut rig: Rig, pages: impl IntoIterator<Item = String>) -> Vec<f64> {
    pages.into_iter().map(|page| rig.feed(page).number(names::STALL_TIME, &[]).unwrap()).collect()
}

/// The page of an idle engine, whose frontend has taken `arrived` requests and ended `ended` calls.
fn frontend([arrived, ended]: [u64; 2]) -> String {
    tokens(5)
        + &histogram("vllm:request_render_duration_seconds", [arrived; 3], 0)
        + &format!(
            "http_requests_total{{handler=\"/v1/completions\",method=\"POST\",status=\"2xx\"}} {ended}\n"
        )
}

fn running(requests: u64) -> String {
    tokens(5) + &format!("vllm:num_requests_running{{model_name=\"m\",engine=\"0\"}} {requests}\n")
}

#[test]
fn a_drain_sees_running_requests_though_their_gauges_are_switched_off() {
    for settings in ["", "metrics: {exclude: [inference.requests.*, inference.engine.*]}"] {
        let mut rig = Rig::new(settings);
        assert_eq!(rig.feed(running(0)).engine.work_of_busy_page(), Work::Unclear, "{settings}");
        assert_eq!(rig.feed(running(2)).engine.work_of_busy_page(), Work::Pending, "{settings}");
    }
}

#[test]
fn a_drain_waits_for_requests_that_show_no_progress() {
    let mut rig = Rig::new("");
    let work: Vec<_> = (0..30).map(|_| rig.feed(running(2)).engine.work_of_busy_page()).collect();
    assert_eq!(work, [Work::Pending; 30]);
}

#[test]
fn a_hung_replica_shows_beside_a_healthy_one() {
    let rig = field_input("ray-replica-hang");
    let of = |name| ["r0", "r1"].map(|replica| rig.number(name, &[("ReplicaId", replica)]).unwrap());
    assert_eq!((of(names::STALL_TIME), of(names::KV_CACHE)), ([0.0, 5.0], [0.1, 0.98]));
}

#[test]
fn tensorrt_iterations_are_progress() {
    let mut rig = field_input("trtllm-false-stall");
    assert_eq!(rig.number(names::STALL_TIME, &[]), Some(0.0));
    let last = read_fixture("field/trtllm-false-stall/5.prom");
    assert_eq!(rig.feed(&last).feed(&last).number(names::STALL_TIME, &[]), Some(2.0));
}

#[test]
fn signs_count_though_their_metrics_are_switched_off() {
    let rig = Rig::new("metrics: {groups: {engine: false, cache: false}}");
    let pages = (0..6).map(|page| read_fixture(&format!("field/trtllm-false-stall/{page}.prom")));
    assert_eq!(stall_times(rig, pages), [0.0; 6]);
}

/// The engine was stopped from second 5 to second 40, and the second request came before second 7.
#[test]
fn an_engine_that_hangs_while_idle_is_stalled() {
    let times = recorded_stalls(&fixture("field/vllm-0.35.0-idle-hang"));
    let rounded: Vec<f64> = times.iter().map(|time| time.round()).collect();
    assert_eq!(rounded, [0.0, 0.0, 0.0, 0.0, 1.0, 8.0, 19.0, 33.0, 0.0, 0.0, 0.0]);
}

#[test]
fn abandoned_requests_are_no_stall() {
    let without_a_trace = [[7, 7], [8, 7], [8, 7], [8, 7], [8, 7], [8, 7]];
    let one_after_another = [[7, 7], [8, 7], [9, 8], [10, 9], [11, 11], [11, 11]];
    for counts in [without_a_trace, one_after_another] {
        assert_eq!(stall_times(Rig::new(""), counts.map(frontend)), [0.0; 6]);
    }
}

#[test]
fn a_restart_ends_the_stall_of_an_idle_engine() {
    let counts = [[700, 700], [703, 700], [703, 700], [1, 0], [1, 0]];
    assert_eq!(stall_times(Rig::new(""), counts.map(frontend)), [0.0, 0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn an_idle_engine_is_not_stalled_by_requests_that_another_one_answers() {
    let mut rig = Rig::new("");
    for step in 0..6 {
        let engine = |index: u64| {
            tokens(index * step).replace("model_name", &format!("engine=\"{index}\",model_name"))
        };
        rig.feed(
            engine(0) + &engine(1) + &histogram("vllm:request_render_duration_seconds", [5 * step; 3], 0),
        );
    }
    assert_eq!(
        ["0", "1"].map(|index| rig.number(names::STALL_TIME, &[(names::ENGINE, index)])),
        [Some(0.0); 2]
    );
}

#[test]
fn an_sglang_rank_is_watched_by_its_own_steps() {
    let mut rig = Rig::new("");
    for step in 0..=40 {
        let rank = |rank: u64| {
            format!(
                "sglang:num_running_reqs{{dp_rank=\"{rank}\"}} 2\n\
                 sglang:realtime_tokens_total{{dp_rank=\"{rank}\",mode=\"decode\"}} {}\n",
                rank * step
            )
        };
        rig.feed(rank(0) + &rank(1) + &format!("sglang:generation_tokens_total {step}\n"));
    }
    let of = |name| ["0", "1"].map(|rank| rig.number(name, &[(names::ENGINE, rank)]));
    assert_eq!(of(names::STALL_TIME), [Some(40.0), Some(0.0)]);
    assert_eq!(
        rig.number("sglang.realtime_tokens", &[("dp_rank", "1")]),
        Some(40.0),
        "it still passes through"
    );
    assert!(rig.snapshot().points.iter().all(|point| !point.metric.name.contains("sign")));
}

#[test]
fn progress_may_be_counted_by_a_label_that_the_queue_lacks() {
    let page = |count: u64| {
        format!("vllm:num_requests_running 1\nvllm:generation_tokens_total{{tenant=\"a\"}} {count}\n")
    };
    assert_eq!(stall_times(Rig::new(""), [1, 2, 3, 3, 3].map(page)), [0.0, 0.0, 0.0, 1.0, 2.0]);
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
fn shared_healthy_recordings_never_stall() {
    for entry in shared("recordings").read_dir().unwrap() {
        let folder = entry.unwrap().path();
        let longest = recorded_stalls(&folder).into_iter().reduce(f64::max).unwrap();
        assert!(longest < 3.0, "{folder:?}: {longest}");
    }
}
