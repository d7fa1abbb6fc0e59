//! When tokens are renewed, and what happens when they cannot be.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Files, Issuer, SECRET, token_number, with_auth};
use crate::support::backend::Backend;
use crate::support::eventually;
use crate::support::mock::{Answer, Mock, Request};
use crate::support::server::Server;
use crate::support::sidecar::Sidecar;

#[test]
fn a_refused_token_is_replaced_within_the_attempt() {
    for protocol in ["http/protobuf", "grpc"] {
        let (server, issuer, files) = (Server::busy(), Issuer::start(), Files::new());
        let oldest_valid = Arc::new(AtomicUsize::new(1));
        let shared = oldest_valid.clone();
        let answer = move |request: &Request| {
            Answer::new(if token_number(request) < shared.load(Ordering::SeqCst) { 401 } else { 200 }, "")
        };
        let backend = if protocol == "grpc" { Mock::grpc(answer) } else { Mock::start(answer) };
        let set = [&format!("exporters.0.protocol={protocol}"), "exporters.0.max_request_points=1"];
        let sidecar =
            Sidecar::watching(&mut with_auth(&server, &backend.url(), &issuer.oauth2(&files, ""), &set));
        for round in 1..=3 {
            oldest_valid.store(round, Ordering::SeqCst);
            sidecar.flush();
            assert_eq!(issuer.state().issued, round);
        }
        let log = sidecar.stop().stderr;
        assert!(!log.contains("check the credentials"), "{log}");
    }
}

#[test]
fn a_token_that_grpc_refuses_in_trailers_is_replaced() {
    let (server, issuer, files) = (Server::busy(), Issuer::start(), Files::new());
    let backend =
        Mock::grpc(|request| Answer::new(if token_number(request) == 1 { 401 } else { 200 }, "late"));
    let set = ["exporters.0.protocol=grpc", "export.interval=50ms"];
    let sidecar =
        Sidecar::watching(&mut with_auth(&server, &backend.url(), &issuer.oauth2(&files, ""), &set));
    eventually("a second token is used", || backend.requests().iter().any(|it| token_number(it) > 1));
    sidecar.stop();
    assert_eq!(issuer.state().issued, 2);
}

#[test]
fn a_short_lived_token_is_renewed_with_the_rotated_secret() {
    let (server, backend, issuer, files) = (Server::busy(), Backend::start(), Issuer::start(), Files::new());
    issuer.state().expires_in = 2;
    let mut command =
        with_auth(&server, &backend.url(), &issuer.oauth2(&files, ""), &["export.interval=50ms"]);
    let sidecar = Sidecar::watching(&mut command);
    eventually("a first token", || issuer.state().issued >= 1);
    files.write("secret", "rotated");
    eventually("a second token is used", || backend.mock.requests().iter().any(|it| token_number(it) > 1));
    sidecar.stop();
    let asked = issuer.mock.requests();
    assert_ne!(asked[0].header("authorization"), asked.last().unwrap().header("authorization"));
}

#[test]
fn a_failed_renewal_is_an_outage_that_loses_nothing_and_shows_no_secret() {
    let (server, backend, issuer, files) = (Server::busy(), Backend::start(), Issuer::start(), Files::new());
    let set = ["exporters.0.temporality=delta", "exporters.0.timeout=4s", "export.interval=50ms"];
    let echo = format!(r#"{{"error": "invalid_client", "error_description": "AADSTS7000215: {SECRET}"}}"#);
    issuer.state().failure = Some(Answer::new(400, echo));
    let sidecar =
        Sidecar::watching(&mut with_auth(&server, &backend.url(), &issuer.oauth2(&files, ""), &set));
    let await_error = |words: &str| {
        server.serve(1);
        sidecar.await_status(words, |status| {
            assert!(!status.to_string().contains(SECRET), "{status}");
            status["exporters"][0]["error"].as_str().is_some_and(|error| error.contains(words))
        });
    };
    await_error("HTTP status 400, invalid_client, AADSTS7000215; check the client's id");
    issuer.state().failure = Some(Answer::new(200, format!("<html>{SECRET}")));
    await_error("the answer holds none");
    issuer.state().hangs = true;
    await_error("/token in time");
    assert!(backend.mock.requests().is_empty());

    issuer.state().failure = None;
    issuer.state().hangs = false;
    assert!(!sidecar.stop().stderr.contains(SECRET));
    backend.assert_counted(3);
}

#[test]
fn a_backend_that_repeats_the_token_is_not_quoted() {
    let (server, issuer, files) = (Server::busy(), Issuer::start(), Files::new());
    let backend = Mock::start(|request| Answer::new(400, format!("bad point in {:?}", request.headers)));
    let sidecar = Sidecar::watching(&mut with_auth(&server, &backend.url(), &issuer.oauth2(&files, ""), &[]));
    let said = format!("{:?} {} {}", sidecar.ask("POST /flush"), sidecar.status(), sidecar.log());
    assert!(said.contains("Bearer ***") && !said.contains(SECRET), "{said}");
}
