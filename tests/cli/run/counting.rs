//! What is counted, from the first scrape to the last.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::{to_both, trio};
use crate::support::backend::{Backend, FINISHED};
use crate::support::canned::refusing;
use crate::support::eventually;
use crate::support::mock::{Answer, listen};
use crate::support::server::{Server, State};
use crate::support::sidecar::{Sidecar, between};

#[test]
fn each_target_is_a_resource_of_its_own_read_over_one_connection() {
    let (servers, backend) = ([(); 3].map(|()| Server::busy()), Backend::start());
    let mut command = between(&servers[0].url(), &backend.url(), &[]);
    let sidecar =
        Sidecar::watching(command.args(["--target", &servers[1].url(), "--target", &servers[2].url()]));
    for (server, requests) in servers.iter().zip([1, 20, 300]) {
        server.serve(requests);
        server.await_scrapes(3);
    }
    sidecar.flush();
    backend.assert_counted(321);
    let points = backend.named(FINISHED);
    for (server, requests) in servers.iter().zip([1.0, 20.0, 300.0]) {
        let point =
            points.iter().find(|it| it.resource["server.port"] == server.mock.port.to_string()).unwrap();
        assert_eq!((point.value, &*point.resource["server.address"]), (requests, "127.0.0.1"));
        assert_eq!(point.attributes["gen_ai.request.model"], "m");
        assert!(server.mock.requests().iter().all(|request| request.connection == 0));
    }
    assert_eq!(points.iter().map(|it| &it.resource["service.instance.id"]).collect::<BTreeSet<_>>().len(), 3);
    assert!(backend.mock.requests().iter().all(|request| request.connection == 0));
}

#[test]
fn what_a_server_did_before_the_first_scrape_is_never_sent() {
    let (server, backends) = (Server::busy(), [Backend::start(), Backend::start()]);
    let sidecar = Sidecar::watching(&mut to_both(&server, &backends, &[]));
    for (requests, total) in [(0, 0), (4, 4), (0, 4), (1, 5)] {
        server.serve(requests);
        sidecar.flush();
        backends.iter().for_each(|backend| backend.assert_counted(total));
    }
}

#[test]
fn a_server_whose_port_refused_until_now_is_counted_whole() {
    let ((socket, url), backend) = (refusing(), Backend::start());
    let sidecar = Sidecar::start(&mut between(&url, &backend.url(), &[]));
    sidecar.flush();
    assert_eq!(backend.named("infertap.target.up")[0].value, 0.0);
    sidecar.await_log("unless it is still starting", 1);
    let _server = Server::on(listen(socket), State { finished: 12, ..State::default() });
    sidecar.await_log("is up", 1);
    let log = sidecar.stop().stderr;
    backend.assert_counted(12);
    assert_eq!(backend.named("infertap.target.up").last().unwrap().value, 1.0);
    assert_eq!(log.matches("is down").count(), 1, "{log}");
    assert!(log.contains("--allow-metrics") && log.contains("prometheus_port"), "{log}");
    assert!(!log.lines().any(|line| line.contains("WARN") && line.contains("refused")), "{log}");
}

#[test]
fn a_server_that_starts_while_the_sidecar_loads_its_settings_is_counted_whole() {
    let (folder, backend) = (tempfile::tempdir().unwrap(), Backend::start());
    let pipe = folder.path().join("infertap.yaml");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let server = Server::busy();
    let sidecar = Sidecar::spawn(between(&server.url(), &backend.url(), &[]).arg("--config").arg(&pipe));
    // This returns once the sidecar reads, and the sidecar goes on once it is closed.
    let settings = std::fs::File::create(&pipe).unwrap();
    server.state().started = Some(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    drop(settings);
    sidecar.await_log("is up", 1);
    sidecar.stop();
    backend.assert_counted(1000);
}

#[test]
fn the_version_is_a_hint_that_is_asked_for_once_and_may_be_absent() {
    let (server, backend, sidecar) = trio(&[]);
    server.serve(3);
    server.await_scrapes(5);
    sidecar.flush();
    backend.assert_counted(3);
    assert_eq!(sidecar.status()["targets"][0]["scrape_errors"], serde_json::json!({}));
    let paths = server.mock.requests().into_iter().map(|request| request.path);
    assert_eq!(paths.filter(|path| path != "/metrics").collect::<Vec<_>>(), ["/version"]);
}

#[test]
fn totals_keep_growing_across_a_restart_and_the_new_version_is_noticed() {
    let (server, backends) = (Server::busy(), [Backend::start(), Backend::start()]);
    (server.state().started, server.state().version) = (Some(1.7e9), Some("0.10.2"));
    let sidecar = Sidecar::watching(&mut to_both(&server, &backends, &[]));
    server.serve(5);
    sidecar.flush();
    // No scrape fails, and the new process has served more than the old: only its start time tells.
    let started = Some(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    *server.state() =
        State { finished: 2000, running: 1, started, version: Some("0.11.0"), ..State::default() };
    sidecar.await_status("the new version", |status| status["targets"][0]["version"] == "0.11.0");
    sidecar.flush();
    backends.iter().for_each(|backend| backend.assert_counted(2005));
    *server.state() = State { finished: 2, started, ..State::default() };
    sidecar.stop();
    backends.iter().for_each(|backend| backend.assert_counted(2007));
}

#[test]
fn sigterm_makes_a_last_scrape_and_a_last_push() {
    let (server, backend, sidecar) = trio(&["scrape.interval=1h"]);
    server.serve(9);
    assert_eq!(sidecar.stop().stdout, "");
    backend.assert_counted(9);
    assert_eq!(server.scrapes(), 2);
}

#[test]
fn sigterm_pushes_what_there_is_when_the_server_hangs() {
    let (server, backend, sidecar) = trio(&["export.shutdown_timeout=6s", "scrape.timeout=1h"]);
    server.serve(2);
    server.await_scrapes(2);
    server.state().hangs = true;
    assert!(sidecar.stop().stderr.contains("did not answer the last scrape"));
    backend.assert_counted(2);
}

#[test]
fn sigterm_ends_the_sidecar_though_the_backend_is_closed_failing_or_hanging() {
    let (server, (_socket, closed)) = (Server::busy(), refusing());
    let (failing, hanging) = (Backend::answering(Some(Answer::new(503, ""))), Backend::answering(None));
    for endpoint in [closed, failing.url(), hanging.url()] {
        let set = ["export.shutdown_timeout=200ms", "exporters.0.timeout=1h"];
        let log = Sidecar::watching(&mut between(&server.url(), &endpoint, &set)).stop().stderr;
        assert!(log.contains("has not delivered"), "{log}");
    }
}

#[test]
fn dns_discovery_watches_each_address_behind_a_name_once() {
    let (server, backend) = (Server::busy(), Backend::start());
    let url = server.url().replace("127.0.0.1", "localhost");
    let set = ["targets.0.discover=dns", "scrape.discover_interval=20ms"];
    let sidecar = Sidecar::watching(&mut between(&url, &backend.url(), &set));
    server.serve(6);
    server.await_scrapes(5);
    assert_eq!(sidecar.status()["targets"].as_array().unwrap().len(), 1);
    sidecar.stop();
    backend.assert_counted(6);
    assert_eq!(backend.named(FINISHED)[0].resource["server.address"], "127.0.0.1");
    assert!(server.mock.requests().iter().all(|request| request.connection == 0));
}

#[test]
fn the_stats_log_adds_up_to_the_whole_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stats.jsonl");
    let file = format!("stats_log.file={}", path.display());
    let (server, _backend, sidecar) = trio(&[&file, "stats_log.line=true", "stats_log.interval=50ms"]);
    let total = |key: &str| {
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        text.lines()
            .flat_map(serde_json::from_str::<serde_json::Value>)
            .filter_map(|it| it[key].as_f64())
            .sum::<f64>()
    };
    server.serve(3);
    eventually("a summary", || total("finished_requests") == 3.0);
    server.serve(2);
    assert!(sidecar.stop().stderr.contains(&format!("stats for m at {}", server.url())));
    assert_eq!([total("finished_requests"), total("output_tokens")], [5.0, 35.0]);
}
