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

/// The page with each line that has `label` repeated for so many values of it.
pub(super) fn multiplied(fixture_path: &str, label: &str, times: usize) -> String {
    let (name, _) = label.split_once('=').unwrap();
    let mut page = String::new();
    for line in std::fs::read_to_string(fixture(fixture_path)).unwrap().lines() {
        for copy in 0..if line.contains(label) { times } else { 1 } {
            page += &(line.replace(label, &format!("{name}=\"{copy}\"")) + "\n");
        }
    }
    page
}

#[test]
fn the_default_limits_take_the_largest_real_servers_whole() {
    let vllm = multiplied("recordings/vllm-0.35.0/scrapes/0108.prom", "engine=\"0\"", 256)
        .replace("tiny-llama", "deepseek-ai/DeepSeek-R1-0528-FP4");
    let triton = multiplied("recordings/triton-2.51.0/scrapes/0069.prom", "model=\"classifier\"", 200);
    for (page, least_series) in [(vllm, 256 * 40), (triton, 200 * 15)] {
        let mut rig = Rig::new("");
        assert!(page.len() < rig.setup.settings.limits.max_body_bytes);
        // What one target gets in the Helm chart's container of 128 MiB.
        rig.engine.allow_memory(Some(crate::budget::Shares::new(102 << 20, Vec::new(), 0).allowance(0)));
        rig.feed(page);
        assert_eq!(rig.engine.drops().iter().collect::<Vec<_>>(), []);
        assert!(rig.engine.series_count() > least_series);
    }
}

#[test]
fn a_flood_keeps_to_its_allowance_and_shedding_keeps_what_came_before_it() {
    let floods = |round| {
        flood("vllm:generation_tokens_total", "model_name", round, 2000)
            + &flood("junk_total", "path", round, 2000)
    };
    let mut rig = Rig::new("");
    rig.engine.allow_memory(Some(1 << 20));
    rig.feed(tokens(5)).feed(tokens(6));
    for round in 0..3 {
        rig.feed(floods(round) + &tokens(8));
        assert!(rig.engine.is_short_of_memory() && rig.engine.footprint() <= 1 << 20);
    }
    assert!(rig.drops(DropReason::MemoryLimit) > 9000 && rig.drops(DropReason::TooManySeries) == 0);

    rig.engine.shed_to(200_000);
    assert!(rig.engine.footprint() <= 200_000);
    rig.engine.allow_memory(Some(200_000));
    assert_eq!(rig.feed(floods(2) + &tokens(15)).tokens(), Some(10.0));

    rig.engine.allow_memory(None);
    assert!(!rig.feed(floods(2) + &tokens(15)).engine.is_short_of_memory());
}
