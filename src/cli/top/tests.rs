use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::columns::Unit;
use super::plain::lines;
use super::screen::{Colors, Screen, sparkline};
use super::target_view::TargetView;
use crate::engine::Engine;
use crate::engine::tests::Rig;
use crate::model::time::SECOND;
use crate::summary::IntervalTracker;
use crate::summary::testing::{START, engine};

/// After scrapes a second apart, of the page that `page` gives for each second.
fn target_after(seconds: u64, page: impl Fn(u64) -> String) -> TargetView {
    watched_by(engine(START), seconds, page)
}

fn watched_by(mut engine: Engine, seconds: u64, page: impl Fn(u64) -> String) -> TargetView {
    let mut view = TargetView::new(0, "http://server:8000/metrics".to_owned(), Duration::from_secs(30));
    let mut tracker = IntervalTracker::new(START, START);
    for second in 0..=seconds {
        let now = START + second * SECOND;
        engine.ingest(page(second).as_bytes(), "text/plain", now).unwrap();
        let interval = tracker.read(&engine, now);
        view.handle_scrape(engine.recognition(), (second > 0).then_some(interval));
    }
    view
}

/// Each model generates 100 tokens a second and finishes one request of two seconds.
fn steady(models: usize) -> impl Fn(u64) -> String {
    move |second| {
        let families = [
            ("generation_tokens_total", "", 100 * second),
            ("num_requests_running", "", 3),
            ("e2e_request_latency_seconds_bucket", ",le=\"5\"", second),
            ("e2e_request_latency_seconds_bucket", ",le=\"+Inf\"", second),
            ("e2e_request_latency_seconds_count", "", second),
            ("e2e_request_latency_seconds_sum", "", 2 * second),
        ];
        let samples = families.iter().flat_map(|(name, more, value)| {
            (0..models).map(move |model| format!("vllm:{name}{{model_name=\"m{model:02}\"{more}}} {value}\n"))
        });
        samples.collect()
    }
}

fn draw(view: &TargetView, screen: &mut Screen, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen.draw(std::slice::from_ref(view), frame)).unwrap().buffer.clone()
}

/// With each run of spaces as one.
fn text(buffer: &Buffer) -> String {
    let rows = buffer.content.chunks(buffer.area.width.into());
    let all: Vec<String> = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect();
    all.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn everything_fits_80_by_24() {
    let shown = text(&draw(&target_after(8, steady(2)), &mut Screen::new(Colors::On), 80, 24));
    for expected in [
        "TTFT TPOT DUR",
        ">m00 - - 100 3 - - - - - ",
        " m01 - - 100",
        "output tokens/s 100 ▇▇▇▇▇▇▇▇ ",
        "duration ",
        "q quit",
    ] {
        assert!(shown.contains(expected), "{expected}: {shown}");
    }
}

#[test]
fn many_models_scroll_and_any_size_can_be_drawn() {
    let view = target_after(2, steady(40));
    let mut screen = Screen::new(Colors::On);
    screen.step(99);
    let shown = text(&draw(&view, &mut screen, 80, 24));
    assert!(shown.contains(">m39") && shown.contains("─ m39 ─") && !shown.contains("m00"), "{shown}");
    for (width, height) in [(0, 0), (1, 1), (5, 30), (200, 2), (300, 90)] {
        draw(&view, &mut screen, width, height);
    }
    assert!(text(&draw(&view, &mut screen, 40, 8)).contains(">m39 - - 100 3 "));
}

#[test]
fn no_color_leaves_none() {
    let view = target_after(2, steady(1));
    let is_colored = |color| {
        draw(&view, &mut Screen::new(color), 80, 24).content.iter().any(|cell| cell.fg != Color::Reset)
    };
    assert_eq!((is_colored(Colors::On), is_colored(Colors::Off)), (true, false));
}

#[test]
fn rates_follow_the_last_seconds_and_a_stall_is_shown() {
    let line = lines(&target_after(25, |second| steady(1)(second.min(5)))).concat();
    assert!(
        line.contains(" output_tokens/s=0.00 running=3 duration_p50=") && line.contains(" stalled="),
        "{line}"
    );
    let line = lines(&target_after(40, |second| steady(1)(second.min(5)))).concat();
    assert!(!line.contains("duration"), "{line}");
}

#[test]
fn errors_are_shown_where_the_server_tells_them() {
    let calls = r#"http_requests_total{handler="/v1/completions",method="POST",status="4xx"}"#;
    let view = target_after(8, |second| format!("{}{calls} {}\n", steady(1)(second), 2 * second));
    assert!(lines(&view).concat().contains("model=m00 output_tokens/s=100 running=3 errors/s=2.00 "));
    assert!(text(&draw(&view, &mut Screen::new(Colors::On), 80, 24)).contains("ERR/S"));
    assert!(!lines(&target_after(8, steady(1))).concat().contains("errors"));
}

#[test]
fn an_outage_and_stats_that_are_off_are_said_in_words() {
    let mut view = target_after(2, steady(1));
    view.handle_failure(&crate::net::Error::Refused.into());
    let shown = text(&draw(&view, &mut Screen::new(Colors::On), 80, 24));
    assert!(shown.contains("is down: connection refused") && !shown.contains("m00"), "{shown}");
    let view = target_after(2, |_| "python_info 1\n".to_owned());
    let shown = text(&draw(&view, &mut Screen::new(Colors::On), 80, 24));
    assert!(shown.contains("has its stats off") && shown.contains("--disable-log-stats"), "{shown}");
}

#[test]
fn objectives_are_shown_and_a_missed_one_is_said_in_words() {
    let rig =
        Rig::new("objectives: [{name: in time, duration: 5s}, {name: quick, duration: 1s, target: 0.999}]");
    let view = watched_by(rig.engine, 8, steady(1));
    let line = lines(&view).concat();
    assert!(line.ends_with(" slo_in_time=100% slo_quick=0%"), "{line}");
    let shown = text(&draw(&view, &mut Screen::new(Colors::On), 80, 24));
    assert!(shown.contains("─ m00 ─ in time: 100% met ─ quick: 0% met ─"), "{shown}");
    assert!(shown.contains("m00 misses the objective quick: 0% met, of 99.9% wanted"), "{shown}");
    assert_eq!(shown.matches("misses").count(), 1);
}

#[test]
fn figures_are_short() {
    for (unit, value, expected) in [
        (Unit::Seconds, 0.012_34, "12.3ms"),
        (Unit::Seconds, 0.999_9, "1.00s"),
        (Unit::Rate, 9_999.7, "10.0k"),
        (Unit::Rate, 2_500_000.0, "2.50M"),
        (Unit::Count, 7.0, "7"),
        (Unit::Share, 0.426, "43%"),
    ] {
        assert_eq!(unit.format(Some(value)), expected);
    }
    assert_eq!(sparkline(&[Some(0.0), None, Some(4.0), Some(6.0)], Unit::Rate), "▁ ▅▇");
}
