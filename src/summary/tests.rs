use super::lengths::LengthBounds;
use super::testing::{START, ScrapedServer, engine};
use super::*;
use crate::model::time::SECOND;
use crate::model::{Histogram, Totals};
use crate::sim::{Flavor, MODEL, Workload, percentile};

/// The sum of these pages, each taken so many seconds after the start.
fn window(pages: &[(u64, String)]) -> Interval {
    let mut engine = engine(START);
    let mut tracker = IntervalTracker::new(START, START);
    let mut window = Interval::default();
    for (second, page) in pages {
        engine.ingest(page.as_bytes(), "text/plain", START + second * SECOND).unwrap();
        window.extend(&tracker.read(&engine, START + second * SECOND));
    }
    window
}

#[test]
fn a_window_agrees_with_what_each_simulated_server_did() {
    for flavor in [Flavor::Vllm, Flavor::Triton, Flavor::Jetstream] {
        let mut scraped = ScrapedServer::new(flavor, Workload::default());
        let mut tracker = IntervalTracker::new(START, START);
        let mut window = Interval::default();
        for _ in 0..60 {
            scraped.scrape_after(SECOND);
            window.extend(&tracker.read(&scraped.engine, scraped.now));
        }
        let figures = window.models.values().next().unwrap();
        let truth = scraped.server.totals();
        assert_eq!(window.models.len(), 1, "{flavor:?}");
        assert_eq!(window.rate(figures.output_tokens), Some(truth.output_tokens as f64 / 60.0), "{flavor:?}");
        assert_eq!(figures.input_tokens, Some(truth.input_tokens as f64), "{flavor:?}");
        let mut tpots: Vec<f64> =
            scraped.server.take_finished().iter().filter_map(|request| request.tpot).collect();
        tpots.sort_by(f64::total_cmp);
        let error = figures.tpot.as_ref().unwrap().quantile(0.5).unwrap() / percentile(&tpots, 0.5).unwrap();
        assert!((0.8..1.2).contains(&error), "{flavor:?}: {error}");
    }
}

#[test]
fn totals_from_before_the_tracker_are_not_counted() {
    let mut scraped = ScrapedServer::new(Flavor::Vllm, Workload::default());
    scraped.scrape_after(30 * SECOND);
    let before = scraped.server.totals().requests;
    let mut tracker = IntervalTracker::new(scraped.now, scraped.now);
    let mut window = tracker.read(&scraped.engine, scraped.now);
    scraped.scrape_after(10 * SECOND);
    window.extend(&tracker.read(&scraped.engine, scraped.now));
    let since = scraped.server.totals().requests - before;
    assert!(before > 0 && since > 0);
    assert_eq!(window.models[&Some(MODEL.into())].finished, Some(since as f64));
}

#[test]
fn a_gauge_is_weighted_by_time_and_a_batch_is_one_engines() {
    let page = |running: u32| {
        ["0", "1"].map(|engine| {
            format!("vllm:num_requests_running{{model_name=\"m\",engine=\"{engine}\"}} {running}\n")
        })
    };
    let window = window(
        &[(0, 0), (8, 0), (9, 10), (10, 10)].map(|(second, running)| (second, page(running).concat())),
    );
    let figures = &window.models[&Some("m".into())];
    assert_eq!((figures.running.last, figures.running.mean()), (Some(20.0), Some(3.0)));
    assert_eq!(figures.mean_batch_size(), Some(1.5));
    assert_eq!((figures.finished, figures.kv_cache.mean(), figures.prefix_hit_share()), (None, None, None));
}

#[test]
fn the_cpu_cache_is_read_under_either_name() {
    for name in ["cpu_cache_usage_perc", "kv_offload_cpu_cache_usage_perc"] {
        let window = window(&[(1, format!("vllm:{name}{{model_name=\"m\"}} 0.25\n"))]);
        assert_eq!(window.models[&Some("m".into())].cpu_cache.mean(), Some(0.25), "{name}");
    }
}

fn lengths_of(lengths: &[f64]) -> Option<LengthBounds> {
    let mut histogram = Histogram::empty([1.0, 2.0, 5.0, 10.0, 20.0, 50.0].into());
    for length in lengths {
        histogram.place(*length, 1);
    }
    histogram.totals = Totals::new(lengths.len() as u64, Some(lengths.iter().sum()));
    LengthBounds::of(&histogram)
}

#[test]
fn bounds_on_lengths_always_hold() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let values: Vec<f64> = (0..random.usize(1..6)).map(|_| f64::from(random.u8(0..70))).collect();
        let lengths = lengths_of(&values).unwrap();
        let holds = |value: &f64| (lengths.min..=lengths.max.unwrap()).contains(value);
        assert!(values.iter().all(holds), "{values:?}: {lengths:?}");
    }
}

#[test]
fn the_sum_narrows_the_buckets() {
    let limits = |values: &[f64]| {
        lengths_of(values).map(|bounds| (bounds.min, bounds.max.unwrap(), bounds.is_exact()))
    };
    assert_eq!(limits(&[]), None);
    assert_eq!(limits(&[1.0, 1.0, 1.0]), Some((1.0, 1.0, true)));
    assert_eq!(limits(&[64.0]), Some((64.0, 64.0, true)));
    assert_eq!(limits(&[12.0, 13.0]), Some((11.0, 14.0, false)));
}
