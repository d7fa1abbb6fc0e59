//! The settings that choose which series go out: `profile`, `include`, `buckets` and the `compact` layout.

use std::collections::BTreeSet;

use super::*;
use crate::config::Limits;
use crate::model::{Histogram, Value};
use crate::scrape::recording::{Recording, replay};

const ESSENTIAL: &str = "metrics: {profile: essential}";
const WITH_OBJECTIVE: &str = "objectives: [{name: chat, ttft: 500ms, tpot: 50ms}]";

fn metric_names(snapshot: &Snapshot) -> BTreeSet<&str> {
    snapshot.points.iter().map(|point| point.metric.name.as_str()).collect()
}

fn buckets(rig: &Rig, name: &str, layout: Layout) -> Histogram {
    match &point(&rig.engine.snapshot(layout, rig.now), name, &[]).unwrap().value {
        Value::Histogram(histogram) => histogram.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn one_vllm_model_with_an_objective_stays_within_the_budget() {
    let mut rig = Rig::new(&format!("{ESSENTIAL}\n{WITH_OBJECTIVE}")).counting_from_zero();
    rig.feed(real_page());
    assert_eq!(rig.number(names::SLO_JUDGED, &[(names::SLO_CRITERION, "ttft")]), Some(165.0));
    for (layout, budget) in [(Layout::Exponential, 40), (Layout::Compact, 150)] {
        let points = rig.engine.snapshot(layout, rig.now).points;
        // Prometheus adds `target_info`.
        let series = points.iter().map(|point| point.value.prometheus_series()).sum::<usize>() + 1;
        assert!(series <= budget, "{layout:?}: {series}");
    }
}

#[test]
fn essential_is_what_the_dashboard_and_the_rules_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring/source/metrics.py");
    let source = std::fs::read_to_string(path).unwrap();
    let declared: Vec<&str> = source.lines().filter(|line| line.contains("= Metric(\"")).collect();
    let name = |line: &&str| line.split('"').nth(1).unwrap().to_owned();
    let of_servers: BTreeSet<_> =
        declared.iter().map(name).filter(|it| !it.starts_with("infertap.")).collect();
    assert_eq!(of_servers, names::ESSENTIAL.map(String::from).into());
    let mean_only: Vec<_> = declared.iter().filter(|line| line.contains("mean_only")).map(name).collect();
    assert_eq!(mean_only, [names::QUEUE_TIME]);
}

#[test]
fn what_essential_keeps_has_the_same_values_on_every_server() {
    let of = |folder: &std::path::Path, yaml: &str| {
        let recording = Recording::open(folder, &Limits::default()).unwrap();
        let replayed = replay(recording, &setup(yaml), |_, _| ()).unwrap();
        let mut points = replayed.engine.snapshot(Layout::Compact, replayed.end).points;
        for point in &mut points {
            if let (Value::Histogram(histogram), names::QUEUE_TIME) = (&mut point.value, &*point.metric.name)
            {
                *histogram = histogram.with_bounds(&[].into());
            }
        }
        points
    };
    for entry in fixture("recordings").read_dir().unwrap() {
        let folder = entry.unwrap().path();
        let mut expected = of(&folder, WITH_OBJECTIVE);
        expected.retain(|point| {
            names::ESSENTIAL.contains(&&*point.metric.name) || point.metric.name == names::TARGET_INFO
        });
        assert_eq!(of(&folder, &format!("{ESSENTIAL}\n{WITH_OBJECTIVE}")), expected, "{folder:?}");
    }
}

#[test]
fn include_adds_to_essential_and_narrows_full_and_exclude_wins() {
    let of = |yaml: &str| Rig::new(yaml).feed(real_page()).snapshot();
    let (essential, more) = (of(ESSENTIAL), of("metrics: {profile: essential, include: ['*.prefill_*']}"));
    let added = &metric_names(&more) - &metric_names(&essential);
    assert_eq!(added, ["inference.request.prefill_time"].into());
    let few = of("metrics: {include: ['inference.prefix_cache.*', inference.tokens], exclude: ['*.hits']}");
    assert_eq!(metric_names(&few), [names::PREFIX_QUERIES, names::TOKENS, names::TARGET_INFO].into());
}

#[test]
fn essential_keeps_only_the_mean_of_queue_time_unless_it_is_named() {
    let page = histogram("vllm:request_queue_time_seconds", [2, 3, 4], 12) + IDLE;
    for (yaml, layout, counts) in [
        (ESSENTIAL, Layout::Exponential, &[4][..]),
        (ESSENTIAL, Layout::Server, &[2, 1, 1]),
        ("metrics: {profile: essential, include: ['*.queue_time']}", Layout::Compact, &[2, 1, 1]),
        ("metrics: {profile: essential, buckets: {'*.queue_time': [5]}}", Layout::Compact, &[3, 1]),
    ] {
        let mut rig = Rig::new(yaml).counting_from_zero();
        let histogram = buckets(rig.feed(&page), names::QUEUE_TIME, layout);
        assert_eq!((&*histogram.counts, histogram.totals.sum()), (counts, Some(12.0)), "{yaml}");
    }
}

#[test]
fn own_bounds_are_filled_by_estimate_and_a_reload_keeps_the_totals() {
    let page =
        |count: u64| histogram("vllm:time_to_first_token_seconds", [0, count, count], 2 * count) + IDLE;
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(page(1));
    rig.reconfigure("metrics: {buckets: {'gen_ai.*': [9], gen_ai.server.time_to_first_token: [1, 2.7, 5]}}");
    rig.feed(page(2)).restart();
    rig.feed(page(3));
    for layout in [Layout::Explicit, Layout::Compact] {
        let histogram = buckets(&rig, names::TTFT, layout);
        // Each request was alone in its scrape, so the sum shows that it took 2 s.
        assert_eq!((&*histogram.bounds, &*histogram.counts), (&[1.0, 2.7, 5.0][..], &[0, 3, 0, 0][..]));
    }
    assert_eq!(*buckets(&rig, names::TTFT, Layout::Server).bounds, [1.0, 5.0]);
    rig.reconfigure("");
    let usual = buckets(rig.feed(page(4)), names::TTFT, Layout::Explicit);
    assert_eq!((usual.bounds.len(), usual.totals.count, usual.totals.sum()), (80, 4, Some(8.0)));
}

#[test]
fn a_glob_that_can_match_nothing_is_named_with_what_was_meant() {
    for (metrics, meant) in [
        ("exclude: ['vllm:*']", "goes out as"),
        ("include: ['vllm_prompt_tokens_total']", "`inference.tokens`"),
        ("refine: ['vllm:request_queue*']", "`inference.request.queue_time`"),
        ("refine: [inference.tokens]", "no output histogram"),
        ("exclude: [inference.tokns]", "`inference.tokens`"),
        ("buckets: {gen_ai_server_request_duration_seconds: [1]}", "`gen_ai.server.request.duration`"),
        ("drop_attributes: [engine]", "`inference.engine.index`"),
        ("drop_attributes: [quantile]", "it is kept"),
    ] {
        let warnings = setup(&format!("metrics: {{{metrics}}}")).warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(meant)), "{metrics}: {warnings:?}");
    }
}

#[test]
fn a_glob_for_what_passes_through_is_held_to_the_page() {
    let mut rig = Rig::new(
        "metrics: {exclude: [vllm.novel, vllm.absent, 'process_*', 'triton.*'], drop_attributes: [k, lacking]}",
    );
    assert!(rig.setup.warnings.is_empty(), "{:?}", rig.setup.warnings);
    rig.feed(real_page() + "vllm:novel_total 1\nvllm:other_total{k=\"v\"} 1\n");
    let named: Vec<_> = rig.engine.unused_settings().iter().map(|it| it.split('`').nth(1).unwrap()).collect();
    assert_eq!(named, ["vllm.absent", "lacking"]);
}

#[test]
#[ignore = "needs INFERTAP_SHARED"]
#[cfg(feature = "internals")]
fn shared_gpu_runs_give_percentiles_within_each_budgets_error() {
    use crate::sim::gpu_runs::{LAYOUTS, read_runs};
    use crate::sim::trial::mean;
    let folder = PathBuf::from(std::env::var_os("INFERTAP_SHARED").unwrap()).join("public-files/gpu-runs");
    let runs = read_runs(&folder).unwrap();
    assert!(runs.len() >= 12);
    let scores: Vec<_> = runs.iter().map(|run| run.score(&setup(ESSENTIAL)).unwrap()).collect();
    for (layout, limit) in [(Layout::Exponential, 0.02), (Layout::Compact, 0.075)] {
        let index = LAYOUTS.iter().position(|it| *it == layout).unwrap();
        let errors = scores.iter().flat_map(|scores| &scores.percentiles[index].whole);
        let error = mean(errors.flatten().copied()).unwrap();
        assert!(error <= limit, "{layout:?}: {error}");
    }
}
