//! Seeded faults against simulated servers, and seeded damage to real pages.

use std::collections::HashMap;

use fastrand::Rng;

use super::*;
use crate::model::Value;
use crate::sim::{Flavor, Server, Workload};

const FLAVORS: [Flavor; 3] = [Flavor::Vllm, Flavor::Triton, Flavor::Jetstream];

fn page_at(server: &mut Server, now: Nanos) -> String {
    server.advance_to(now);
    server.page()
}

/// Holds each snapshot to what any backend assumes.
#[derive(Default)]
struct Backend(HashMap<(u64, Nanos), f64>);

impl Backend {
    #[track_caller]
    fn take(&mut self, snapshot: &Snapshot) {
        for point in &snapshot.points {
            assert!(size(point).is_finite() && point.start < snapshot.time, "{point:?}");
            if let Value::Histogram(histogram) = &point.value {
                let in_buckets = histogram.counts.iter().copied().fold(0, u64::saturating_add);
                assert_eq!(in_buckets, histogram.totals.count, "{point:?}");
                assert!(histogram.bounds.is_sorted_by(|a, b| a < b), "{point:?}");
                assert!(
                    histogram.bounds.iter().chain(&histogram.totals.sum()).all(|number| number.is_finite())
                );
            }
            if !matches!(point.value, Value::Gauge(_)) {
                let before = self.0.insert((point.id, point.start), size(point));
                assert!(before.unwrap_or(0.0) <= size(point), "fell from {before:?}: {point:?}");
            }
        }
    }
}

#[test]
fn totals_are_exact_through_restarts_failed_scrapes_and_cut_pages() {
    let setup = setup("");
    for (seed, flavor) in (0..18).zip(FLAVORS.into_iter().cycle()) {
        let (mut random, mut rig, mut backend) =
            (Rng::with_seed(seed), Rig::of(setup.clone()), Backend::default());
        let mut expected = [0; 3];
        for _life in 0..3 {
            rig.fail(ScrapeFailure::NoServer);
            let mut server = Server::new(flavor, Workload::default(), random.u64(..), rig.now);
            rig.feed(page_at(&mut server, rig.now));
            for _ in 0..random.u32(5..20) {
                let page = page_at(&mut server, rig.now + SECOND);
                match random.u32(..8) {
                    0 => _ = rig.fail(ScrapeFailure::Inconclusive),
                    1 => _ = rig.offer(&page[..random.usize(..page.len())]),
                    2 => _ = rig.offer("<html>502</html>"),
                    3 => rig.restart(),
                    _ => _ = rig.feed_after(0, page),
                }
                backend.take(&rig.snapshot());
            }
            let last = page_at(&mut server, rig.now + SECOND);
            rig.feed(&last);
            let served = server.totals();
            // Triton counts a request as it accepts it.
            let accepted = last.lines().find(|line| line.starts_with("nv_inference_request_success"));
            let accepted = accepted.and_then(|line| line.rsplit(' ').next()?.parse().ok());
            let served = [accepted.unwrap_or(served.requests), served.input_tokens, served.output_tokens];
            for (total, more) in expected.iter_mut().zip(served) {
                *total += more;
            }
        }
        let snapshot = rig.snapshot();
        let found = [(names::FINISHED, &[][..]), (names::TOKENS, &[INPUT]), (names::TOKENS, &[OUTPUT])]
            .map(|(name, attributes)| total(&snapshot, name, attributes) as u64);
        assert!(expected[0] > 0);
        assert_eq!(found, expected, "{flavor:?}, seed {seed}");
    }
}

#[test]
fn a_restart_from_saved_state_changes_no_point() {
    let setup = setup("");
    for flavor in FLAVORS {
        let mut server = Server::new(flavor, Workload::default(), 7, START - 20 * SECOND);
        let (mut steady, mut restarted) = (Rig::of(setup.clone()), Rig::of(setup.clone()));
        for second in 1..=30 {
            let page = page_at(&mut server, START + second * SECOND);
            if second % 7 == 0 {
                restarted.restart();
            }
            steady.feed(&page);
            restarted.feed(&page);
        }
        assert!(total(&steady.snapshot(), names::TTFT, &[]) > 0.0);
        for layout in [Layout::Explicit, Layout::Exponential, Layout::Server] {
            let [steady, restarted] = [&steady, &restarted].map(|rig| rig.engine.snapshot(layout, rig.now));
            assert!(steady == restarted, "{flavor:?} {layout:?}");
        }
    }
}

fn mutated(page: &str, random: &mut Rng) -> Vec<u8> {
    const NUMBERS: [&str; 10] =
        ["NaN", "+Inf", "-Inf", "-1", "0", "1e308", "-1e308", "1e-320", "0.5", "1e15"];
    let mut lines: Vec<Vec<u8>> = page.lines().map(|line| line.into()).collect();
    for _ in 0..random.usize(1..40) {
        let (at, number) = (random.usize(..lines.len()), NUMBERS[random.usize(..NUMBERS.len())]);
        let text = String::from_utf8_lossy(&lines[at]).into_owned();
        let head = text.rsplit_once(' ').map_or("", |split| split.0);
        lines[at] = match random.u32(..7) {
            0 => Vec::new(),
            1 => lines[random.usize(..lines.len())].clone(),
            2 => text.replace("le=\"", &format!("le=\"{number}\",was=\"")).into(),
            3 => text.bytes().map(|byte| if random.u32(..30) == 0 { random.u8(..) } else { byte }).collect(),
            4 => format!("{head} {}", ["gauge", "counter", "summary", "histogram"][random.usize(..4)]).into(),
            _ => format!("{head} {number}").into(),
        };
    }
    lines.into_iter().flat_map(|line| line.into_iter().chain(*b"\n")).collect()
}

#[test]
fn mutated_pages_never_export_nan_or_a_falling_total() {
    let setup = setup("metrics: {synchronous_models: ['*'], refine: ['*']}");
    for (seed, flavor) in (0..12).zip(FLAVORS.into_iter().cycle()) {
        let (mut random, mut rig, mut backend) =
            (Rng::with_seed(seed), Rig::of(setup.clone()), Backend::default());
        let mut server = Server::new(flavor, Workload::default(), seed, START);
        for _ in 0..25 {
            _ = rig.offer(mutated(&page_at(&mut server, rig.now), &mut random));
            backend.take(&rig.snapshot());
            let exponential = rig.engine.snapshot(Layout::Exponential, rig.now);
            assert!(exponential.points.iter().all(|point| size(point).is_finite()));
            // Whatever a page led to, its record must pass as sound.
            rig.setup.engine(&rig.setup.settings.targets[0], rig.now).restore(rig.engine.save()).unwrap();
        }
    }
}
