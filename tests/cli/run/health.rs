//! The sidecar's own metrics, as a backend receives them.

use crate::support::backend::{Backend, points};
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, command};

/// The SDK's exporter reads these variables too, and cannot honour most of their values.
#[test]
fn own_metrics_keep_the_exporters_settings_whatever_the_standard_variables_say() {
    let (server, backend) = (Server::busy(), Backend::start());
    let mut command = command(&["exporters.0.max_request_points=4", "scrape.interval=1h"]);
    command.args(["--target", &server.url(), "--otlp-protocol", "http/protobuf"]);
    command.args(["--otlp-endpoint", &backend.url()]).envs([
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=a"),
        ("OTEL_SERVICE_NAME", "chat"),
    ]);
    let sidecar = Sidecar::watching(&mut command);
    sidecar.flush();
    sidecar.flush();

    let scrapes = backend.named("infertap.scrapes");
    assert_eq!(scrapes.iter().map(|point| point.value).collect::<Vec<_>>(), [2.0, 1.0]);
    assert_eq!(backend.total("infertap.scrapes"), server.scrapes() as f64);
    assert!(scrapes[0].is_delta);
    assert_eq!(scrapes[0].resource["service.name"], "infertap");
    assert_eq!(scrapes[0].attributes["server.port"], server.mock.port.to_string());
    for request in backend.mock.requests() {
        assert!(points(&request.body).len() <= 4);
        assert_eq!(request.header("x-tenant"), Some("a"));
        assert_eq!(request.header("content-encoding"), Some("gzip"));
    }
}
