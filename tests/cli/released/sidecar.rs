//! What a running sidecar offers: admin routes, `/status`, its own metrics and the stats log.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;

use super::{Lines, RECORDING, assert_still_offered, json_lines_key_paths, key_paths};
use crate::support::backend::{Backend, points};
use crate::support::canned::refusing;
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, between, call};
use crate::support::spans::just_finished;

#[test]
fn admin_routes() {
    let (server, backend) = (Server::busy(), Backend::start());
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), &[]));
    let mut offered = Lines::new();
    for method in ["GET", "HEAD", "POST"] {
        for path in ["/healthz", "/readyz", "/status", "/metrics", "/flush"] {
            let request = format!("{method} {path}");
            if sidecar.ask(&request).0 == 200 {
                offered.insert(request);
            }
        }
    }
    assert_still_offered("admin-routes", &offered);
}

/// Some metrics and keys appear only once they have something to tell. So the run has traffic, a span, a
/// malformed line, a server restart and a target that is down.
#[test]
fn status_own_metrics_and_stats_log() {
    let (server, backend) = (Server::busy(), Backend::start());
    let serve = |scrape: &str| {
        let path = format!("{}/{RECORDING}/scrapes/{scrape}.prom", env!("CARGO_MANIFEST_DIR"));
        server.state().other_page = Some(std::fs::read_to_string(path).unwrap() + "malformed{\n");
    };
    let (_socket, closed) = refusing();
    let folder = tempfile::tempdir().unwrap();
    let stats_log = folder.path().join("stats.jsonl");
    let set =
        ["spans.listen=127.0.0.1:0", "spans.hold=0", &format!("stats_log.file={}", stats_log.display())];

    serve("0010");
    let sidecar = Sidecar::start(between(&server.url(), &backend.url(), &set).args(["--target", &closed]));
    sidecar.await_log("spans.listen is at", 1);
    sidecar.flush();
    serve("0013");
    assert_eq!(call(&sidecar.address("spans.listen"), "POST /v1/traces", &just_finished()).0, 200);
    sidecar.flush();
    serve("0000");
    sidecar.flush();
    sidecar.flush();
    let status = sidecar.status();
    let (_, page) = sidecar.ask("GET /metrics");
    sidecar.stop();

    assert_still_offered("status", &key_paths(&status));
    assert_still_offered("stats-log", &json_lines_key_paths(&stats_log));
    assert_still_offered("own-metrics", &own_metrics(&backend));
    let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let own_types = types.filter(|family| family.starts_with("infertap_")).map(str::to_owned);
    assert_still_offered("own-metrics-prometheus", &own_types.collect());
}

/// A line for each `infertap.*` metric's kind and unit, and one for each of its attributes.
fn own_metrics(backend: &Backend) -> Lines {
    let mut lines = Lines::new();
    for request in backend.mock.requests() {
        let resources = ExportMetricsServiceRequest::decode(&*request.body).unwrap().resource_metrics;
        let scopes = resources.into_iter().flat_map(|resource| resource.scope_metrics);
        for metric in scopes.flat_map(|scope| scope.metrics) {
            let kind = match metric.data.unwrap() {
                Data::Gauge(_) => "gauge",
                Data::Sum(sum) if sum.is_monotonic => "counter",
                _ => "other",
            };
            lines.insert(format!("{} is a {kind} in {:?}", metric.name, metric.unit));
        }
        for point in points(&request.body) {
            lines.extend(point.attributes.keys().map(|key| format!("{} has {key}", point.name)));
        }
    }
    lines.retain(|line| line.starts_with("infertap."));
    lines
}
