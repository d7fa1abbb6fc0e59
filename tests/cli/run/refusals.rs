//! Refusals and slow backends, over real connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::trio;
use crate::support::backend::{FINISHED, points};
use crate::support::eventually;
use crate::support::mock::{Answer, Mock};
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between};

#[test]
fn deltas_outlast_answers_about_the_gateway_or_the_credentials() {
    let (server, backend, sidecar) = trio(&["exporters.0.temporality=delta", "export.interval=100ms"]);
    for status in [401, 404, 302] {
        server.serve(2);
        backend.answer(Some(Answer::new(status, "")));
        sidecar.await_log(&format!("tried again: HTTP status {status}"), 1);
    }
    backend.answer(Some(Answer::new(200, "")));
    sidecar.stop();
    backend.assert_counted(6);
}

#[test]
fn a_pause_follows_every_refusal() {
    for status in [400, 413, 500] {
        let arrivals = Arc::new(std::sync::Mutex::new(Vec::new()));
        let log = arrivals.clone();
        let backend = Mock::start(move |_| {
            log.lock().unwrap().push(Instant::now());
            Answer::new(status, "")
        });
        let server = Server::busy();
        let set = ["exporters.0.temporality=delta", "export.interval=20ms"];
        let _sidecar = Sidecar::start(&mut between(&server.url(), &backend.url(), &set));
        eventually("three requests", || arrivals.lock().unwrap().len() >= 3);
        let arrivals = arrivals.lock().unwrap();
        assert!(arrivals.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(250)), "{status}");
    }
}

#[test]
fn a_push_that_is_too_large_arrives_in_parts() {
    let fits = |body: &[u8]| points(body).len() <= 3;
    let backend = Mock::start(move |request| Answer::new(if fits(&request.body) { 200 } else { 413 }, ""));
    let server = Server::busy();
    let set = ["exporters.0.temporality=delta"];
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), &set));
    server.serve(5);
    assert!(!sidecar.stop().stderr.contains("not tried again"));
    let taken = backend.requests().into_iter().filter(|request| fits(&request.body));
    let finished = taken.flat_map(|request| points(&request.body)).filter(|point| point.name == FINISHED);
    assert_eq!(finished.map(|point| point.value).sum::<f64>(), 5.0);
}

#[test]
fn several_requests_are_in_flight_up_to_the_setting() {
    let counts = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared = counts.clone();
    let backend = Mock::start(move |_| {
        let (now, most) = &*shared;
        most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(300));
        now.fetch_sub(1, SeqCst);
        Answer::new(200, "")
    });
    let server = Server::busy();
    let set = ["exporters.0.max_request_points=1", "exporters.0.max_concurrent_requests=4"];
    Sidecar::watching(&mut between(&server.url(), &backend.url(), &set)).stop();
    assert_eq!(counts.1.load(SeqCst), 4);
}
