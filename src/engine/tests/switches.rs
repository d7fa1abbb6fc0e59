//! What is switched off holds no memory, and comes back as a baseline.

use super::*;

const HITS: &str = "inference.prefix_cache.hits";

/// Its series began while we watched, so only the switch can make them baselines.
fn page(count: u64) -> String {
    let start = START / SECOND + 1;
    format!(
        "{}vllm:prefix_cache_hits_total{{model_name=\"m\"}} {count}\nvllm:novel_total {count}\n{}\
         vllm:num_requests_running{{model_name=\"other\"}} 0\nprocess_start_time_seconds {start}\n",
        tokens(count),
        histogram("vllm:request_generation_tokens", [0, 0, count], 9 * count)
    )
}

#[test]
fn what_is_switched_off_is_absent_and_returns_without_a_spike() {
    for (off, name) in [
        ("metrics: {groups: {cache: false}}", HITS),
        ("metrics: {exclude: ['inference.prefix_cache.*']}", HITS),
        ("metrics: {models: {exclude: [m]}}", HITS),
        ("metrics: {models: {include: [other]}}", HITS),
        ("metrics: {unmapped: drop}", "vllm.novel"),
        // Other metrics are composed from these two, so they are still read.
        ("metrics: {groups: {tokens: false}}", names::TOKENS),
        ("metrics: {groups: {tokens: false}}", names::OUTPUT_TOKENS),
    ] {
        for first in [off, ""] {
            let mut rig = Rig::new(first);
            rig.feed(page(100)).reconfigure(off);
            rig.feed(page(1000)).feed(page(2000));
            assert_eq!(point(&rig.snapshot(), name, &[]), None, "{off}");
            rig.reconfigure("");
            let snapshot = rig.feed(page(5000)).feed(page(5020)).snapshot();
            assert_eq!(point(&snapshot, name, &[]).map(size), Some(20.0), "{off} {name}");
        }
    }
}

#[test]
fn what_is_switched_off_holds_nothing() {
    let off = "metrics: {groups: {cache: false}, models: {exclude: ['0-*']}, unmapped: drop}";
    let unwanted = limits::flood("vllm:prefix_cache_hits_total", "engine", 1, 400)
        + &limits::flood("vllm:num_requests_waiting", "model_name", 0, 400)
        + &limits::flood("vllm:novel_total", "k", 0, 400);
    let held = |rig: &Rig| {
        (rig.engine.checkpoint.series.len(), rig.engine.checkpoint.streams.len(), rig.engine.plan.cells.len())
    };
    let (mut plain, mut switched) = (Rig::new(off), Rig::new(""));
    switched.feed(unwanted.clone() + &tokens(1)).reconfigure(off);
    switched.feed(unwanted + &tokens(2));
    assert_eq!(held(&switched), held(plain.feed(tokens(2))));
    assert_eq!((switched.tokens(), switched.drops(DropReason::TooManySeries)), (Some(1.0), 0));
}

#[test]
fn lines_that_are_switched_off_are_not_parsed() {
    let mut rig = Rig::new("metrics: {groups: {cache: false}, models: {exclude: [other]}}");
    rig.feed(page(1));
    let broken = "vllm:prefix_cache_hits_total{{{\nvllm:num_requests_running{model_name=\"other\",,,\n";
    assert!(!rig.offer(format!("{broken}{}", page(2))).unwrap().reshaped);
    assert_eq!(rig.drops(DropReason::BadLine), 0);
}

#[test]
fn a_switch_reaches_streams_whose_series_are_away_and_spares_the_rest() {
    let mut rig = Rig::new("");
    rig.feed(page(100)).feed(IDLE).reconfigure("metrics: {groups: {cache: false}}");
    assert_eq!((rig.feed(IDLE).number(HITS, &[]), rig.tokens()), (None, Some(100.0)));
    assert_eq!(rig.feed(page(130)).tokens(), Some(130.0));
}

#[test]
fn the_runtime_group_is_off_until_asked_for() {
    let page = format!("{IDLE}process_open_fds 12\n");
    assert_eq!(Rig::new("").feed(&page).number("process_open_fds", &[]), None);
    let mut rig = Rig::new("metrics: {groups: {runtime: true}}");
    assert_eq!(rig.feed(&page).number("process_open_fds", &[]), Some(12.0));
}
