//! The admin routes, and the commands that call them.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::trio;
use crate::support::backend::Backend;
use crate::support::canned::refusing;
use crate::support::mock::Answer;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, command};
use crate::support::{eventually, run};

#[test]
fn the_sidecar_is_healthy_and_ready_with_no_server_and_no_backend() {
    let (_socket, closed) = refusing();
    let sidecar = Sidecar::start(&mut between(&closed, &closed, &["export.interval=20ms"]));
    sidecar.await_status("both fail", |it| {
        it["targets"][0]["state"] == "down" && it["exporters"][0]["error"].is_string()
    });
    let requests = ["GET /healthz", "GET /readyz", "HEAD /readyz", "GET /flush", "POST /status", "GET /"];
    assert_eq!(requests.map(|request| sidecar.ask(request).0), [200, 200, 200, 405, 405, 404]);
    assert_eq!(run(&["health", "--admin", &sidecar.address("admin.listen")]).code, Some(0));
    assert_eq!(run(&["health", "--admin", &closed]).code, Some(1));
}

#[test]
fn several_targets_are_served_for_pull_under_the_stable_names() {
    let servers = [Server::busy(), Server::busy()];
    let sidecar = Sidecar::watching(command(&["exporters=[]"]).args([
        "--target",
        &servers[0].url(),
        "--target",
        &servers[1].url(),
    ]));
    servers[0].serve(3);
    servers[1].state().running = 9;
    sidecar.flush();
    let page = sidecar.ask("GET /metrics").1;
    let read = |name: &str| {
        servers.each_ref().map(|server| {
            let port = format!("server_port=\"{}\"", server.mock.port);
            let line =
                page.lines().find(|line| line.starts_with(&format!("{name}{{")) && line.contains(&port));
            line.unwrap_or_else(|| panic!("no {name}: {page}"))
                .rsplit(' ')
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
        })
    };
    assert_eq!(read("inference_requests_running"), [1.0, 9.0]);
    assert_eq!(read("inference_tokens_total"), [21.0, 0.0]);
    assert_eq!(read("gen_ai_server_request_duration_seconds_count"), [3.0, 0.0]);
    assert_eq!(read("infertap_target_up"), [1.0, 1.0]);
    assert_eq!(page.matches("# TYPE inference_tokens_total counter").count(), 1);
    let status = sidecar.status();
    assert_eq!((&status["format"], &status["targets"][1]["server"]), (&1.into(), &"vllm".into()));
}

#[test]
fn protobuf_has_the_families_of_the_text_in_one_message_each() {
    #[derive(prost::Message)]
    struct MetricFamily {
        #[prost(string, tag = "1")]
        name: String,
    }

    let (_server, _backend, sidecar) = trio(&[]);
    sidecar.flush();
    let format =
        "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited";
    let mut stream = TcpStream::connect(sidecar.address("admin.listen")).unwrap();
    write!(stream, "GET /metrics HTTP/1.0\r\naccept: text/plain;q=0.3, {format};q=0.7\r\n\r\n").unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    let (head, mut body) = answer.split_at(answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    assert!(String::from_utf8_lossy(head).contains(format));
    let mut names = Vec::new();
    while !body.is_empty() {
        names.push(<MetricFamily as prost::Message>::decode_length_delimited(&mut body).unwrap().name);
    }
    let text = sidecar.ask("GET /metrics").1;
    let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    assert_eq!(names, Vec::from_iter(types));
}

#[test]
fn flush_scrapes_and_pushes_at_once_and_says_whether_it_could() {
    let (server, backend, sidecar) = trio(&["scrape.interval=1h"]);
    let flush = || run(&["flush", "--set", &format!("admin.listen={}", sidecar.address("admin.listen"))]);
    server.serve(4);
    let finished = flush();
    assert_eq!((finished.code, &*finished.stdout, server.scrapes()), (Some(0), "flushed\n", 2));
    backend.assert_counted(4);
    // A verdict ends the flush at once, where a refusal is retried for the whole timeout.
    backend.answer(Some(Answer::new(400, "")));
    let finished = flush();
    assert!(finished.code == Some(1) && finished.stderr.contains("400"), "{finished:?}");
}

#[test]
fn a_probe_is_answered_however_many_connections_are_held_open() {
    let (_server, _backend, sidecar) = trio(&["limits.max_connections=4"]);
    let _held: Vec<_> =
        (0..20).map(|_| TcpStream::connect(sidecar.address("admin.listen")).unwrap()).collect();
    assert_eq!(sidecar.ask("GET /healthz").0, 200);
    assert!(sidecar.status()["dropped"]["too_many_connections"].as_u64().unwrap() >= 17);
    sidecar.await_log("limits.max_connections", 1);
}

#[test]
fn a_taken_admin_port_is_named() {
    let (server, backend) = (Server::busy(), Backend::start());
    let taken = format!("admin.listen=127.0.0.1:{}", backend.mock.port);
    let finished = Sidecar::spawn(&mut between(&server.url(), &backend.url(), &[&taken])).exit();
    assert!(finished.code == Some(1) && finished.stderr.contains("admin.listen"), "{finished:?}");
    assert_eq!(server.scrapes(), 0);
}

#[test]
fn beside_a_server_the_sidecar_works_without_its_admin_port_until_that_is_free() {
    let (server, backend) = (Server::busy(), Backend::start());
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("admin.listen={}", holder.local_addr().unwrap());
    let sidecar = Sidecar::spawn(between(&server.url(), &backend.url(), &[&taken]).arg("--idle-on-error"));
    sidecar.await_log("is up", 1);
    sidecar.await_log("nothing can flush", 1);
    server.serve(2);
    drop(holder);
    sidecar.await_log("admin.listen is at", 1);
    sidecar.flush();
    backend.assert_counted(2);
}

#[test]
fn the_default_admin_port_is_left_to_a_server_that_has_it() {
    let shown = run(&["config", "print", "--target", "127.0.0.1:9464"]);
    assert!(!shown.stdout.contains("listen: 127.0.0.1:9464"), "{shown:?}");
    assert!(shown.stderr.contains("a target has its default port"), "{shown:?}");
}

#[test]
fn secrets_reach_their_own_peer_and_nothing_else() {
    let (server, backend, (_socket, closed)) = (Server::busy(), Backend::start(), refusing());
    let guarded = |url: String| url.replace("//", "//user:s3cret-1@") + "?key=s3cret-2";
    let folder = tempfile::tempdir().unwrap();
    let more = [
        format!("exporters.1.endpoint={}", guarded(closed.clone())),
        format!("state_dir={}", folder.path().display()),
        format!("stats_log.file={}/stats.jsonl", folder.path().display()),
    ];
    let headers = ["exporters.0.headers.api-key=s3cret-3", "targets.0.headers.api-key=s3cret-4"];
    let set = [
        &more[0],
        &more[1],
        &more[2],
        headers[0],
        headers[1],
        "log.level=debug",
        "export.shutdown_timeout=200ms",
    ];
    let mut command = between(&guarded(server.url()), &backend.url(), &set);
    let sidecar = Sidecar::start(command.args(["--target", &guarded(closed)]));
    let mut shown = String::new();
    eventually("an export of everything", || {
        shown += &sidecar.ask("POST /flush").1;
        !backend.named("inference.tokens").is_empty() && sidecar.log().contains("is down")
    });
    shown.extend([sidecar.ask("GET /status").1, sidecar.ask("GET /metrics").1, sidecar.stop().stderr]);
    let files = folder.path().read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    let pushes = backend.mock.requests().into_iter().map(|request| request.body);
    shown.extend(files.chain(pushes).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    assert!(!shown.contains("s3cret"), "{shown}");
    let (scrape, push) = (&server.mock.requests()[0], &backend.mock.requests()[0]);
    assert_eq!((scrape.header("api-key"), push.header("api-key")), (Some("s3cret-4"), Some("s3cret-3")));
    assert_eq!(
        (&*scrape.path, scrape.header("authorization")),
        ("/metrics?key=s3cret-2", Some("Basic dXNlcjpzM2NyZXQtMQ=="))
    );
}
