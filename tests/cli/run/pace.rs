//! How often a server is asked. A second, busy server shows that the sidecar had the time to ask.

use std::sync::{Arc, Mutex};

use crate::support::backend::Backend;
use crate::support::eventually;
use crate::support::mock::{Answer, Mock};
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between};

const STATS_OFF: &str = include_str!("../../fixtures/odd-states/vllm-0.35.0.stats-disabled.idle.prom");

fn beside_a_busy_one(url: &str, set: &[&str]) -> (Server, Backend, Sidecar) {
    let (busy, backend) = (Server::busy(), Backend::start());
    let sidecar = Sidecar::start(between(url, &backend.url(), set).args(["--target", &busy.url()]));
    (busy, backend, sidecar)
}

fn await_interval(sidecar: &Sidecar, seconds: f64) {
    sidecar.await_status("the interval", |status| status["targets"][0]["interval_seconds"] == seconds);
}

#[test]
fn a_slow_server_has_one_request_at_a_time_and_no_burst_after_it() {
    let slow = Server::busy();
    slow.state().hangs = true;
    let (busy, _backend, _sidecar) =
        beside_a_busy_one(&slow.url(), &["scrape.interval=50ms", "scrape.ask_version=false"]);
    eventually("a scrape", || slow.scrapes() > 0);
    busy.await_scrapes(20);
    assert_eq!(slow.mock.requests().len(), 1);
    let before = busy.scrapes();
    slow.state().hangs = false;
    slow.await_scrapes(10);
    // Catching up would make all ten within one of the other's intervals.
    assert!(busy.scrapes() - before >= 3);
}

#[test]
fn a_scrape_that_times_out_is_a_state_and_the_next_makes_up_for_it() {
    let server = Server::busy();
    let (_busy, backend, sidecar) = beside_a_busy_one(&server.url(), &["scrape.timeout=500ms"]);
    sidecar.await_status("up", |status| status["targets"][0]["state"] == "up");
    server.state().hangs = true;
    server.serve(3);
    sidecar.await_status("a timeout", |status| status["targets"][0]["scrape_errors"]["timeout"].is_u64());
    server.state().hangs = false;
    sidecar.await_status("up again", |status| status["targets"][0]["state"] == "up");
    sidecar.stop();
    backend.assert_counted(3);
}

#[test]
fn a_json_or_html_page_is_named_and_read_once() {
    for (page, format) in [(r#"[{"iter": 1}]"#, "JSON"), ("<!doctype html><p>Sign in", "HTML")] {
        let foreign = Mock::start(move |_| Answer::new(200, page));
        let (busy, _backend, sidecar) = beside_a_busy_one(&foreign.url(), &["scrape.stats_off_interval=1h"]);
        sidecar.await_log(&format!("the answer is {format}"), 1);
        busy.await_scrapes(5);
        assert!(sidecar.ask("POST /flush").1.contains(format));
        sidecar.stop();
        assert_eq!(foreign.requests().len(), 1);
    }
}

#[test]
fn stats_that_are_off_are_a_state_whose_switch_is_named_once() {
    let server = Server::busy();
    server.state().other_page = Some(STATS_OFF.into());
    let (busy, backend, sidecar) = beside_a_busy_one(&server.url(), &["scrape.stats_off_interval=1h"]);
    await_interval(&sidecar, 3600.0);
    busy.await_scrapes(5);
    assert_eq!((server.scrapes(), &sidecar.status()["targets"][0]["state"]), (3, &"stats_off".into()));
    assert_eq!(sidecar.stop().stderr.matches("--disable-log-stats").count(), 1);
    let port = server.mock.port.to_string();
    let read =
        |name| backend.named(name).iter().find(|it| it.attributes["server.port"] == port).unwrap().value;
    assert_eq!([read("infertap.target.up"), read("infertap.target.stats_enabled")], [1.0, 0.0]);
}

#[test]
fn scraping_resumes_unaided_when_the_stats_come_on() {
    let server = Server::busy();
    server.state().other_page = Some(STATS_OFF.into());
    let (_busy, _backend, sidecar) = beside_a_busy_one(&server.url(), &["scrape.stats_off_interval=250ms"]);
    await_interval(&sidecar, 0.25);
    server.state().other_page = None;
    await_interval(&sidecar, 0.02);
    assert_eq!(sidecar.status()["targets"][0]["state"], "up");
}

#[test]
fn an_idle_server_is_asked_rarely_until_it_has_work() {
    let server = Server::busy();
    server.state().running = 0;
    let (busy, _backend, sidecar) = beside_a_busy_one(&server.url(), &["scrape.idle_interval=30m"]);
    await_interval(&sidecar, 1800.0);
    busy.await_scrapes(5);
    assert_eq!(server.scrapes(), 3);
    server.state().running = 1;
    sidecar.flush();
    server.await_scrapes(5);
}

#[test]
fn with_no_histogram_to_refine_there_is_one_scrape_for_each_export() {
    let exports = Arc::new(Mutex::new(0));
    let (server, counted) = (Server::busy(), exports.clone());
    let backend = Mock::start(move |request| {
        let points = crate::support::backend::points(&request.body);
        *counted.lock().unwrap() += usize::from(points.iter().any(|point| point.name == "inference.tokens"));
        Answer::new(200, "")
    });
    let set = ["metrics.groups.latency=false", "export.interval=200ms"];
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), &set));
    server.await_scrapes(4);
    sidecar.stop();
    // The first scrape is the baseline.
    assert!(server.scrapes() <= *exports.lock().unwrap() + 3, "{} scrapes for {exports:?}", server.scrapes());
}

#[test]
fn switched_off_the_sidecar_is_healthy_and_calls_no_one() {
    for (variable, value) in [("INFERTAP_ENABLED", "false"), ("OTEL_SDK_DISABLED", "true")] {
        let (server, backend) = (Server::busy(), Backend::start());
        let set = ["export.interval=10ms", "spans.listen=127.0.0.1:0"];
        let sidecar = Sidecar::start(between(&server.url(), &backend.url(), &set).env(variable, value));
        assert_eq!(
            ["GET /healthz", "GET /readyz", "POST /flush"].map(|request| sidecar.ask(request).0),
            [200; 3]
        );
        assert_eq!(sidecar.status()["enabled"], false);
        assert!(!sidecar.stop().stderr.contains("spans.listen is at"));
        assert_eq!((server.mock.requests().len(), backend.mock.requests().len()), (0, 0));
    }
}
