use super::*;
use crate::engine::latency::runs::sum_of;
use crate::model::Histogram;
use crate::state::record;

fn placed(placer: &mut Placer, bounds: &[f64], counts: &[u64], sum: Option<f64>) -> Vec<(f64, u64)> {
    let mut runs = Vec::new();
    placer.place(bounds, counts, sum, &mut |value, times| runs.push((value, times)));
    runs
}

#[test]
fn a_lone_request_is_its_sum() {
    for (counts, sum) in [([1, 0, 0], 0.004), ([0, 1, 0], 0.41), ([0, 1, 0], 0.5), ([0, 0, 1], 214.0)] {
        assert_eq!(placed(&mut Placer::default(), &[0.3, 0.5], &counts, Some(sum)), [(sum, 1)]);
    }
}

#[test]
fn any_input_leaves_every_value_in_its_bucket_and_the_state_sound() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut placer = Placer::default();
    for round in 0..4000 {
        let is_extreme = round % 3 == 0;
        let number = |random: &mut fastrand::Rng| match random.u8(..12) {
            0 if is_extreme => 0.0,
            1 if is_extreme => -random.f64(),
            2 if is_extreme => [f64::MAX, f64::MIN_POSITIVE, 1.0, 1.0f64.next_up()][random.usize(..4)],
            _ => ((random.f64() - 0.5) * if is_extreme { 200.0 } else { 12.0 }).exp(),
        };
        let mut bounds: Vec<f64> = (0..random.usize(..8)).map(|_| number(&mut random)).collect();
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        let mut truth = Histogram::empty(bounds.into());
        let mut sum = 0.0;
        for _ in 0..random.usize(..6) {
            let value = number(&mut random);
            let times = random.u64(..) >> random.u32(..64).max(if is_extreme { 0 } else { 60 });
            truth.place(value, times);
            sum += value * times as f64;
        }
        let sum = [None, Some(f64::NAN), Some(f64::INFINITY), Some(number(&mut random))]
            .get(random.usize(..12))
            .copied()
            .unwrap_or(Some(sum));
        let mut ours = Histogram::empty(truth.bounds.clone());
        for (value, times) in placed(&mut placer, &truth.bounds, &truth.counts, sum) {
            assert!(value.is_finite() && times > 0, "{value} in {truth:?} {sum:?}");
            ours.place(value, times);
        }
        assert_eq!(ours, truth, "{sum:?}");
        let state = format!("{placer:?}");
        assert!(!state.contains("NaN") && !state.contains("inf"), "{truth:?} {sum:?} {state}");
    }
    assert!(prost::Message::encoded_len(&record::Placer::from(&placer)) < 500 + 256);
}

#[test]
fn the_work_does_not_grow_with_the_requests() {
    let pieces =
        |each: u64| placed(&mut Placer::default(), &[1.0, 2.5], &[each; 3], Some(each as f64 * 6.0)).len();
    assert!(pieces(1 << 50) <= 3 * cells::CELLS * 8);
}

#[test]
fn the_values_add_up_to_the_sums_over_time() {
    for (counts, sum) in [([2, 0, 0], 0.1), ([1, 1, 1], 9.0), ([40, 7, 0], 30.0), ([0, 300, 700], 214_000.0)]
    {
        let mut placer = Placer::default();
        let runs: Vec<_> =
            (0..20).flat_map(|_| placed(&mut placer, &[1.0, 2.5], &counts, Some(sum))).collect();
        assert!((sum_of(&runs) / (20.0 * sum) - 1.0).abs() < 0.01, "{runs:?}");
    }
}

#[test]
fn single_requests_add_up_to_the_distribution_that_each_is_drawn_from() {
    let mut placer = Placer::default();
    let mut values = Vec::new();
    for _ in 0..200 {
        placer.spread(1.0, 0.25, 1, &mut |value, _| values.push(value));
    }
    values.sort_by(f64::total_cmp);
    // The 10th, 50th and 90th percentiles of the log-normal with that mean and variance.
    for (rank, truth) in [(20, 0.488), (100, 0.894), (180, 1.638)] {
        assert!((values[rank] / truth - 1.0).abs() < 0.05, "{} at {rank}", values[rank]);
    }
}
