//! What the engine allocates.

use std::alloc::System;
use std::process::Command;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

use super::limits::{flood, multiplied};
use super::*;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The allocator counts for every thread, so the test runs again in a process of its own.
fn alone(test: impl FnOnce()) {
    const MARK: &str = "ALLOCATION_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let run =
        command.args(["--exact", std::thread::current().name().unwrap()]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&run.stdout);
    assert!(run.status.success() && report.contains(" 1 passed"), "{report}");
}

fn allocations_when_warm(page: &str) -> usize {
    let mut rig = Rig::new("");
    rig.feed(page).feed(page);
    let region = Region::new(ALLOCATOR);
    rig.feed(page);
    region.change().allocations + region.change().reallocations
}

#[test]
fn a_warm_scrape_allocates_nothing_for_a_line() {
    alone(|| {
        let page = real_page();
        let stamped = page.lines().filter(|line| !line.starts_with('#')).map(|line| format!("{line} 17\n"));
        let longer = page.clone()
            + &flood("vllm:prefix_cache_hits_total", "tag", 0, 2000)
            + &flood("vllm:novel", "tag", 0, 2000)
            + &flood("python_gc_collections_total", "generation", 0, 2000);
        for page in [stamped.collect(), longer, page] {
            let allocations = allocations_when_warm(&page);
            assert!(allocations <= 4, "{allocations} allocations for {} lines", page.lines().count());
        }
    });
}

#[test]
fn forty_thousand_new_series_in_every_scrape_hold_bounded_memory() {
    alone(|| {
        let mut rig = Rig::new("");
        let region = Region::new(ALLOCATOR);
        for round in 0..4 {
            let junk = flood("junk_total", "path", round, 20_000)
                + &flood("vllm:time_to_first_token_seconds_bucket", "le=\"+Inf\",model_name", round, 20_000);
            rig.feed_after(10, junk + &tokens(round as u64));
            let held = region.change().bytes_allocated - region.change().bytes_deallocated;
            assert!(held < 16 << 20, "{held} bytes after round {round}");
        }
        assert_eq!(rig.tokens(), Some(3.0));
    });
}

#[test]
fn new_series_that_are_large_hold_no_more_than_small_ones() {
    fn page(round: usize, series: impl Fn(String) -> String) -> String {
        (0..1000).map(|n| series(format!("{round}-{n}"))).collect()
    }
    fn most_held(series: impl Fn(String) -> String) -> usize {
        let mut rig = Rig::new("limits: {max_series: 1000}");
        let region = Region::new(ALLOCATOR);
        let held = (0..8).map(|round| {
            rig.feed_after(10, page(round, &series));
            region.change().bytes_allocated - region.change().bytes_deallocated
        });
        held.max().unwrap()
    }
    alone(|| {
        let model = |name: String| format!("vllm:generation_tokens_total{{model_name=\"{name}\"}} 1\n");
        let labels: String = (0..47).map(|n| format!("l{n}=\"x\",")).collect();
        let quantile = |id: &str, q| format!("junk{{id=\"{id}\",quantile=\"0.{q}\"}} 1\n");
        let small = most_held(model);
        let large = [
            most_held(|id| model(format!("{id:x<350}"))),
            most_held(|id| format!("junk{{{labels}id=\"{id}\"}} 1\n")),
            most_held(|id| (0..10).map(|q| quantile(&id, q)).collect()),
        ];
        assert!(large.iter().all(|held| *held <= small), "{large:?} against {small}");
    });
}

#[test]
fn the_footprint_is_close_to_what_is_allocated() {
    let labels: String = (0..47).map(|n| format!("l{n}=\"x\",")).collect();
    let pages = [
        multiplied("recordings/vllm-0.35.0/scrapes/0108.prom", "engine=\"0\"", 10),
        multiplied("recordings/triton-2.51.0/scrapes/0069.prom", "model=\"classifier\"", 10),
        flood("vllm:generation_tokens_total", "model_name", 0, 1000),
        flood("vllm:time_to_first_token_seconds_bucket", "le=\"+Inf\",model_name", 0, 1000),
        flood("junk_total", "path", 0, 1000),
        flood("junk", &format!("{labels}id"), 0, 500),
        (0..1000).map(|n| format!("# HELP junk_{n} {n:x<350}\njunk_{n} 1\n")).collect(),
    ];
    alone(|| {
        let percentages = pages.map(|page| {
            let mut rig = Rig::new("").counting_from_zero();
            let region = Region::new(ALLOCATOR);
            rig.feed(&page).feed(&page);
            let change = region.change();
            // glibc adds about 16 bytes to each allocation.
            let overhead = 16 * (change.allocations - change.deallocations);
            100 * rig.engine.footprint() / (change.bytes_allocated - change.bytes_deallocated + overhead)
        });
        assert!(percentages.iter().all(|percent| (85..=150).contains(percent)), "{percentages:?}");
    });
}
