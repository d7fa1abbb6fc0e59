//! The contract that every transport keeps. Expected outcomes are those of the OTLP specification,
//! and beyond it those of `docs/delivery.md`.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::SystemTime;

use ::http::{HeaderMap, Response};
use opentelemetry_proto::tonic::collector::metrics::v1::*;
use opentelemetry_proto::tonic::metrics::v1::ResourceMetrics;
use prost::Message;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::*;
use crate::net::testing::{self, Log, NAME, Pki, closed_port, local, scripted};
use crate::net::{Body, respond};
use crate::spans::receive;

const PROTOCOLS: [Protocol; 3] = [Protocol::Grpc, Protocol::HttpProtobuf, Protocol::HttpJson];

fn request() -> ExportMetricsServiceRequest {
    let resource = ResourceMetrics { schema_url: "é\"".repeat(20), ..Default::default() };
    ExportMetricsServiceRequest { resource_metrics: vec![resource; 3] }
}

fn destination(protocol: Protocol, origin: &str) -> Destination {
    Destination {
        endpoint: format!("{origin}/v1/metrics").parse().unwrap(),
        protocol,
        compression: Compression::Gzip,
        timeout: Duration::from_secs(60),
        ..Destination::default()
    }
}

fn direct(destination: &Destination) -> Transport {
    Transport::new(destination, Signal::Metrics).via(None)
}

async fn send(transport: &mut Transport) -> Outcome {
    transport.send(&Payload::new(&request().encode_to_vec(), Compression::Gzip)).await
}

fn retried(outcome: Outcome) -> (String, Option<Duration>) {
    let (Outcome::Retry { cause, after } | Outcome::Unconfirmed { cause, after }) = outcome else {
        panic!("{outcome:?}")
    };
    (cause, after)
}

fn rejected(outcome: Outcome) -> String {
    let Outcome::Rejected { cause } = outcome else { panic!("{outcome:?}") };
    cause
}

/// Checks that each request arrives intact, and accepts it unless another answer is set.
struct Backend {
    address: SocketAddr,
    answer: Rc<RefCell<Option<Response<Body>>>>,
    log: Log<(HeaderMap, SocketAddr)>,
}

impl Backend {
    async fn start() -> Self {
        let (answer, log) = (Rc::new(RefCell::new(None)), Log::default());
        let shared = (Rc::clone(&answer), Rc::clone(&log));
        let address = testing::http(move |incoming, peer| {
            let (answer, log) = shared.clone();
            async move {
                log.borrow_mut().push((incoming.headers().clone(), peer));
                match receive::read(incoming, 1 << 20).await {
                    Ok(received) if received.metrics() == Ok(request()) => {
                        answer.take().unwrap_or_else(|| received.accepted())
                    }
                    Ok(_) => respond(418, "text/plain", "altered on the way"),
                    Err(refusal) => refusal.response(),
                }
            }
        });
        Self { address: address.await, answer, log }
    }

    fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    async fn answering(&self, answer: Response<Body>, transport: &mut Transport) -> Outcome {
        self.answer.replace(Some(answer));
        send(transport).await
    }
}

fn with_header(mut response: Response<Body>, name: &'static str, value: &str) -> Response<Body> {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

fn grpc_answer(message: &[u8], status: Status) -> Response<Body> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).unwrap();
    respond(200, "application/grpc", "")
        .map(|_| Body::new(grpc_frame(message, false)).with_trailers(trailers))
}

fn partial(protocol: Protocol, rejected_data_points: i64) -> Response<Body> {
    let partial = ExportMetricsPartialSuccess { rejected_data_points, error_message: "too\nold".into() };
    let protobuf = ExportMetricsServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    let json = format!(
        r#"{{"partialSuccess":{{"rejectedDataPoints":"{rejected_data_points}","errorMessage":"too\nold"}}}}"#
    );
    match protocol {
        Protocol::Grpc => grpc_answer(&protobuf, Status::ok("")),
        Protocol::HttpJson => respond(200, "application/json", json),
        _ => respond(200, "application/x-protobuf", protobuf),
    }
}

async fn grpc_statuses(backend: &Backend, transport: &mut Transport) {
    for code in (1..=16).map(Code::from) {
        let status = Status::new(code, "nö");
        for answer in [grpc_answer(&[], status.clone()), status.into_http()] {
            let outcome = backend.answering(answer, transport).await;
            match i32::from(code) {
                1 | 4 | 10 | 11 | 14 | 15 => {
                    assert_eq!(retried(outcome), (format!("gRPC status {code:?}: nö"), None));
                }
                5 | 7 | 8 | 12 | 16 => assert!(matches!(outcome, Outcome::Retry { .. }), "{outcome:?}"),
                2 | 13 => assert!(matches!(outcome, Outcome::Failed { .. }), "{outcome:?}"),
                _ => assert!(rejected(outcome).contains(&format!("{code:?}"))),
            }
        }
    }
    for status in [
        Status::resource_exhausted("grpc: received message larger than max (5000000 vs. 4194304)"),
        Status::resource_exhausted("gRPC message exceeds maximum size 4194304: 5000000"),
        Status::out_of_range("Error, decoded message length too large"),
    ] {
        assert!(matches!(backend.answering(status.into_http(), transport).await, Outcome::TooLarge { .. }));
    }
    let delay = Some(Duration::from_millis(7500));
    for code in [Code::ResourceExhausted, Code::Unavailable] {
        let status = Status::with_error_details(code, "", ErrorDetails::with_retry_info(delay));
        assert_eq!(retried(backend.answering(status.into_http(), transport).await).1, delay);
    }
    let garbled = with_header(Status::unavailable("").into_http(), "grpc-status-details-bin", "!");
    assert_eq!(retried(backend.answering(garbled, transport).await).1, None);
}

async fn http_statuses(backend: &Backend, transport: &mut Transport) {
    for status in [307, 400, 401, 403, 404, 405, 408, 413, 429, 500, 501, 502, 503, 504] {
        let outcome = backend.answering(respond(status, "text/plain", "no"), transport).await;
        assert!(outcome.message().unwrap().contains(&status.to_string()));
        let is_expected = match status {
            400 if transport.protocol != Protocol::Grpc => matches!(outcome, Outcome::Rejected { .. }),
            413 => matches!(outcome, Outcome::TooLarge { .. }),
            500 => matches!(outcome, Outcome::Failed { .. }),
            502 | 504 => matches!(outcome, Outcome::Unconfirmed { after: None, .. }),
            _ => matches!(outcome, Outcome::Retry { after: None, .. }),
        };
        assert!(is_expected, "{outcome:?}");
    }
    // VictoriaMetrics' answer to a wrong path is about the address, so the data is kept.
    let wrong_path = respond(400, "text/plain", "requestURI: /x; unsupported path requested: \"/x\"");
    retried(backend.answering(wrong_path, transport).await);
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    for (text, seconds) in [("7", 7..8), (&in_an_hour, 3000..3601)] {
        let answer = with_header(respond(429, "text/plain", ""), "retry-after", text);
        assert!(seconds.contains(&retried(backend.answering(answer, transport).await).1.unwrap().as_secs()));
    }
}

#[test]
fn every_transport_keeps_the_contract() {
    let pki = Pki::generate();
    for protocol in PROTOCOLS {
        for mutual in [None, Some(false), Some(true)] {
            for compression in [Compression::Gzip, Compression::None] {
                println!("{protocol:?}, mutual TLS: {mutual:?}, {compression:?}");
                local(contract(&pki, protocol, mutual, compression));
            }
        }
    }
}

async fn contract(pki: &Pki, protocol: Protocol, mutual: Option<bool>, compression: Compression) {
    let backend = Backend::start().await;
    let origin = match mutual {
        Some(mutual) => format!("https://{}", pki.front(backend.address, mutual).await),
        None => backend.origin(),
    };
    let mut destination = Destination { compression, ..destination(protocol, &origin) };
    destination.access.tls = mutual.map(|mutual| pki.client(mutual)).unwrap_or_default();
    destination.access.headers.insert("Api-Key".into(), "k".into());
    let transport = &mut direct(&destination);

    assert_eq!(send(transport).await, Outcome::Accepted);
    for rejected in [2, 0] {
        let outcome = backend.answering(partial(protocol, rejected), transport).await;
        assert_eq!(outcome, Outcome::Partial { rejected: rejected as u64, message: r"too\nold".into() });
    }
    http_statuses(&backend, transport).await;
    if protocol == Protocol::Grpc {
        grpc_statuses(&backend, transport).await;
    }
    let log = backend.log.take();
    for (headers, peer) in &log {
        let gzip = headers.contains_key("content-encoding") || headers.contains_key("grpc-encoding");
        assert_eq!((gzip, peer), (compression == Compression::Gzip, &log[0].1));
        assert_eq!(headers["api-key"], "k");
    }
    if mutual == Some(true) {
        destination.access.tls = pki.client(false);
        retried(send(&mut direct(&destination)).await);
        assert!(backend.log.borrow().is_empty());
    }
}

#[test]
fn local_failures_are_retried() {
    local(async {
        let (_socket, closed) = closed_port();
        let (_listener, silent) = testing::listen().await;
        let backend = Backend::start().await;
        let folder = tempfile::tempdir().unwrap();
        for protocol in PROTOCOLS {
            let refused = destination(protocol, &format!("http://{closed}"));
            assert!(retried(send(&mut direct(&refused)).await).0.contains("refused"));

            let mut slow = destination(protocol, &format!("http://{silent}"));
            slow.timeout = Duration::from_millis(30);
            assert!(retried(send(&mut direct(&slow)).await).0.contains("in time"));

            let (mut rotating, file) =
                (destination(protocol, &backend.origin()), folder.path().join("token"));
            rotating.access.bearer_token_file = Some(file.clone());
            let mut transport = direct(&rotating);
            for token in ["first", "other"] {
                std::fs::write(&file, token).unwrap();
                assert_eq!(send(&mut transport).await, Outcome::Accepted);
                assert_eq!(backend.log.take()[0].0["authorization"], format!("Bearer {token}"));
            }
            std::fs::remove_file(&file).unwrap();
            assert!(retried(send(&mut transport).await).0.contains("bearer_token_file"));
        }
    });
}

#[test]
fn causes_name_the_usual_slips() {
    local(async {
        let attempt =
            async |protocol, origin: String| send(&mut direct(&destination(protocol, &origin))).await;
        let http_only = scripted("HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n").await;
        let cause = retried(attempt(Protocol::Grpc, format!("http://{http_only}")).await).0;
        assert!(cause.contains("set protocol: http/protobuf"), "{cause}");
        let grpc_only = scripted(*b"\0\0\0\x04\0\0\0\0\0").await;
        let cause = retried(attempt(Protocol::HttpProtobuf, format!("http://{grpc_only}")).await).0;
        assert!(cause.contains("set protocol: grpc"), "{cause}");
        let doubled = format!("{}/v1/metrics", Backend::start().await.origin());
        assert!(retried(attempt(Protocol::HttpProtobuf, doubled).await).0.contains("/v1/metrics twice"));
    });
}

#[test]
fn a_backend_s_words_are_capped_and_never_carry_a_secret() {
    local(async {
        let backend = Backend::start().await;
        let mut destination =
            destination(Protocol::HttpProtobuf, &format!("http://u:pass%21@{}", backend.address));
        destination.access.headers.insert("api-key".into(), "Token hunter2".into());
        let transport = &mut direct(&destination);
        let mut cause = async |status, said: &str| {
            let outcome = backend.answering(respond(status, "text/plain", said.to_owned()), transport).await;
            outcome.message().unwrap().to_owned()
        };
        assert_eq!(cause(400, "bad hunter2, pass!\u{1b}").await, r"HTTP status 400: bad ***, ***\u{1b}");
        assert!(!cause(401, "key hunt... is wrong").await.contains("hunt"));
        assert!(cause(400, &"x".repeat(10_000)).await.len() < 400);
        let huge = respond(200, "text/plain", vec![b'x'; 2 * MAX_RESPONSE_BYTES]);
        assert_eq!(backend.answering(huge, transport).await, Outcome::Accepted);
    });
}

#[test]
fn a_compressed_grpc_answer_is_read_only_up_to_the_cap() {
    local(async {
        let backend = Backend::start().await;
        let transport = &mut direct(&destination(Protocol::Grpc, &backend.origin()));
        for (length, is_read) in [(MAX_RESPONSE_BYTES / 2, true), (MAX_RESPONSE_BYTES * 2, false)] {
            let partial =
                ExportMetricsPartialSuccess { rejected_data_points: 1, error_message: "x".repeat(length) };
            let plain = ExportMetricsServiceResponse { partial_success: Some(partial) }.encode_to_vec();
            let answer = grpc_answer(Payload::new(&plain, Compression::Gzip).stored(), Status::ok(""));
            assert_eq!(backend.answering(answer, transport).await != Outcome::Accepted, is_read);
        }
    });
}

#[test]
fn every_transport_goes_through_the_proxy() {
    local(async {
        let (backend, pki) = (Backend::start().await, Pki::generate());
        let via = |destination: &Destination, proxy: SocketAddr| {
            let variable = |name: &str| name.starts_with("HTTP").then(|| format!("http://u:p@{proxy}"));
            direct(destination).via(Proxy::choose(&destination.endpoint, false, variable))
        };
        let strict = scripted("HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n").await;
        for protocol in PROTOCOLS {
            for (scheme, behind) in
                [("http", backend.address), ("https", pki.front(backend.address, true).await)]
            {
                let mut destination = destination(protocol, &format!("{scheme}://{NAME}:99"));
                destination.access.tls = pki.client(true);
                let heads = Log::default();
                let proxy = testing::proxy(behind, Rc::clone(&heads)).await;
                assert_eq!(send(&mut via(&destination, proxy)).await, Outcome::Accepted);

                let head = heads.take().remove(0);
                if scheme == "http" && protocol != Protocol::Grpc {
                    assert!(head.starts_with("POST http://backend.invalid:99/v1/metrics "), "{head}");
                } else {
                    assert!(head.starts_with("CONNECT backend.invalid:99 "), "{head}");
                    assert!(!backend.log.borrow().last().unwrap().0.contains_key("proxy-authorization"));
                }
                assert!(head.contains("uthorization: Basic dTpw\r\n"), "{head}");
                assert!(retried(send(&mut via(&destination, strict)).await).0.contains("407"));
            }
        }
    });
}
