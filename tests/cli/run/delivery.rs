//! How pushes are made, and what follows from each answer.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceResponse,
};
use prost::Message;
use serde_json::Value;

use super::{to_both, trio};
use crate::support::backend::{Backend, FINISHED, points};
use crate::support::canned::refusing;
use crate::support::eventually;
use crate::support::mock::Answer;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, command};

#[test]
fn the_standard_variables_choose_endpoint_temporality_headers_and_resource() {
    let (server, backend) = (Server::busy(), Backend::start());
    let mut command = command(&[]);
    command.args(["--target", &server.url()]).env_remove("INFERTAP_EXPORT__INTERVAL").envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*backend.url()),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Api-Token%20abc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "none"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "50"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=ml,service.name=loses"),
        ("OTEL_SERVICE_NAME", "chat"),
    ]);
    let sidecar = Sidecar::watching(&mut command);
    for (requests, total) in [(2, 2.0), (3, 5.0)] {
        server.serve(requests);
        eventually("a push, unasked", || backend.total(FINISHED) == total);
    }
    sidecar.stop();
    backend.assert_counted(5);
    let (point, request) = (&backend.named(FINISHED)[0], &backend.mock.requests()[0]);
    assert_eq!(
        (point.is_delta, &*point.resource["service.name"], &*point.resource["team"]),
        (true, "chat", "ml")
    );
    assert_eq!(
        (request.header("authorization"), request.header("content-encoding")),
        (Some("Api-Token abc"), None)
    );
}

#[test]
fn standard_output_gets_a_line_of_json_for_each_request_and_nothing_else() {
    let server = Server::busy();
    let sidecar =
        Sidecar::watching(command(&[]).args(["--target", &server.url(), "--otlp-protocol", "stdout"]));
    server.serve(6);
    let requests: Vec<Value> =
        sidecar.stop().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let metrics = requests
        .iter()
        .flat_map(|it| it["resourceMetrics"][0]["scopeMetrics"][0]["metrics"].as_array().unwrap());
    let finished: Vec<_> = metrics.filter(|metric| metric["name"] == FINISHED).collect();
    let point = &finished[0]["sum"]["dataPoints"][0];
    assert!(finished.len() == 1 && (point["asDouble"] == 6.0 || point["asInt"] == "6"), "{finished:?}");
}

#[test]
fn a_push_that_must_wait_is_sent_again_and_nothing_is_lost() {
    let (server, backend, sidecar) = trio(&["exporters.0.temporality=delta", "export.interval=50ms"]);
    server.serve(5);
    for answer in [Answer::new(429, "").with("retry-after: 1"), Answer::new(503, "")] {
        let sent = backend.mock.requests().len();
        backend.answer(Some(answer));
        eventually("a refusal", || backend.mock.requests().len() > sent);
        server.serve(1);
    }
    sidecar.await_log("will be tried again", 1);
    backend.answer(Some(Answer::new(200, "")));
    assert!(sidecar.stop().stderr.contains("delivers again"));
    backend.assert_counted(7);
}

#[test]
fn not_even_a_flush_or_a_shutdown_cuts_short_the_wait_that_a_backend_asked_for() {
    let (_server, backend, sidecar) = trio(&["export.shutdown_timeout=700ms"]);
    backend.answer(Some(Answer::new(429, "").with("retry-after: 200")));
    eventually("a refusal", || sidecar.ask("POST /flush").0 == 503 && sidecar.log().contains("tried again"));
    assert_eq!(sidecar.ask("POST /flush").0, 503);
    sidecar.stop();
    assert_eq!(backend.mock.requests().len(), 1);
}

#[test]
fn what_is_refused_whole_or_in_part_is_reported_and_never_sent_again() {
    let partial_success =
        Some(ExportMetricsPartialSuccess { rejected_data_points: 1, error_message: "too old".into() });
    let partial = Answer::new(200, ExportMetricsServiceResponse { partial_success }.encode_to_vec());
    for (answer, outcome, cause) in [
        (partial.with("content-type: application/x-protobuf"), "partial", "too old"),
        (Answer::new(400, ""), "rejected", "400"),
    ] {
        let (server, backend, sidecar) = trio(&[]);
        backend.answer(Some(answer));
        server.serve(2);
        let (status, text) = sidecar.ask("POST /flush");
        assert!(status == 503 && text.contains(cause), "{text}");
        let status = sidecar.status();
        assert_eq!(status["exporters"][0]["requests"][outcome], 2);
        assert!(status["dropped"]["rejected"].as_u64().unwrap() >= 2);
        backend.answer(Some(Answer::new(200, "")));
        assert!(sidecar.stop().stderr.contains(cause));
        let bodies: Vec<_> = backend.mock.requests().into_iter().map(|request| request.body).collect();
        assert_eq!((bodies.len(), bodies.iter().collect::<BTreeSet<_>>().len()), (4, 4));
        backend.assert_counted(2);
    }
}

#[test]
fn a_login_page_is_no_delivery() {
    let (_server, backend, sidecar) = trio(&["export.shutdown_timeout=2s"]);
    backend.answer(Some(Answer::new(200, "<!DOCTYPE html><p>Sign in")));
    let (status, answer) = sidecar.ask("POST /flush");
    assert!(status == 503 && answer.contains("web page"), "{answer}");
}

#[test]
fn a_dead_exporter_holds_up_neither_another_nor_the_scrapes() {
    let (server, hanging, good, (_socket, closed)) =
        (Server::busy(), Backend::answering(None), Backend::start(), refusing());
    let more = [format!("exporters.1.endpoint={closed}"), format!("exporters.2.endpoint={}", good.url())];
    let set = [&more[0], &more[1], "exporters.0.timeout=1h", "export.interval=50ms"];
    let _sidecar = Sidecar::watching(&mut between(&server.url(), &hanging.url(), &set));
    for total in 1..=5 {
        server.serve(1);
        eventually("the next total", || good.total(FINISHED) == f64::from(total));
    }
    eventually("the one push that hangs", || hanging.mock.requests().len() == 1);
}

#[test]
fn a_full_queue_gives_up_time_resolution_and_keeps_totals() {
    let (server, backends) =
        (Server::busy(), [(); 2].map(|()| Backend::answering(Some(Answer::new(503, "")))));
    let set = ["export.interval=10ms", "exporters.0.max_queue_bytes=4kB", "exporters.1.max_queue_bytes=4kB"];
    let sidecar = Sidecar::watching(&mut to_both(&server, &backends, &set));
    sidecar.await_status("both queues are full", |status| {
        server.serve(1);
        ["queue_full", "exports_merged"].iter().all(|reason| status["dropped"][reason].is_u64())
    });
    backends.iter().for_each(|backend| backend.answer(Some(Answer::new(200, ""))));
    sidecar.stop();
    backends.iter().for_each(|backend| backend.assert_counted(server.state().finished - 1000));
}

#[test]
fn news_of_a_backlog_arrives_ahead_of_it() {
    let (server, backend) = (Server::busy(), Backend::answering(Some(Answer::new(503, ""))));
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), &["export.interval=20ms"]));
    let failures = |status: &Value| status["exporters"][0]["requests"]["retry"].as_u64().unwrap();
    sidecar.await_status("a failure", |status| failures(status) > 0);
    let queued = |status: &Value| status["exporters"][0]["queued_requests"].as_u64().unwrap();
    let enough = queued(&sidecar.status()) + 10;
    sidecar.await_status("a backlog", |status| queued(status) >= enough);
    let before = backend.mock.requests().len();
    backend.answer(Some(Answer::new(200, "")));
    sidecar.stop();
    let tells =
        |body| points(body).iter().any(|it| it.name == "infertap.export.queue.size" && it.value > 0.0);
    assert!(backend.mock.requests()[before..].iter().take(4).any(|request| tells(&request.body)));
}
