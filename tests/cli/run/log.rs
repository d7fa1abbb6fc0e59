//! What the log says, at each level and in each format.

use rustix::process::Signal;
use serde_json::Value;

use super::trio;
use crate::support::backend::Backend;
use crate::support::finish;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, command};

/// Every line must be an object with a time, a level and a message.
fn json_lines(log: &str) -> Vec<Value> {
    let parse = |line: &str| {
        let object: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        humantime::parse_rfc3339(object["timestamp"].as_str().unwrap()).unwrap();
        assert!(object["level"].is_string() && object["message"].is_string(), "{line}");
        object
    };
    log.lines().map(parse).collect()
}

#[test]
fn scrapes_and_pushes_are_logged_only_at_level_debug() {
    for (level, is_logged) in [("log.level=info", false), ("log.level=debug", true)] {
        let (server, backend, sidecar) = trio(&[level]);
        server.serve(1);
        let log = sidecar.stop().stderr;
        let scrape = format!("DEBUG scrape url=\"{}\" outcome=\"ok\"", server.url());
        let push = format!("DEBUG push url=\"{}/v1/metrics\" outcome=\"ok\"", backend.url());
        assert_eq!([log.contains(&scrape), log.contains(&push)], [is_logged; 2], "{log}");
    }
}

#[test]
fn as_json_every_line_is_an_object_and_none_has_a_secret() {
    let (server, backend) = (Server::busy(), Backend::start());
    let with_password = |url: String| url.replace("//", "//user:hunter2@");
    let set = ["log.format=json", "log.level=debug", "exporters.0.headers.api-key=hunter2"];
    let sidecar =
        Sidecar::spawn(&mut between(&with_password(server.url()), &with_password(backend.url()), &set));
    sidecar.await_log("is up", 1);
    let log = sidecar.stop().stderr;
    assert!(!log.contains("hunter2"), "{log}");
    let lines = json_lines(&log);
    let scrape = lines.iter().find(|line| line["message"] == "scrape").unwrap();
    assert!(
        scrape["level"] == "DEBUG" && scrape["url"] == server.url() && scrape["busy"] == true,
        "{scrape}"
    );
    let push = lines.iter().find(|line| line["content"] == "metrics").unwrap();
    assert!(push["bytes"].as_u64() > Some(0) && push["took_ms"].as_f64() > Some(0.0), "{push}");
}

#[test]
fn errors_in_other_settings_are_json_too() {
    let bad = ["log.format=json", "scrape.interval=\"soon"];
    let exited = finish(&mut command(&bad));
    assert_eq!(exited.code, Some(2));
    let idle = Sidecar::start(command(&bad).arg("--idle-on-error")).stop();
    for log in [exited.stderr, idle.stderr] {
        let first = &json_lines(&log)[0];
        assert!(
            first["level"] == "ERROR" && first["message"].as_str().unwrap().contains("`\"soon`"),
            "{log}"
        );
    }
}

#[test]
fn a_reload_says_what_changed_in_the_new_format() {
    let (server, backend) = (Server::busy(), Backend::start());
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, "exporters: [{headers: {api-key: hunter2}}]").unwrap();
    let sidecar =
        Sidecar::watching(between(&server.url(), &backend.url(), &[]).arg("--config").arg(file.path()));
    std::fs::write(&file, "{exporters: [{headers: {api-key: hunter3}}], log: {format: json}}").unwrap();
    sidecar.signal(Signal::HUP);
    sidecar.await_log("the settings are reloaded", 1);
    let log = sidecar.stop().stderr;
    let line = log.lines().find(|line| line.contains("the settings are reloaded")).unwrap();
    assert_eq!(
        json_lines(line)[0]["message"],
        "the settings are reloaded: log.format text -> json; exporters.0.headers.api-key has a new secret"
    );
    assert!(!log.contains("hunter"), "{log}");
}
