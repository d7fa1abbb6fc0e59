//! `flush --drain`. Each limit is an hour, so a drain that waits for the wrong thing fails its test.

use std::thread::{JoinHandle, spawn};

use rustix::process::Signal;

use super::trio;
use crate::support::backend::Backend;
use crate::support::canned::refusing;
use crate::support::mock::{Answer, Mock};
use crate::support::sidecar::{Sidecar, between, call};
use crate::support::{eventually, infertap, run};

const ONLY_ON_DEMAND: [&str; 2] = ["scrape.interval=1h", "export.shutdown_timeout=1h"];
const DRAIN: &str = "POST /flush?drain=1h";

fn begin_drain(sidecar: &Sidecar) -> JoinHandle<(u16, String)> {
    let address = sidecar.address("admin.listen");
    spawn(move || call(&address, DRAIN, &[]))
}

#[test]
fn it_waits_for_the_running_requests_and_delivers_them() {
    let (server, backend, sidecar) = trio(&ONLY_ON_DEMAND);
    let address = sidecar.address("admin.listen");
    let drain = spawn(move || run(&["flush", "--drain", "1h", "--admin", &address]));
    server.await_scrapes(4);
    assert!(!drain.is_finished());
    server.serve(7);
    server.state().running = 0;
    assert_eq!(drain.join().unwrap().code, Some(0));
    eventually("the push", || !backend.named("inference.tokens").is_empty());
    backend.assert_counted(7);
}

#[test]
fn it_outlasts_a_busy_server_that_stops_answering_for_a_while() {
    let (server, backend, sidecar) = trio(&["scrape.interval=1h", "scrape.timeout=1s"]);
    let drain = begin_drain(&sidecar);
    server.await_scrapes(2);
    server.state().hangs = true;
    server.await_scrapes(5);
    assert!(!drain.is_finished());
    server.serve(7);
    server.state().running = 0;
    server.state().hangs = false;
    assert_eq!(drain.join().unwrap().0, 200);
    sidecar.stop();
    backend.assert_counted(7);
}

#[test]
fn on_stop_it_begins_at_the_signal() {
    let (server, backend, sidecar) = trio(&ONLY_ON_DEMAND);
    server.state().running = 0;
    let address = sidecar.address("admin.listen");
    let hook = Sidecar::spawn(&mut infertap(&["flush", "--on-stop", "--drain", "1h", "--admin", &address]));
    hook.await_log("waiting for SIGTERM", 1);
    server.serve(7);
    hook.signal(Signal::TERM);
    assert_eq!(hook.exit().code, Some(0));
    eventually("the push", || !backend.named("inference.tokens").is_empty());
    backend.assert_counted(7);
}

#[test]
fn it_gives_up_at_its_limit_and_says_so() {
    let (_server, _backend, sidecar) = trio(&ONLY_ON_DEMAND);
    let (status, text) = sidecar.ask("POST /flush?drain=0.3");
    assert!(status == 200 && text.contains("still busy after 300ms"), "{text}");
    for query in ["drain", "drain=", "drain=soon", "drain=-1s", "drain=9999years", "drain=%ff"] {
        assert_eq!(sidecar.ask(&format!("POST /flush?{query}")).0, 400, "{query}");
    }
}

#[test]
fn no_backend_holds_the_server_and_the_totals_follow_later() {
    for answer in [None, Some(Answer::new(503, ""))] {
        let (server, backend, sidecar) = trio(&ONLY_ON_DEMAND);
        backend.answer(answer);
        server.serve(3);
        server.state().running = 0;
        let (status, text) = sidecar.ask(DRAIN);
        assert!(status == 200 && !text.contains("flushed"), "{text}");
        server.state().other_page = Some(String::new());
        backend.answer(Some(Answer::new(200, "")));
        sidecar.stop();
        backend.assert_counted(3);
    }
}

#[test]
fn a_server_that_is_gone_hangs_or_has_no_gauges_is_not_waited_for() {
    let (backend, (_socket, closed)) = (Backend::start(), refusing());
    let no_gauges = Mock::start(|_| Answer::new(200, "vllm:generation_tokens_total 5\n"));
    let hanging = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let targets = [closed, no_gauges.url(), hanging.local_addr().unwrap().to_string()];
    let sidecars =
        targets.map(|url| Sidecar::start(&mut between(&url, &backend.url(), &["scrape.timeout=1s"])));
    for drain in sidecars.each_ref().map(begin_drain) {
        let (status, text) = drain.join().unwrap();
        assert!(status == 200 && !text.contains("still busy"), "{text}");
    }
}

#[test]
fn moving_counters_are_work_only_where_no_gauge_says_otherwise() {
    let backend = Backend::start();
    let growing = |gauge: &'static str| {
        let tokens = std::sync::atomic::AtomicU64::new(0);
        Mock::start(move |_| {
            let tokens = tokens.fetch_add(9, std::sync::atomic::Ordering::Relaxed);
            let counters =
                ["prompt", "generation"].map(|kind| format!("vllm:{kind}_tokens_total {tokens}\n"));
            Answer::new(200, counters.concat() + gauge)
        })
    };
    let servers = [growing(""), growing("vllm:num_requests_running 0\n")];
    let set = ["scrape.interval=1h", "targets.0.server=vllm"];
    let sidecars =
        servers.each_ref().map(|server| Sidecar::start(&mut between(&server.url(), &backend.url(), &set)));
    let with_gauge = begin_drain(&sidecars[1]);
    assert!(sidecars[0].ask("POST /flush?drain=2s").1.contains("still busy"));
    assert!(!with_gauge.join().unwrap().1.contains("still busy"));
}

#[test]
fn a_sidecar_that_is_stopped_meanwhile_still_answers() {
    let (server, backend, sidecar) = trio(&ONLY_ON_DEMAND);
    let drain = begin_drain(&sidecar);
    server.await_scrapes(2);
    sidecar.signal(rustix::process::Signal::TERM);
    server.await_scrapes(2);
    server.serve(2);
    server.state().running = 0;
    assert_eq!(drain.join().unwrap().0, 200);
    assert_eq!(sidecar.exit().code, Some(0));
    backend.assert_counted(2);
}
