//! Spans in, exemplars out.

use opentelemetry_proto::tonic::metrics::v1::exemplar;

use super::trio;
use crate::support::backend::{Backend, DURATION};
use crate::support::eventually;
use crate::support::mock::Answer;
use crate::support::server::SECONDS;
use crate::support::sidecar::call;
use crate::support::spans::just_finished;

#[test]
fn a_span_becomes_an_exemplar_counts_once_and_is_forwarded_unchanged() {
    let traces = Backend::answering(Some(Answer::new(503, "")));
    let (server, backend, sidecar) =
        trio(&["spans.listen=127.0.0.1:0", &format!("spans.forward={}", traces.url())]);
    server.serve(1);
    let (address, spans) = (sidecar.address("spans.listen"), just_finished());
    assert_eq!(call(&address, "POST /v1/traces", b"\xff not spans").0, 400);
    assert_eq!(call(&address, "POST /v1/traces", &spans).0, 200);
    sidecar.await_log("spans.forward", 1);
    traces.answer(Some(Answer::new(200, "")));
    eventually("a second attempt", || traces.mock.count("/v1/traces") >= 2);
    assert_eq!(sidecar.status()["dropped"], serde_json::json!({"span_request_refused": 1}));
    sidecar.stop();
    backend.assert_counted(1);
    let exemplars = backend.named(DURATION).pop().unwrap().exemplars;
    let exemplars: Vec<_> = exemplars.into_iter().map(|it| (it.trace_id, it.span_id, it.value)).collect();
    assert_eq!(exemplars, [(vec![1; 16], vec![2; 8], Some(exemplar::Value::AsDouble(SECONDS)))]);
    assert!(traces.mock.requests().iter().all(|request| request.body == spans));
}
