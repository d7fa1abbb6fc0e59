use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::board::Board;
use super::figure::Unit;
use super::plain::lines;
use super::screen::{View, sparkline};
use crate::model::time::SECOND;
use crate::summary::Meter;
use crate::summary::testing::{START, engine};

/// After scrapes a second apart, of the page that `page` gives for each second.
fn board_after(seconds: u64, page: impl Fn(u64) -> String) -> Board {
    let mut board = Board::new(&"http://server:8000/metrics".parse().unwrap(), Duration::from_secs(30));
    let (mut engine, mut meter) = (engine(START), Meter::new(START, START));
    for second in 0..=seconds {
        let now = START + second * SECOND;
        engine.ingest(page(second).as_bytes(), "text/plain", now).unwrap();
        board.take(engine.recognition(), Some(meter.read(&engine, now)).filter(|_| second > 0));
    }
    board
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

fn draw(board: &Board, view: &mut View, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view.draw(std::slice::from_ref(board), frame)).unwrap().buffer.clone()
}

/// With each run of spaces as one.
fn text(buffer: &Buffer) -> String {
    let rows = buffer.content.chunks(buffer.area.width.into());
    let all: Vec<String> = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect();
    all.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn everything_fits_80_by_24() {
    let screen = text(&draw(&board_after(8, steady(2)), &mut View::new(true), 80, 24));
    for expected in [
        "TTFT TPOT DUR",
        ">m00 - - 100 3 - - - - - ",
        " m01 - - 100",
        "output tokens/s 100 ▇▇▇▇▇▇▇▇ ",
        "duration ",
        "q quit",
    ] {
        assert!(screen.contains(expected), "{expected}: {screen}");
    }
}

#[test]
fn many_models_scroll_and_any_size_can_be_drawn() {
    let (board, mut view) = (board_after(2, steady(40)), View::new(true));
    view.step(99);
    let screen = text(&draw(&board, &mut view, 80, 24));
    assert!(screen.contains(">m39") && screen.contains("─ m39 ─") && !screen.contains("m00"), "{screen}");
    for (width, height) in [(0, 0), (1, 1), (5, 30), (200, 2), (300, 90)] {
        draw(&board, &mut view, width, height);
    }
    assert!(text(&draw(&board, &mut view, 40, 8)).contains(">m39 - - 100 3 "));
}

#[test]
fn no_color_leaves_none() {
    let board = board_after(2, steady(1));
    let is_colored =
        |color| draw(&board, &mut View::new(color), 80, 24).content.iter().any(|it| it.fg != Color::Reset);
    assert_eq!((is_colored(true), is_colored(false)), (true, false));
}

#[test]
fn rates_follow_the_last_seconds_and_a_stall_is_told() {
    let line = lines(&board_after(25, |second| steady(1)(second.min(5)))).concat();
    assert!(
        line.contains(" output_tokens/s=0.00 running=3 duration_p50=") && line.contains(" stalled="),
        "{line}"
    );
    let line = lines(&board_after(40, |second| steady(1)(second.min(5)))).concat();
    assert!(!line.contains("duration"), "{line}");
}

#[test]
fn an_outage_and_stats_that_are_off_are_said_in_words() {
    let mut board = board_after(2, steady(1));
    board.fail(&crate::net::Error::Refused.into());
    let screen = text(&draw(&board, &mut View::new(true), 80, 24));
    assert!(screen.contains("is down: connection refused") && !screen.contains("m00"), "{screen}");
    let board = board_after(2, |_| "python_info 1\n".to_owned());
    let screen = text(&draw(&board, &mut View::new(true), 80, 24));
    assert!(screen.contains("has its stats off") && screen.contains("--disable-log-stats"), "{screen}");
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
        assert_eq!(unit.write(Some(value)), expected);
    }
    assert_eq!(sparkline(&[Some(0.0), None, Some(4.0), Some(6.0)], Unit::Rate), "▁ ▅▇");
}
