//! Past a limit, the excess is counted and the rest carries on.

use super::*;

/// `count` series of one family, each new in this `round`.
pub(super) fn flood(family: &str, label: &str, round: usize, count: usize) -> String {
    (0..count).map(|n| format!("{family}{{{label}=\"{round}-{n}\"}} 1\n")).collect()
}

#[test]
fn a_long_line_costs_only_itself() {
    let long = format!("vllm:num_requests_waiting{{model_name=\"{}\"}} 1\n", "x".repeat(2000));
    let mut rig = Rig::new("limits: {max_line_bytes: 1KiB}");
    rig.feed(long.clone() + &tokens(5)).feed(long + &tokens(8));
    assert_eq!((rig.tokens(), rig.number(names::WAITING, &[])), (Some(3.0), None));
    assert_eq!(rig.drops(DropReason::LongLine), 2);
}

#[test]
fn too_many_labels_cost_only_their_series() {
    let wide = |labels| {
        let labels: String = (0..labels).map(|n| format!("l{n}=\"v\",")).collect();
        format!("vllm:generation_tokens_total{{{labels}}} 500\n")
    };
    let mut rig = Rig::new("limits: {max_labels: 8}");
    rig.feed(wide(9) + IDLE).feed(wide(9) + &tokens(8));
    assert_eq!((rig.tokens(), rig.number(names::TOKENS, &[OUTPUT])), (Some(8.0), None));
    assert_eq!((rig.drops(DropReason::TooManyLabels), rig.drops(DropReason::TooManySeries)), (2, 0));
    rig.reconfigure("limits: {max_labels: 9}");
    assert_eq!(rig.feed(wide(9)).number(names::TOKENS, &[OUTPUT]), Some(0.0));
}

#[test]
fn junk_never_displaces_mapped_series() {
    let names: String = (0..10_000).map(|n| format!("junk_{n} 1\n")).collect();
    for junk in [
        flood("junk_total", "path", 0, 500),
        flood("vllm:lora_requests_info", "running_lora_adapters", 0, 500),
        flood("http_requests_total", "handler", 0, 500),
        names,
    ] {
        let mut rig = Rig::new("{limits: {max_series: 100}, metrics: {groups: {runtime: true}}}");
        rig.feed(junk.clone() + &tokens(5)).feed(junk + &tokens(8));
        assert_eq!(rig.tokens(), Some(3.0));
        assert!(rig.engine.series_count() <= 150 && rig.drops(DropReason::TooManySeries) >= 800);
    }
}

#[test]
fn one_family_may_use_all_the_room() {
    let mut rig = Rig::new("limits: {max_series: 100}");
    rig.feed(flood("vllm:num_requests_waiting", "model_name", 0, 130));
    assert_eq!(rig.snapshot().named(names::WAITING).count(), 100);
    assert_eq!(rig.drops(DropReason::TooManySeries), 30);
}

#[test]
fn a_series_that_waited_for_room_starts_from_a_baseline() {
    let mut rig = Rig::new("limits: {max_series: 100}");
    rig.feed(flood("vllm:num_requests_waiting", "model_name", 0, 100)).feed(tokens(5000));
    assert_eq!(rig.tokens(), None);
    rig.feed_after(20, tokens(5001)).feed(tokens(5002)).feed(tokens(5005));
    assert_eq!(rig.tokens(), Some(3.0));
}

#[test]
fn old_series_and_their_streams_expire() {
    let mut rig = Rig::new("");
    rig.feed(tokens(5) + &flood("junk_total", "path", 0, 50)).feed_after(500, IDLE);
    assert_eq!((rig.engine.series_count(), rig.snapshot().named("vllm.junk").count()), (52, 50));
    rig.feed_after(200, IDLE);
    assert_eq!((rig.engine.series_count(), rig.snapshot().named("vllm.junk").count()), (1, 0));
    assert_eq!(rig.tokens(), Some(0.0));
    assert_eq!(rig.feed_after(3600, IDLE).tokens(), None);
}

#[test]
fn a_total_that_was_never_delivered_outlasts_its_series() {
    let mut rig = Rig::new("");
    rig.feed(tokens(5)).feed(tokens(9));
    rig.now += 86_400 * SECOND;
    rig.feed(IDLE).engine.after_export(START);
    assert_eq!(rig.tokens(), Some(4.0));
}
