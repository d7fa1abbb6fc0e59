//! `infertap top` when its output is not a terminal. The screen is tested beside its code.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::canned::{Canned, refusing};
use crate::support::{infertap, run};

fn two_models() -> Canned {
    Canned::pages(|nth| {
        let queue = |model| format!("vllm:num_requests_waiting{{model_name=\"{model}\"}} {nth}\n");
        queue("a") + &queue("b \u{1b}[2J") + "vllm:generation_tokens_total{model_name=\"a\"} 5000\n"
    })
}

#[test]
fn prints_a_plain_line_for_each_model_and_update() {
    let url = two_models().metrics_url();
    let finished = run(&["top", &url, "--interval", "10ms", "--count", "2"]);
    let lines: Vec<_> = finished.stdout.lines().map(|line| line.split_once(&url).unwrap().1).collect();
    let expected = [1, 2].map(|waiting| {
        [
            format!(" model=a output_tokens/s=0.00 waiting={waiting}"),
            format!(r#" model="b \\u{{1b}}[2J" waiting={waiting}"#),
        ]
    });
    assert_eq!(lines, expected.concat());
    assert_eq!(finished.code, Some(0));
}

#[test]
fn ends_by_itself_after_a_duration() {
    let finished = run(&["top", "--target", &two_models().metrics_url(), "--duration", "2s"]);
    assert_eq!(finished.code, Some(0), "{finished:?}");
}

#[test]
fn ends_quietly_when_its_reader_has_had_enough() {
    let mut top = infertap(&["top", &two_models().metrics_url(), "--interval", "10ms"]);
    let mut top = top.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(top.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let output = top.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn says_that_a_server_is_down_and_carries_on_when_it_is_back() {
    let (_socket, closed) = refusing();
    let finished = run(&["top", &closed, "--count", "1"]);
    assert!(
        finished.code == Some(1) && finished.stdout.contains("is down: connection refused"),
        "{finished:?}"
    );

    let page = "vllm:num_requests_running{model_name=\"a\"} 4\n";
    let server =
        Canned::start(move |_, nth| if nth == 0 { (503, String::new()) } else { (200, page.into()) });
    let finished = run(&["top", &server.metrics_url(), "--interval", "10ms", "--count", "2"]);
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(lines[0].contains("HTTP status 503") && lines[1].ends_with("running=4"), "{finished:?}");
    assert_eq!(finished.code, Some(0));
}

#[test]
fn json_is_read_once() {
    let server = Canned::pages(|_| "[]".into());
    let finished = run(&["top", &server.metrics_url(), "--interval", "10ms"]);
    assert_eq!((finished.code, server.asked().len()), (Some(1), 1));
    assert!(finished.stderr.contains("the answer is JSON"), "{finished:?}");
}
