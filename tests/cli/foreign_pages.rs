//! Every command that scrapes in a loop leaves a JSON page alone, and survives a stray HTML one.

use crate::record::{Running, json_lines, tokens_page};
use crate::report::json_report;
use crate::support::canned::Canned;
use crate::support::{eventually, run};

/// Reading trtllm-serve's JSON page empties it.
fn json() -> Canned {
    Canned::pages(|_| r#"[{"iter": 1}]"#.into())
}

/// Counts 10 tokens for each request, and answers the second with a proxy's error page.
fn with_stray_html() -> Canned {
    Canned::pages(|nth| if nth == 1 { "<html>Bad gateway".into() } else { tokens_page(10 * nth as u64) })
}

fn scrapes(server: &Canned) -> usize {
    server.asked().iter().filter(|path| *path == "/metrics").count()
}

#[test]
fn run_reads_json_once_and_scrapes_on_after_html() {
    let (json, stray) = (json(), with_stray_html());
    let targets = format!("targets=['{}', '{}']", json.metrics_url(), stray.metrics_url());
    let settings =
        [&targets, "exporters=[]", "admin.listen=off", "scrape.interval=20ms", "export.interval=100ms"];
    let args: Vec<_> = ["run"].into_iter().chain(settings.iter().flat_map(|set| ["--set", set])).collect();
    let sidecar = Running::start(&args);
    eventually("scrapes go on", || scrapes(&stray) >= 5 && scrapes(&json) > 0);
    assert_eq!(sidecar.stop(rustix::process::Signal::TERM).0, Some(0));
    assert_eq!(scrapes(&json), 1);
}

/// `top`'s own tests have the JSON page.
#[test]
fn top_shows_html_as_an_outage_and_goes_on() {
    let finished = run(&["top", &with_stray_html().metrics_url(), "--interval", "10ms", "--count", "2"]);
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(lines[0].contains("the answer is HTML") && lines[1].contains("output_tokens/s="), "{finished:?}");
    assert_eq!(finished.code, Some(0));
}

#[test]
fn record_reads_json_once() {
    let (folder, server) = (tempfile::tempdir().unwrap(), json());
    let (url, out) = (server.metrics_url(), folder.path().to_str().unwrap());
    let finished =
        run(&["record", "--target", &url, "--out", out, "--interval", "20ms", "--duration", "300ms"]);
    assert!(finished.code == Some(1) && finished.stderr.contains("the answer is JSON"), "{finished:?}");
    assert_eq!(scrapes(&server), 1);
}

#[test]
fn record_saves_every_page_but_the_html() {
    let (folder, server) = (tempfile::tempdir().unwrap(), with_stray_html());
    let (url, out) = (server.metrics_url(), folder.path().to_str().unwrap());
    let recorder = Running::start(&["record", "--target", &url, "--out", out, "--interval", "20ms"]);
    eventually("scrapes go on", || scrapes(&server) >= 4);
    assert_eq!(recorder.stop(rustix::process::Signal::TERM).0, Some(0));
    assert_eq!(json_lines(folder.path().join("index.jsonl")).len(), scrapes(&server) - 1);
}

#[test]
fn report_stops_reading_a_page_that_has_turned_to_json() {
    let server = Canned::pages(|nth| if nth == 0 { tokens_page(0) } else { "[]".into() });
    let report = json_report(&["--target", &server.metrics_url(), "--interval", "20ms", "--duration", "2s"]);
    // The baseline, three pages that might have been a proxy's, and the one that settles it.
    assert_eq!(scrapes(&server), 5);
    assert_eq!(report["window"]["failed_scrapes"], 4);
}

#[test]
fn report_counts_across_html() {
    let server = with_stray_html();
    let report =
        json_report(&["--target", &server.metrics_url(), "--interval", "20ms", "--duration", "300ms"]);
    assert_eq!(report["window"]["failed_scrapes"], 1);
    assert_eq!(report["models"][0]["output_tokens"]["total"], 10.0 * (scrapes(&server) - 1) as f64);
}
