//! Busy time, saturated time and the peaks between exports.

use super::*;
use crate::model::names::{BUSY_TIME, KV_CACHE_PEAK, SATURATED_TIME, WAITING_PEAK};

fn page(running: u32, waiting: u32) -> String {
    format!(
        "vllm:num_requests_running{{model_name=\"m\"}} {running}\n\
         vllm:num_requests_waiting{{model_name=\"m\"}} {waiting}\n\
         vllm:kv_cache_usage_perc{{model_name=\"m\"}} {}\n",
        f64::from(running) / 10.0
    )
}

fn times(rig: &Rig) -> [Option<f64>; 2] {
    [BUSY_TIME, SATURATED_TIME].map(|name| rig.number(name, &[(names::SOURCE, "derived")]))
}

fn peaks(snapshot: &Snapshot) -> [Option<f64>; 2] {
    [WAITING_PEAK, KV_CACHE_PEAK].map(|name| number(snapshot, name, &[]))
}

#[test]
fn times_start_at_zero_and_count_half_an_interval_at_each_change() {
    let mut rig = Rig::new("");
    assert_eq!(times(rig.feed(page(0, 0))), [Some(0.0); 2]);
    rig.feed(page(1, 0)).feed(page(4, 2)).feed_after(4, page(4, 0)).feed(page(0, 0)).feed(page(0, 0));
    assert_eq!(times(&rig), [Some(0.5 + 1.0 + 5.0 + 0.5), Some(0.5 + 2.5)]);
}

#[test]
fn no_time_counts_across_a_failed_scrape_a_missing_gauge_or_a_long_restart() {
    let gaps: [fn(&mut Rig); 4] = [
        |rig| _ = rig.fail(ScrapeFailure::Inconclusive),
        |rig| assert!(rig.offer("<html>").is_err()),
        |rig| _ = rig.feed("vllm:prompt_tokens_total{model_name=\"m\"} 1\n"),
        Rig::restart,
    ];
    for gap in gaps {
        let mut rig = Rig::new("");
        gap(rig.feed(page(1, 1)).feed(page(1, 1)));
        assert_eq!(times(rig.feed_after(30, page(1, 1)).feed(page(1, 1))), [Some(2.0); 2]);
    }
}

#[test]
fn a_peak_lasts_until_an_export_and_for_scrapers_until_the_next() {
    let mut rig = Rig::new("");
    rig.feed(page(1, 0)).feed(page(8, 30)).feed(page(2, 1));
    let spike = [Some(30.0), Some(0.8)];
    let for_scrapers = |rig: &Rig| peaks(&rig.engine.snapshot_for_scrapers(Layout::Explicit, rig.now));
    assert_eq!([for_scrapers(&rig), peaks(&rig.snapshot()), peaks(&rig.snapshot())], [spike; 3]);
    rig.engine.after_export(rig.now);
    assert_eq!(peaks(&rig.snapshot()), [Some(1.0), Some(0.2)]);
    let calm = [Some(0.0), Some(0.1)];
    assert_eq!([peaks(&rig.feed(page(1, 0)).snapshot()), for_scrapers(&rig)], [calm, spike]);
    rig.engine.after_export(rig.now);
    assert_eq!(for_scrapers(&rig), calm);
}

#[test]
fn the_peak_before_a_crash_is_exported_once() {
    let mut rig = Rig::new("");
    rig.feed(page(9, 50)).fail(ScrapeFailure::NoServer);
    assert_eq!(peaks(&rig.snapshot()), [Some(50.0), Some(0.9)]);
    rig.engine.after_export(rig.now);
    assert_eq!(peaks(&rig.snapshot()), [None; 2]);
}

#[test]
fn each_needs_its_gauge_on_the_page_but_not_in_the_export() {
    let mut rig = Rig::new("");
    assert_eq!((times(rig.feed(IDLE)), peaks(&rig.snapshot())), ([Some(0.0), None], [None; 2]));
    let mut rig = Rig::new("metrics: {exclude: ['*.waiting', '*.utilization', '*.busy_time']}");
    rig.feed(page(5, 3)).feed(page(5, 3));
    assert_eq!((times(&rig), peaks(&rig.snapshot())), ([None, Some(1.0)], [Some(3.0), Some(0.5)]));
}

#[test]
fn gauges_are_read_between_exports_unless_the_settings_spare_the_server() {
    assert!(Rig::new("").feed(page(1, 0)).engine.refines(false));
    assert!(!Rig::new("").feed(page(1, 0)).engine.refines(true));
    assert!(!Rig::new("metrics: {groups: {latency: false}}").feed(page(1, 0)).engine.refines(false));
}
