//! `metrics.drop_attributes`: merged series follow their metric's rule, only grow, and lose nothing.

use super::*;
use crate::export::delta::DeltaTracker;
use crate::model::Value;

const OBJECTIVE: &str = "objectives: [{name: chat, ttft: 1s}]\nlimits: {series_ttl: 10s}\n";
const BY_ENGINE: &str = "metrics: {drop_attributes: [inference.engine.index]}";

/// An engine that has answered `count` requests, each of 10 tokens after 0.5 s.
fn engine(index: usize, count: u64) -> String {
    let lines = [
        tokens(10 * count),
        histogram("vllm:time_to_first_token_seconds", [count; 3], count as f64 / 2.0),
        histogram("vllm:request_prompt_tokens", [0, 0, count], 10 * count),
        format!("vllm:num_requests_waiting{{model_name=\"m\"}} {}\n", index + 1),
        format!("vllm:kv_cache_usage_perc{{model_name=\"m\"}} {}\n", (index + 1) as f64 / 4.0),
    ];
    lines.concat().replace("{model_name", &format!("{{engine=\"{index}\",model_name"))
}

fn page(counts: &[u64]) -> String {
    counts.iter().enumerate().map(|(index, count)| engine(index, *count)).collect()
}

#[test]
fn each_metric_is_merged_by_its_own_rule() {
    let mut rig = Rig::new(&format!("{OBJECTIVE}{BY_ENGINE}")).counting_from_zero();
    let snapshot = rig.feed(page(&[1, 2, 3])).feed(page(&[2, 3, 4])).snapshot();
    assert!(snapshot.points.iter().all(|point| point.attributes.get(names::ENGINE).is_none()));
    for (name, expected) in [
        (names::TOKENS, 90.0),
        (names::TTFT, 9.0),
        (names::INPUT_TOKENS, 9.0),
        (names::SLO_MET, 9.0),
        (names::SLO_TARGET, 0.99),
        (names::WAITING, 6.0),
        (names::WAITING_PEAK, 3.0),
        (names::KV_CACHE, 0.5),
        (names::KV_CACHE_PEAK, 0.75),
        (names::SATURATED_TIME, 3.0),
    ] {
        assert_eq!(point(&snapshot, name, &[]).map(size), Some(expected), "{name}");
    }
    for layout in [Layout::Server, Layout::Compact, Layout::Explicit, Layout::Exponential] {
        let snapshot = rig.engine.snapshot(layout, rig.now);
        let ttft = &point(&snapshot, names::TTFT, &[]).unwrap().value;
        assert!(ttft.is_sound() && ttft.totals().unwrap().sum() == Some(4.5), "{layout:?}");
    }
}

#[test]
fn one_engines_stall_shows_beside_anothers_progress() {
    let mut rig = Rig::new(BY_ENGINE);
    for count in 0..=5 {
        rig.feed(page(&[count, 0]));
    }
    assert_eq!(rig.number(names::STALL_TIME, &[]), Some(5.0));
}

#[test]
fn a_sum_keeps_what_an_engine_counted_before_it_left_and_ends_with_the_last() {
    let mut rig = Rig::new(&format!("{OBJECTIVE}{BY_ENGINE}")).counting_from_zero();
    let start = point(&rig.feed(page(&[1, 5])).snapshot(), names::TOKENS, &[]).unwrap().start;
    for _ in 0..3 {
        rig.feed_after(100, page(&[2]));
    }
    assert!(rig.engine.checkpoint.streams.values().all(|it| it.attributes.get(names::ENGINE) != Some("1")));
    assert_eq!((rig.tokens(), rig.number(names::SLO_JUDGED, &[])), (Some(70.0), Some(7.0)));
    assert_eq!(point(&rig.snapshot(), names::TOKENS, &[]).unwrap().start, start);
    for _ in 0..3 {
        rig.feed_after(100, IDLE);
    }
    assert_eq!((rig.tokens(), rig.number(names::SLO_JUDGED, &[])), (None, None));
}

#[test]
fn totals_arrive_exactly_once_through_resets_restarts_and_reloads() {
    const COUNTED: [(&str, f64); 4] =
        [(names::TOKENS, 10.0), (names::TTFT, 1.0), (names::INPUT_TOKENS, 1.0), (names::SLO_MET, 1.0)];
    let choices = [
        "",
        BY_ENGINE,
        "metrics: {drop_attributes: ['*']}",
        "metrics: {drop_attributes: [gen_ai.operation.name], exclude: ['*.busy_time']}",
    ]
    .map(|metrics| format!("{OBJECTIVE}{metrics}"));
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut settings = &choices[random.usize(..choices.len())];
        let mut rig = Rig::new(settings).counting_from_zero();
        let (mut counts, mut requests) = ([0; 2], 0);
        let (mut deltas, mut arrived) = (DeltaTracker::default(), [0.0; 4]);
        let mut latest: BTreeMap<(u64, Nanos), f64> = BTreeMap::new();
        for step in (0..40).rev() {
            match random.u8(..8) {
                0 | 1 => {
                    settings = &choices[random.usize(..choices.len())];
                    if random.bool() {
                        rig.reconfigure(settings);
                    } else {
                        rig.setup = setup(settings);
                        rig.restart();
                        rig.engine.count_new_series_whole();
                    }
                    rig.engine.advance(rig.now);
                }
                2 => {
                    counts = [0; 2];
                    rig.fail(ScrapeFailure::NoServer);
                }
                _ => {
                    for count in &mut counts {
                        let more = random.u64(..3);
                        *count += more;
                        requests += more;
                    }
                }
            }
            rig.feed(page(&counts));
            if step == 0 || random.u8(..3) == 0 {
                let snapshot = rig.snapshot();
                for point in snapshot.points.iter().filter(|point| !matches!(point.value, Value::Gauge(_))) {
                    let before = latest.insert((point.id, point.start), size(point));
                    assert!(before <= Some(size(point)), "seed {seed}: {point:?} fell");
                }
                let delta = deltas.advance(&snapshot, 0);
                for (arrived, (name, _)) in arrived.iter_mut().zip(COUNTED) {
                    *arrived += total(&delta, name, &[]);
                }
                rig.engine.after_export(rig.now);
            }
        }
        assert_eq!(arrived, COUNTED.map(|(_, each)| each * requests as f64), "seed {seed}");
        let has_engines = rig.snapshot().points.iter().any(|it| it.attributes.get(names::ENGINE).is_some());
        assert_eq!(has_engines, ![&choices[1], &choices[2]].contains(&settings), "seed {seed}");
    }
}
