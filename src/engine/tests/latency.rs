//! Request latencies from scrapes alone.

use super::{Rig, point, setup};
use crate::config::Layout;
use crate::model::names::{DURATION, REQUEST_LATENCIES, TPOT, TTFT};
use crate::model::time::SECOND;
use crate::model::{Histogram, Totals, Value};
use crate::sim::trial::{Outcome, Trial, mean};
use crate::sim::{Flavor, Workload};

pub const LAYOUTS: [Layout; 3] = [Layout::Explicit, Layout::Exponential, Layout::Server];
pub const SECONDS: &[f64] = &[0.3, 0.5, 1.0, 2.5, 5.0, 10.0];
pub const PER_TOKEN: &[f64] = &[0.01, 0.025, 0.05, 0.1];
pub const TOKENS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 100.0];

pub fn trial(flavor: Flavor, workload: &str, seconds: f64) -> Trial {
    let (_, workload) = Workload::suite().into_iter().find(|entry| entry.0 == workload).unwrap();
    Trial::new(flavor, workload, 4242, seconds)
}

pub fn run(trial: &Trial) -> Outcome {
    trial.run(&setup("{}"), |_| ()).unwrap()
}

/// The lines of a histogram that has observed `values`.
pub fn family(name: &str, labels: &str, bounds: &[f64], values: &[f64]) -> String {
    let bucket = |bound: &f64| {
        let below = values.iter().filter(|value| *value <= bound).count();
        format!("{name}_bucket{{{labels},le=\"{bound}\"}} {below}\n").replace("\"inf", "\"+Inf")
    };
    let buckets: String = bounds.iter().chain(&[f64::INFINITY]).map(bucket).collect();
    let (count, sum) = (values.len(), values.iter().sum::<f64>().abs().to_string().replace("inf", "+Inf"));
    format!(
        "# TYPE {name} histogram\n{buckets}{name}_count{{{labels}}} {count}\n{name}_sum{{{labels}}} {sum}\n"
    )
}

pub fn vllm(name: &str, bounds: &[f64], values: &[f64]) -> String {
    family(&format!("vllm:{name}"), r#"model_name="m""#, bounds, values)
}

pub fn durations(bounds: &[f64], values: &[f64]) -> String {
    vllm("e2e_request_latency_seconds", bounds, values)
}

pub fn value(rig: &Rig, metric: &str, layout: Layout) -> Value {
    point(&rig.engine.snapshot(layout, rig.now), metric, &[]).unwrap().value.clone()
}

pub fn explicit(value: Value) -> Histogram {
    let Value::Histogram(histogram) = value else { panic!("{value:?}") };
    histogram
}

pub fn quantile(rig: &Rig, metric: &str, q: f64) -> f64 {
    let Value::Exponential(histogram) = value(rig, metric, Layout::Exponential) else { panic!() };
    histogram.quantile(q).unwrap()
}

pub fn up_to(histogram: &Histogram, bound: f64) -> u64 {
    assert!(histogram.bounds.contains(&bound), "no bound at {bound}");
    histogram.counts[..=histogram.bucket_of(bound)].iter().sum()
}

#[track_caller]
pub fn assert_near(ours: f64, truth: f64, share: f64) {
    assert!((ours - truth).abs() <= share * truth, "{ours} is not within {share} of {truth}");
}

/// In every layout, and the buckets add up to the count.
#[track_caller]
pub fn assert_totals(outcome: &Outcome, metric: &str) {
    let truth = outcome.true_values(metric);
    for layout in LAYOUTS {
        let value = outcome.exported(metric, layout).unwrap();
        let totals = *value.totals().unwrap();
        let bucketed: u64 = match value {
            Value::Exponential(histogram) => histogram.buckets().map(|bucket| bucket.2).sum(),
            other => explicit(other).counts.iter().sum(),
        };
        assert_eq!([totals.count, bucketed], [truth.len() as u64; 2], "{metric}");
        assert_near(totals.sum().unwrap(), truth.iter().sum(), 1e-9);
    }
}

#[test]
fn percentiles_are_close_and_counts_exact_on_varied_traffic() {
    let cases = [
        ("light", 200.0),
        ("flood", 20.0),
        ("bursts", 100.0),
        ("overload", 60.0),
        ("fixed lengths", 60.0),
        ("two tenants", 90.0),
        ("cache hits", 90.0),
    ];
    let outcomes = cases.map(|(name, seconds)| run(&trial(Flavor::Vllm, name, seconds)));
    let error = |layout| {
        mean(outcomes.iter().map(|outcome| outcome.mean_error(&REQUEST_LATENCIES, layout).unwrap())).unwrap()
    };
    let errors = LAYOUTS.map(error);
    assert!(errors[0] < 0.028 && errors[1] < 0.02 && errors[2] > 0.1, "{errors:?}");

    for (outcome, metric) in
        outcomes.iter().flat_map(|outcome| REQUEST_LATENCIES.map(|metric| (outcome, metric)))
    {
        assert_totals(outcome, metric);
        let [ours, theirs] = [Layout::Explicit, Layout::Server]
            .map(|layout| explicit(outcome.exported(metric, layout).unwrap()));
        let truth = outcome.true_values(metric);
        for &bound in theirs.bounds.iter() {
            let below = truth.partition_point(|value| *value <= bound) as u64;
            assert_eq!([up_to(&ours, bound), up_to(&theirs, bound)], [below; 2], "{metric} at {bound}");
        }
    }
}

#[test]
fn rare_scrapes_still_beat_plain_interpolation() {
    for (seconds, bar) in [(5, 0.02), (15, 0.025), (100, 0.045)] {
        let outcome = run(&Trial { scrape_interval: seconds * SECOND, ..trial(Flavor::Vllm, "busy", 60.0) });
        let error = outcome.mean_error(&REQUEST_LATENCIES, Layout::Exponential).unwrap();
        assert!(error < bar, "{error} at {seconds} s");
    }
}

#[test]
fn buckets_only_grow_and_a_rerun_gives_the_same() {
    let history = || {
        let mut snapshots = Vec::new();
        let traced = Trial { span_sampling: Some(2), ..trial(Flavor::Vllm, "steady", 20.0) };
        traced
            .run(&setup("{}"), |engine| snapshots.push(LAYOUTS.map(|layout| engine.snapshot(layout, 0))))
            .unwrap();
        snapshots
    };
    let snapshots = history();
    assert!(snapshots == history());
    let cumulative = |value: &Value, bound: f64| match value {
        Value::Exponential(histogram) => {
            histogram.buckets().filter(|bucket| bucket.1 <= bound).map(|bucket| bucket.2).sum()
        }
        Value::Histogram(histogram) => histogram.counts[histogram.bucket_of(bound)],
        _ => 0,
    };
    for (then, now) in snapshots.windows(2).flat_map(|pair| pair[0].iter().zip(&pair[1])) {
        for metric in REQUEST_LATENCIES {
            let [then, now] = [then, now].map(|snapshot| &point(snapshot, metric, &[]).unwrap().value);
            let mut bounds = (-64..32).map(|step| (f64::from(step) / 8.0).exp2() * 1.000_001);
            assert!(bounds.all(|bound| cumulative(now, bound) >= cumulative(then, bound)));
        }
    }
}

#[test]
fn a_fast_service_is_not_reported_at_the_first_bound() {
    let mut rig = Rig::new("{}").counting_from_zero();
    rig.feed(durations(&[0.3], &[0.02; 100]));
    assert_near(quantile(&rig, DURATION, 0.5), 0.02, 0.1);
    assert_near(explicit(value(&rig, DURATION, Layout::Explicit)).quantile(0.5).unwrap(), 0.02, 0.15);
    assert_eq!(explicit(value(&rig, DURATION, Layout::Server)).quantile_bounds(0.99), Some((0.0, 0.3)));
}

#[test]
fn the_spread_within_one_bucket_is_learned_from_the_means() {
    let fast = Workload {
        rate: 30.0,
        step_time: 0.001,
        time_per_sequence: 0.0,
        time_per_prompt_token: 1e-6,
        ..Workload::default()
    };
    let outcome = run(&Trial::new(Flavor::Vllm, fast, 4242, 90.0));
    assert!(*outcome.true_values(DURATION).iter().nth_back(5).unwrap() < 0.3);
    let error = outcome.mean_error(&[DURATION], Layout::Exponential).unwrap();
    assert!(error < 0.09, "{error}");
}

#[test]
fn values_beyond_the_top_bound_are_placed_by_their_sum() {
    let values = [[20.0; 23].as_slice(), &[272.0; 77]].concat();
    let mut rig = Rig::new("{}").counting_from_zero();
    rig.feed(durations(&[10.0, 30.0], &values));
    assert!((120.0..400.0).contains(&quantile(&rig, DURATION, 0.6)));
    assert_eq!(up_to(&explicit(value(&rig, DURATION, Layout::Explicit)), 30.0), 23);

    let outcome = run(&trial(Flavor::Triton, "beyond the top bucket", 100.0));
    let [ours, plain] = [Layout::Exponential, Layout::Server]
        .map(|layout| outcome.mean_error(&[TTFT, DURATION], layout).unwrap());
    assert!(ours < 0.02 && plain > 0.4, "{ours} {plain}");
}

#[test]
fn every_server_has_the_same_explicit_bounds_and_its_own_bounds() {
    let outcomes =
        [Flavor::Vllm, Flavor::Triton, Flavor::Jetstream].map(|flavor| run(&trial(flavor, "light", 5.0)));
    let bounds = |metric, layout| {
        outcomes.each_ref().map(|outcome| explicit(outcome.exported(metric, layout).unwrap()).bounds)
    };
    for metric in REQUEST_LATENCIES {
        let [vllm, triton, jetstream] = bounds(metric, Layout::Explicit);
        assert!(vllm == triton && vllm == jetstream && vllm.len() <= 80);
    }
    // JetStream's is derived, so it has the convention's bounds.
    assert_eq!(
        bounds(DURATION, Layout::Server).map(|bounds| (bounds[0], bounds.len())),
        [(0.3, 21), (1.0, 10), (0.01, 14)]
    );
}

#[test]
fn totals_carry_on_when_an_upgrade_changes_the_bounds() {
    let mut rig = Rig::new("{}").counting_from_zero();
    rig.feed(durations(&[1.0, 2.5], &[0.4, 0.6, 2.0, 7.0]));
    rig.feed(durations(SECONDS, &[0.25])).feed(durations(SECONDS, &[0.25, 0.75, 3.0]));
    for layout in LAYOUTS {
        assert_eq!(value(&rig, DURATION, layout).totals(), Some(&Totals::new(7, Some(14.0))));
    }
    for layout in [Layout::Explicit, Layout::Server] {
        let histogram = explicit(value(&rig, DURATION, layout));
        assert_eq!([1.0, 2.5].map(|bound| up_to(&histogram, bound)), [4, 5]);
    }
    assert_eq!(*explicit(value(&rig, DURATION, Layout::Server)).bounds, *SECONDS);
}

#[test]
fn one_token_requests_have_no_tpot() {
    let old_vllm =
        Trial { without: &["request_time_per_output_token"], ..trial(Flavor::Vllm, "one token", 5.0) };
    for trial in [trial(Flavor::Vllm, "one token", 5.0), old_vllm, trial(Flavor::Triton, "one token", 5.0)] {
        let outcome = run(&trial);
        assert_totals(&outcome, TTFT);
        assert_totals(&outcome, DURATION);
        assert_totals(&outcome, TPOT);
        assert_eq!(outcome.exported(TPOT, Layout::Explicit).unwrap().totals().unwrap().count, 0);
    }
}

#[test]
fn zeros_are_taken_out_though_the_lengths_are_a_scrape_apart() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let tpots: Vec<f64> = (0..12).map(|_| [0.0, 0.0, 0.008, 0.03][random.usize(..4)]).collect();
        let lengths: Vec<f64> = tpots.iter().map(|tpot| if *tpot == 0.0 { 1.0 } else { 50.0 }).collect();
        let page = |tpot: usize, length: usize| {
            vllm("request_time_per_output_token_seconds", PER_TOKEN, &tpots[..tpot])
                + &vllm("request_generation_tokens", TOKENS, &lengths[..length])
        };
        let mut rig = Rig::new("{}").counting_from_zero();
        for (ahead, behind) in [(0, 0), (2, 1), (3, 3), (6, 4), (6, 6), (9, 7), (12, 10), (12, 12)] {
            rig.feed(if random.bool() { page(ahead, behind) } else { page(behind, ahead) });
        }
        let histogram = explicit(value(&rig, TPOT, Layout::Server));
        let count = |wanted: f64| tpots.iter().filter(|tpot| **tpot == wanted).count() as u64;
        assert_eq!(histogram.counts, [count(0.008), 0, count(0.03), 0, 0], "{tpots:?}");
        assert_near(histogram.totals.sum().unwrap(), tpots.iter().sum(), 1e-9);
    }
}
