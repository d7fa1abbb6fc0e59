//! Memory and file descriptors, which all targets share.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::backend::{Backend, FINISHED};
use crate::support::canned::Canned;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, command, parse_answer};

const TARGETS: usize = 110;

/// Many targets at one server's port, which are scraped only at the start and for a flush.
fn fleet(url: impl Fn(usize) -> String, set: &[&str]) -> Command {
    let mut command = command(&[&["scrape.interval=1h", "scrape.idle_interval=1h"], set].concat());
    command.args((0..TARGETS).map(|nth| format!("--target={}", url(nth))));
    command
}

/// `flags` are those of the shell's `ulimit`.
fn under_ulimit(flags: &str, inner: &Command) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("ulimit {flags} && exec \"$0\" \"$@\"")]);
    command.arg(inner.get_program()).args(inner.get_args()).env_clear();
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[test]
fn more_targets_than_descriptors_are_all_scraped_and_pushed() {
    for (flags, is_hard_limit) in [("-n 64", true), ("-S -n 64", false)] {
        let server = Server::busy();
        let backend = Backend::start();
        let endpoint = format!("exporters.0.endpoint={}", backend.url());
        let command = fleet(|nth| format!("{}?rank={nth}", server.url()), &[&endpoint]);
        let sidecar = Sidecar::watching(&mut under_ulimit(flags, &command));
        server.serve(2);
        sidecar.flush();
        assert_eq!(backend.total(FINISHED), (2 * TARGETS) as f64);
        assert!(!sidecar.log().contains("is down"));
        assert_eq!(sidecar.log().contains("64 open files"), is_hard_limit);
    }
}

#[test]
fn floods_are_shed_and_named_and_a_well_behaved_target_is_exact() {
    let floods = Canned::start(|path, nth| {
        let series = |id| format!("vllm:generation_tokens_total{{model_name=\"{nth}-{id}\"}} 1\n");
        if path.ends_with("/metrics") { (200, (0..1500).map(series).collect()) } else { (404, String::new()) }
    });
    let server = Server::busy();
    let backend = Backend::start();
    let set = ["limits.max_memory=20MiB", "scrape.interval=1h", "scrape.idle_interval=1h"];
    let urls: Vec<String> = (0..8).map(|nth| format!("{}/{nth}/metrics", floods.url)).collect();
    let mut command = between(&urls[0], &backend.url(), &set);
    command.args(urls[1..].iter().chain([&server.url()]).map(|url| format!("--target={url}")));
    let sidecar = Sidecar::watching(&mut command);
    for _ in 0..2 {
        server.serve(3);
        sidecar.flush();
    }
    assert_eq!(backend.total(FINISHED), 6.0);

    let status = sidecar.status();
    let named: BTreeSet<_> =
        status["memory"]["over_budget"].as_array().unwrap().iter().map(|url| url.as_str().unwrap()).collect();
    assert_eq!(named, urls.iter().map(String::as_str).collect());
    assert!(status["memory"]["held_bytes"].as_u64().unwrap() < 8 << 20, "{}", status["memory"]);
    for (index, url) in urls.iter().enumerate() {
        assert!(status["targets"][index]["dropped"]["memory_limit"].as_u64().unwrap() > 0);
        sidecar.await_log(&format!("{url}: it is over its share of limits.max_memory"), 1);
    }
    assert_eq!(status["targets"][8]["dropped"], serde_json::json!({}));
}

#[test]
fn readers_that_stall_hold_up_nobody_and_get_a_whole_page_in_the_end() {
    let recorded = include_str!("../../fixtures/recordings/vllm-0.35.0/scrapes/0108.prom");
    // Unmapped families lengthen each target's entry in /status.
    let novel: String = (0..20).map(|n| format!("novel_family_with_a_long_name_{n} 1\n")).collect();
    let server = Canned::start(move |_, _| (200, format!("{recorded}{novel}")));
    let sidecar =
        Sidecar::watching(&mut fleet(|nth| format!("{}/{nth}/metrics", server.url), &["exporters=[]"]));
    let stalled = [(); 2].map(|()| {
        let mut stream = TcpStream::connect(sidecar.address("admin.listen")).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n").unwrap();
        stream
    });
    sidecar.flush();
    let series = |page: &str| -> Vec<String> {
        page.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
    };
    let page = sidecar.ask("GET /metrics").1;
    let expected = series(&page);
    assert_eq!(expected.iter().collect::<BTreeSet<_>>().len(), expected.len());
    for family in ["inference_requests_running{", "infertap_target_up{"] {
        assert_eq!(page.lines().filter(|line| line.starts_with(family)).count(), TARGETS);
    }
    for mut stream in stalled {
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        assert!(series(&parse_answer(&answer).1) == expected);
    }
}
