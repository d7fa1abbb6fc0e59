//! Pages that are torn, cut, spoiled or not metrics at all.

use super::*;
use crate::model::Value;

const SOURCE: &str = "vllm:request_queue_time_seconds";
const QUEUE: &str = "inference.request.queue_time";

fn buckets(rig: &Rig) -> Vec<u64> {
    let snapshot = rig.snapshot();
    let Value::Histogram(histogram) = &point(&snapshot, QUEUE, &[]).unwrap().value else { panic!() };
    histogram.counts.clone()
}

#[test]
fn a_scrape_caught_mid_update_is_repaired_and_is_no_reset() {
    let mut rig = Rig::new("");
    rig.feed(histogram(SOURCE, [100, 29_500, 29_500], 50));
    rig.feed(histogram(SOURCE, [100, 29_503, 29_502], 56)).feed(histogram(SOURCE, [101, 29_504, 29_504], 60));
    assert_eq!(buckets(&rig), [1, 3, 0]);
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(4, Some(10.0))));
    assert_eq!((rig.repairs(Repair::TornScrape), rig.repairs(Repair::Reset)), (1, 0));
}

#[test]
fn no_torn_reading_makes_a_later_one_a_reset() {
    for torn in [[110, 115, 110], [115, 110, 110], [90, 110, 110], [110, 110, 99], [110, 30, 110]] {
        let mut rig = Rig::new("");
        for (counts, sum) in [([100; 3], 50.0), (torn, 55.0), ([111; 3], 55.5), ([120; 3], 60.0)] {
            rig.feed(histogram(SOURCE, counts, sum));
        }
        let found = (buckets(&rig), rig.totals(QUEUE, &[]), rig.repairs(Repair::Reset));
        assert_eq!(found, (vec![20, 0, 0], Some(Totals::new(20, Some(10.0))), 0), "{torn:?}");
        assert_eq!(rig.repairs(Repair::TornScrape), 1, "{torn:?}");
    }
}

#[test]
fn a_spoiled_sum_returns_when_the_servers_does() {
    let mut rig = Rig::new("");
    for (count, sum) in [(0, "0"), (2, "1"), (4, "+Inf"), (6, "+Inf")] {
        rig.feed(histogram(SOURCE, [count; 3], sum));
    }
    assert_eq!(rig.totals(QUEUE, &[]).unwrap().sum(), None);
    let totals =
        rig.fail(ScrapeFailure::NoServer).feed(histogram(SOURCE, [2; 3], 1)).totals(QUEUE, &[]).unwrap();
    assert_eq!((totals.count, totals.sum()), (8, Some(4.0)));
}

#[test]
fn a_sum_that_runs_ahead_of_its_count_waits_for_it() {
    let mut rig = Rig::new("");
    rig.feed(histogram(SOURCE, [1, 1, 1], 0.5)).feed(histogram(SOURCE, [1, 1, 1], 2.5));
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(0, Some(0.0))));
    assert_eq!(
        rig.feed(histogram(SOURCE, [1, 2, 2], 2.5)).totals(QUEUE, &[]),
        Some(Totals::new(1, Some(2.0)))
    );
}

#[test]
fn an_unusable_sum_keeps_buckets_and_count() {
    for sum in ["+Inf", "NaN", "Nan", "-4"] {
        let mut rig = Rig::new("");
        rig.feed(histogram(SOURCE, [1, 1, 1], 0.5)).feed(histogram(SOURCE, [2, 3, 4], sum));
        assert_eq!(buckets(&rig), [1, 1, 1], "{sum}");
        assert_eq!(rig.totals(QUEUE, &[]).unwrap().sum(), None, "{sum}");
        assert_eq!((rig.repairs(Repair::SpoiledSum), rig.repairs(Repair::Reset)), (1, 0), "{sum}");
    }
}

#[test]
fn jetstreams_infinite_tpot_is_left_out() {
    let page = |counts, sum| histogram("jetstream_time_per_output_token", counts, sum);
    let mut rig = Rig::new("");
    rig.feed(page([0, 0, 0], "0")).feed(page([9, 9, 10], "+Inf")).feed(page([12, 12, 13], "+Inf"));
    let totals = rig.totals(names::TPOT, &[]).unwrap();
    assert_eq!((totals.count, rig.repairs(Repair::InfiniteTpot)), (12, 1));
    assert!(totals.sum().is_none_or(|sum| (0.0..=12.0).contains(&sum)));
}

#[test]
fn a_number_that_is_not_finite_is_skipped_and_keeps_the_baseline() {
    for bad in ["NaN", "+Inf", "-Inf", "1e999"] {
        let mut rig = Rig::new("");
        rig.feed(tokens(100)).feed(tokens(0).replace("} 0", &format!("}} {bad}")));
        assert_eq!((rig.number(names::RUNNING, &[]), rig.tokens()), (None, Some(0.0)));
        assert_eq!(rig.feed(tokens(120)).tokens(), Some(20.0));
    }
}

#[test]
fn a_histogram_of_only_sum_and_count_is_one_bucket() {
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(format!("# TYPE {SOURCE} histogram\n{SOURCE}_sum 7\n{SOURCE}_count 3\n"));
    assert_eq!((buckets(&rig), rig.totals(QUEUE, &[])), (vec![3], Some(Totals::new(3, Some(7.0)))));
}

#[test]
fn new_bounds_keep_the_totals() {
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(histogram(SOURCE, [5, 8, 9], 20))
        .feed(histogram(SOURCE, [1, 2, 2], 3).replace("\"5\"", "\"7\""));
    assert_eq!((buckets(&rig), rig.totals(QUEUE, &[])), (vec![6, 4, 1], Some(Totals::new(11, Some(23.0)))));
}

#[test]
fn a_bad_line_costs_only_its_own_series_and_never_makes_it_new() {
    let declared = "# TYPE vllm:prompt_tokens_total counter\n".repeat(2);
    let page = |count, line: &str| format!("{line}\n{declared}{}", tokens(count));
    for bad in ["vllm:generation_tokens_total{model_name=\"m} 7", "vllm:generation_tokens_total seven"] {
        let mut rig = Rig::new("");
        rig.feed(page(10, bad)).feed(page(15, bad)).feed(page(16, "vllm:generation_tokens_total 9000"));
        assert_eq!((rig.tokens(), rig.number(names::TOKENS, &[OUTPUT])), (Some(6.0), Some(0.0)));
        assert_eq!(rig.drops(DropReason::BadLine), 2);

        let mut converted = Rig::new("").counting_from_zero();
        converted.feed(page(10, bad)).feed(page(16, "vllm:generation_tokens_total 9000"));
        assert_eq!(converted.number(names::TOKENS, &[OUTPUT]), Some(9000.0));
    }
}

#[test]
fn many_bad_lines_leave_no_trace_once_they_are_gone() {
    let junk: String = (0..200).map(|n| format!("junk_{n}{{\n")).collect();
    let mut rig = Rig::new("");
    rig.feed(IDLE).feed(junk + IDLE).feed(IDLE).feed(tokens(70));
    assert_eq!((rig.tokens(), rig.drops(DropReason::TooManySeries)), (Some(70.0), 0));
}

#[test]
fn a_page_cut_at_any_byte_neither_invents_nor_loses() {
    let page = |n: u64| {
        format!("{IDLE}{}{}", histogram(SOURCE, [n, 2 * n, 3 * n], 10 * n), &tokens(1000 * n)[IDLE.len()..])
    };
    let setup = setup("");
    for length in 0..page(12).len() {
        for times in 1..=2 {
            let mut rig = Rig::of(setup.clone());
            rig.feed(page(11));
            for _ in 0..times {
                _ = rig.offer(&page(12)[..length]);
            }
            rig.feed(page(13));
            let found = (rig.tokens(), buckets(&rig), rig.totals(QUEUE, &[]));
            let expected = (Some(2000.0), vec![2, 2, 2], Some(Totals::new(6, Some(20.0))));
            assert_eq!(found, expected, "{}", &page(12)[..length]);
        }
    }
}

#[test]
fn a_cut_page_counts_for_nothing() {
    let mut rig = Rig::new("");
    rig.feed(tokens(10));
    assert_eq!(rig.offer(tokens(20) + "vllm:generation_tokens_total{mod"), Err(PageError::Truncated));
    let unfinished = rig.engine.ingest(tokens(30).as_bytes(), "application/openmetrics-text", rig.now);
    assert_eq!((unfinished, rig.tokens()), (Err(PageError::Truncated), Some(0.0)));
}

#[test]
fn what_is_not_metrics_is_named() {
    for (body, format) in [
        (&b"[{\"iter\": 1}]"[..], "JSON"),
        (b"\n {\"detail\":\"Not Found\"}", "JSON"),
        (b"<!DOCTYPE html>\n<p>up 1</p>", "HTML"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"\xff\xfeu\0p\0 \x001\0", "UTF-16"),
        (b"404 page not found", "other text"),
    ] {
        assert_eq!(Rig::new("").offer(body), Err(PageError::Foreign(format)));
    }
}

#[test]
fn bounds_that_a_change_of_unit_rounds_together_stay_apart() {
    let bucket =
        |le| format!("nv_inference_first_response_histogram_ms_bucket{{model=\"m\",le=\"{le}\"}} 1\n");
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(["0", "5e-324", "100", "+Inf"].map(bucket).concat() + "nv_inference_count{model=\"m\"} 1\n");
    let snapshot = rig.engine.snapshot(Layout::Server, rig.now);
    let value = &point(&snapshot, names::TTFT, &[]).unwrap().value;
    assert!(
        matches!(value, crate::model::Value::Histogram(histogram) if *histogram.bounds == [0.0, 5e-324, 0.1]),
        "{value:?}"
    );
}
