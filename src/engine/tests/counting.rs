//! Baselines, restarts and reloads.

use super::*;

const BEFORE: f64 = (START / SECOND) as f64 - 3600.0;
const SINCE: f64 = (START / SECOND) as f64 + 0.5;
const QUEUE: &str = "inference.request.queue_time";

fn created(count: u64, at: f64) -> String {
    format!("{}vllm:prompt_tokens_created{{model_name=\"m\"}} {at}\n", tokens(count))
}

fn started(count: u64, at: f64) -> String {
    format!("{}process_start_time_seconds {at}\n", tokens(count))
}

fn queue(counts: [u64; 3], sum: f64) -> String {
    histogram("vllm:request_queue_time_seconds", counts, sum)
}

#[track_caller]
fn counted(pages: &[String]) -> f64 {
    let mut rig = Rig::new("");
    for page in pages {
        rig.feed(page);
    }
    rig.tokens().unwrap()
}

#[test]
fn a_first_reading_is_a_baseline() {
    assert_eq!(counted(&[tokens(1256)]), 0.0);
    assert_eq!(counted(&[tokens(1256), tokens(1276)]), 20.0);
    let mut rig = Rig::new("");
    rig.feed(queue([5, 8, 9], 20.0)).feed(queue([6, 10, 11], 23.5));
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(2, Some(3.5))));
}

#[test]
fn a_series_counts_whole_when_its_start_time_is_after_we_began_watching() {
    assert_eq!(counted(&[created(70, SINCE)]), 70.0);
    assert_eq!(counted(&[started(70, SINCE)]), 70.0);
    assert_eq!(counted(&[created(70, BEFORE)]), 0.0);
    assert_eq!(counted(&[started(70, BEFORE)]), 0.0);
    assert_eq!(counted(&[created(70, SINCE + 86_400.0)]), 0.0, "a clock far ahead proves nothing");
}

#[test]
fn a_series_that_the_last_page_lacked_counts_whole_unless_it_says_that_it_is_older() {
    assert_eq!(counted(&[IDLE.into(), tokens(70)]), 70.0);
    assert_eq!(counted(&[IDLE.into(), created(70, BEFORE)]), 0.0);
}

#[test]
fn only_a_closed_port_proves_that_a_server_is_new() {
    assert_eq!(Rig::new("").fail(ScrapeFailure::NoServer).feed(tokens(70)).tokens(), Some(70.0));
    assert_eq!(Rig::new("").fail(ScrapeFailure::Inconclusive).feed(tokens(70)).tokens(), Some(0.0));
    assert_eq!(Rig::new("").fail(ScrapeFailure::NoServer).feed(created(70, BEFORE)).tokens(), Some(0.0));
    assert_eq!(Rig::new("").fail(ScrapeFailure::NoServer).feed(started(70, BEFORE)).tokens(), Some(0.0));
    assert_eq!(
        Rig::new("").fail(ScrapeFailure::NoServer).feed(started(70, SINCE - 600.0)).tokens(),
        Some(70.0),
        "a slow load"
    );
}

#[test]
fn an_empty_page_makes_no_series_new() {
    let mut rig = Rig::new("");
    assert_eq!(rig.offer(""), Err(PageError::Empty));
    assert_eq!(rig.feed(tokens(5000)).tokens(), Some(0.0));
    assert_eq!(rig.offer("# TYPE vllm:prompt_tokens_total counter\n"), Err(PageError::Empty));
    assert_eq!(rig.feed(tokens(5020)).tokens(), Some(20.0));
}

#[test]
fn a_missing_series_keeps_its_baseline_for_minutes_and_then_returns_as_one() {
    let mut rig = Rig::new("");
    rig.feed(tokens(1000)).feed_after(300, IDLE).feed(tokens(1020));
    assert_eq!(rig.tokens(), Some(20.0));
    rig.feed_after(900, IDLE).feed(tokens(9000)).feed(tokens(9003));
    assert_eq!(rig.tokens(), Some(23.0));
}

#[test]
fn a_failed_scrape_stops_gauges_and_keeps_totals_and_baselines() {
    let mut rig = Rig::new("");
    rig.feed(tokens(1000)).feed(tokens(1005)).fail(ScrapeFailure::Inconclusive);
    assert_eq!((rig.number(names::RUNNING, &[]), rig.tokens()), (None, Some(5.0)));
    rig.feed_after(3600, tokens(1020));
    assert_eq!((rig.number(names::RUNNING, &[]), rig.tokens()), (Some(0.0), Some(20.0)));
    rig.feed(tokens(1020).replace(IDLE, ""));
    assert_eq!(rig.number(names::RUNNING, &[]), None);
}

#[test]
fn totals_grow_across_a_restart() {
    assert_eq!(counted(&[tokens(0), tokens(10), tokens(3), tokens(7)]), 17.0);
    let mut rig = Rig::new("");
    rig.feed(queue([0, 0, 0], 0.0)).feed(queue([5, 8, 9], 20.0)).feed(queue([1, 2, 2], 3.0));
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(11, Some(23.0))));
    assert_eq!(rig.repairs(Repair::Reset), 1);
}

#[test]
fn a_restart_is_seen_though_it_has_overtaken_the_old_total() {
    assert_eq!(counted(&[created(10, 1000.0), created(50, 2000.0)]), 50.0);
    assert_eq!(counted(&[started(10, BEFORE), started(50, SINCE)]), 50.0);
    assert_eq!(counted(&[started(10, BEFORE), started(50, BEFORE + 1.0)]), 40.0, "boot time jitters");
    let mut rig = Rig::new("");
    rig.feed(queue([9, 9, 9], 4.0)).feed(queue([0, 12, 12], 30.0));
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(12, Some(30.0))));
}

#[test]
fn a_slight_fall_is_a_stale_read_unless_the_series_was_away() {
    assert_eq!(counted(&[tokens(1000), tokens(995), tokens(1010)]), 10.0);
    assert_eq!(counted(&[tokens(1000), IDLE.into(), tokens(995)]), 995.0);
    assert_eq!(
        Rig::new("").feed(tokens(1000)).fail(ScrapeFailure::NoServer).feed(tokens(995)).tokens(),
        Some(995.0)
    );
}

#[test]
fn resets_are_found_before_merging() {
    let page = |one: u64, two: u64| {
        format!(
            "nv_inference_request_duration_us{{model=\"m\",version=\"1\"}} 1\n\
             nv_inference_request_success{{model=\"m\",version=\"1\"}} {one}\n\
             nv_inference_request_success{{model=\"m\",version=\"2\"}} {two}\n"
        )
    };
    let mut rig = Rig::new("");
    rig.feed(page(100, 100)).feed(page(3, 250));
    assert_eq!(rig.number(names::FINISHED, &[]), Some(153.0));
}

#[test]
fn workers_that_answer_in_turn_are_reported_and_stop_adding() {
    let mut rig = Rig::new("");
    rig.feed(tokens(100)).feed(tokens(40)).feed(tokens(105)).feed(tokens(42));
    assert_eq!((rig.tokens(), rig.repairs(Repair::Flapping)), (Some(42.0), 1), "the first fall is a restart");
    for step in 0..=100 {
        rig.feed(tokens(106 + step)).feed(tokens(42 + step));
    }
    assert_eq!(rig.tokens(), Some(142.0));
    let from_the_lower = [40_000, 100_000, 40_002, 100_005, 40_004, 100_010];
    assert_eq!(counted(&from_the_lower.map(tokens)), 60_010.0, "the first leap is traffic");
}

#[test]
fn restarts_that_resemble_workers_in_turn_lose_nothing() {
    let held = |levels: &[u64], times| {
        counted(&levels.iter().flat_map(|level| vec![tokens(*level); times]).collect::<Vec<_>>())
    };
    assert_eq!(held(&[0, 100, 0, 120, 0, 60], 2), 280.0);
    assert_eq!(held(&[0, 500, 0, 500, 0, 500], 2), 1500.0);
    assert_eq!(held(&[0, 500, 0, 500], 1), 1000.0);
    assert_eq!(held(&[0, 100, 20, 120, 30], 4), 250.0);
    assert_eq!(held(&[0, 100, 40, 105, 106, 107, 108, 109], 1), 209.0);
    let mut rig = Rig::new("");
    rig.feed(tokens(0)).feed(tokens(100)).fail(ScrapeFailure::NoServer).feed(tokens(40)).feed(tokens(105));
    assert_eq!(rig.tokens(), Some(205.0));
}

#[test]
fn a_sum_that_fell_while_the_server_was_away_shows_a_restart() {
    let mut rig = Rig::new("");
    rig.feed(queue([0, 0, 0], 0.0))
        .feed(queue([0, 5, 5], 15.0))
        .fail(ScrapeFailure::NoServer)
        .feed(queue([6, 6, 6], 1.5));
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(11, Some(16.5))));
}

#[test]
fn a_replica_that_is_reached_again_is_not_counted_again() {
    let (old, young) = (|count| created(count, BEFORE), |count| created(count, BEFORE + 9.0));
    let mut rig = Rig::new("");
    rig.feed(young(4000))
        .fail(ScrapeFailure::Inconclusive)
        .feed(old(9000))
        .feed(old(9001))
        .feed(young(4007))
        .feed(young(4009));
    assert_eq!(rig.tokens(), Some(3.0));
    assert_eq!(rig.repairs(Repair::Flapping), 2);
}

#[test]
fn saved_state_carries_on_with_what_the_server_did_meanwhile() {
    let mut rig = Rig::new("");
    rig.feed(tokens(1000)).feed(tokens(1010));
    let start = point(&rig.snapshot(), names::TOKENS, &[]).unwrap().start;
    rig.now += 3600 * SECOND;
    rig.restart();
    assert_eq!(rig.number(names::RUNNING, &[]), None);
    assert_eq!(rig.feed(tokens(1500)).tokens(), Some(500.0));
    assert_eq!(point(&rig.snapshot(), names::TOKENS, &[]).unwrap().start, start);
    rig.restart();
    assert_eq!(rig.feed(tokens(30)).tokens(), Some(530.0));
}

#[test]
fn damaged_state_is_refused_and_changes_nothing() {
    let mut rig = Rig::new("");
    let mut damaged = rig.feed(tokens(1000)).feed(tokens(1010)).engine.save();
    damaged.streams[0].total = Some(crate::state::record::Total::Counter(f64::NAN));
    assert!(rig.engine.restore(damaged).is_err());
    assert_eq!(rig.feed(tokens(1011)).tokens(), Some(11.0));
}

#[test]
fn time_switched_off_is_left_out() {
    let mut rig = Rig::new("");
    rig.feed(created(10, SINCE));
    rig.now += 60 * SECOND;
    rig.engine.resume(rig.now);
    assert_eq!(rig.feed(created(500, SINCE)).feed(created(505, SINCE)).tokens(), Some(15.0));
}

#[test]
fn jetstream_is_busy_when_its_slots_cannot_be_the_idle_one() {
    for (share, busy) in [
        (0.125, false),
        (1.0 / 96.0, false),
        (0.0, false),
        (0.375, true),
        (0.5, true),
        (0.875, true),
        (1.0, true),
    ] {
        let page = format!("jetstream_slots_used_percentage{{id=\"a\",idx=\"0\"}} {share}\n");
        assert_eq!(Rig::new("").offer(page).unwrap().busy, busy, "{share}");
    }
    let mut rig = Rig::new("");
    let pages = [0.125, 0.25, 0.125].map(|share| format!("jetstream_slots_used_percentage {share}\n"));
    assert_eq!(pages.map(|page| rig.offer(page).unwrap().busy), [false, true, false]);
}

#[test]
fn a_server_is_busy_while_it_holds_or_counts_work() {
    let mut rig = Rig::new("");
    let pages = [tokens(5), tokens(5), tokens(6), tokens(6).replace("} 0", "} 2"), tokens(6)];
    assert_eq!(pages.map(|page| rig.offer(page).unwrap().busy), [false, false, true, true, false]);
}

/// The worked examples beside the thresholds in `resets`.
#[test]
fn each_reset_threshold_lies_where_its_example_says() {
    let of = |readings: &[u64]| counted(&readings.iter().map(|count| tokens(*count)).collect::<Vec<_>>());
    assert_eq!([of(&[1000, 980]), of(&[1000, 979])], [0.0, 979.0]);
    assert_eq!(
        [900, 899].map(|count| counted(&[created(1000, BEFORE), created(count, BEFORE)])),
        [0.0, 899.0]
    );
    assert_eq!(of(&[&[1000][..], &[990; 31], &[995]].concat()), 5.0);
    assert_eq!(of(&[&[1000][..], &[990; 30], &[995]].concat()), 0.0);
    assert_eq!([of(&[900, 300, 950]), of(&[900, 300, 1000])], [300.0, 1000.0]);
    assert_eq!([of(&[900, 300, 301, 302, 905]), of(&[900, 300, 301, 302, 303, 905])], [302.0, 905.0]);
    assert_eq!(of(&[900, 300, 700, 920]), 920.0);
    assert_eq!([of(&[900, 300, 1400, 320]), of(&[900, 300, 1500, 320])], [1400.0, 1820.0]);
    assert_eq!([of(&[900, 300, 905, 906, 907]), of(&[900, 300, 905, 906, 907, 908])], [300.0, 908.0]);
    assert_eq!([of(&[300, 900, 305]), of(&[300, 900, 306])], [600.0, 906.0]);
}

#[test]
fn a_failover_counts_none_of_an_old_replicas_history_and_all_that_follows() {
    const DAY: f64 = 86_400.0;
    for page in [created, started] {
        for (other_start, history) in
            [(-22.0 * 3600.0, 900_000_u64), (-22.0 * 3600.0, 50), (-2.0 * DAY, 900_000)]
        {
            let first = |count| page(count, SINCE - DAY);
            let other = |count: u64| page(history + count, SINCE + other_start);
            assert_eq!(
                counted(&[first(100), first(110), other(0), other(10)]),
                20.0,
                "{other_start} {history}"
            );
        }
    }
}

#[test]
fn only_a_start_since_the_last_scrape_is_a_restart() {
    let after_an_hour = |start: f64| {
        let mut rig = Rig::new("");
        rig.feed(created(10, BEFORE)).feed_after(3600, created(10, BEFORE));
        rig.fail(ScrapeFailure::Inconclusive).feed_after(600, created(500, SINCE + 3600.0 + start)).tokens()
    };
    assert_eq!([300.0, -40.0, -120.0].map(after_an_hour), [500.0, 500.0, 0.0].map(Some));
}

#[test]
fn a_series_that_only_the_other_replica_has_is_not_new() {
    let mut rig = Rig::new("");
    rig.feed(started(10, BEFORE)).feed_after(3600, started(10, BEFORE));
    for requests in [900, 902] {
        rig.feed(started(5000, SINCE) + &queue([requests; 3], requests as f64));
    }
    assert_eq!(rig.totals(QUEUE, &[]), Some(Totals::new(2, Some(2.0))));
}

#[test]
fn saved_pages_have_no_time_to_hold_a_restart_against() {
    let mut rig = Rig::new("");
    rig.engine.disregard_times();
    assert_eq!(rig.feed(created(10, BEFORE - 60.0)).feed(created(50, BEFORE)).tokens(), Some(50.0));
}

#[test]
fn tritons_reloads_are_never_taken_for_workers() {
    let mut rig = Rig::new("");
    for count in [0, 40, 4, 20, 45, 6, 20, 30] {
        rig.feed(format!(
            "nv_inference_request_duration_us{{model=\"m\",version=\"1\"}} 1\n\
             nv_inference_request_success{{model=\"m\",version=\"1\"}} {count}\n"
        ));
    }
    assert_eq!((rig.number(names::FINISHED, &[]), rig.repairs(Repair::Flapping)), (Some(115.0), 0));
}
