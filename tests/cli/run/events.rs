//! Events, as a backend receives them.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use prost::Message;

use super::trio;
use crate::support::backend::Backend;
use crate::support::eventually;
use crate::support::mock::{Answer, Mock};
use crate::support::server::{Server, TOKENS};
use crate::support::sidecar::{Sidecar, between};

const ON: &str = "exporters.0.events=true";

fn requests(backend: &Backend) -> Vec<ExportLogsServiceRequest> {
    let logs = backend.mock.requests().into_iter().filter(|request| request.path == "/v1/logs");
    logs.map(|request| ExportLogsServiceRequest::decode(&*request.body).unwrap()).collect()
}

fn named(backend: &Backend, name: &str) -> Vec<LogRecord> {
    let resources = requests(backend).into_iter().flat_map(|request| request.resource_logs);
    let records = resources.flat_map(|resource| resource.scope_logs).flat_map(|scope| scope.log_records);
    records.filter(|record| record.event_name == name).collect()
}

fn attribute(record: &LogRecord, key: &str) -> Option<Value> {
    record.attributes.iter().find(|pair| pair.key == key)?.value.clone()?.value
}

fn text(text: &str) -> Option<Value> {
    Some(Value::StringValue(text.to_owned()))
}

#[test]
fn events_are_off_by_default() {
    let (server, backend, sidecar) = trio(&["stats_log.line=true"]);
    server.state().finished = 0;
    sidecar.stop();
    assert!(backend.mock.count("/v1/metrics") > 0);
    assert_eq!(backend.mock.count("/v1/logs"), 0);
}

#[test]
fn an_upgrade_is_one_start_and_one_change_of_version_under_the_targets_resource() {
    let (server, backend) = (Server::busy(), Backend::start());
    server.state().version = Some("0.10.2");
    let sidecar =
        Sidecar::watching(&mut between(&server.url(), &backend.url(), &[ON, "exporters.0.headers.x-key=k"]));
    server.await_scrapes(3);
    {
        let mut state = server.state();
        state.finished = 0;
        state.version = Some("0.11.0");
    }
    server.await_scrapes(4);
    sidecar.stop();

    let started = named(&backend, "infertap.server.started");
    assert_eq!(started.len(), 1);
    assert_eq!(attribute(&started[0], "infertap.restart"), Some(Value::BoolValue(true)));
    let changes = named(&backend, "infertap.server.version_changed");
    assert_eq!(changes.len(), 1);
    assert_eq!(attribute(&changes[0], "infertap.previous_version"), text("0.10.2"));
    assert_eq!(attribute(&changes[0], "inference.server.version"), text("0.11.0"));

    let resource = requests(&backend).remove(0).resource_logs.remove(0).resource.unwrap();
    let port = resource.attributes.into_iter().find(|pair| pair.key == "server.port").unwrap();
    assert_eq!(port.value.unwrap().value, Some(Value::IntValue(server.mock.port.into())));
    assert!(backend.mock.requests().iter().all(|request| request.header("x-key") == Some("k")));
}

#[test]
fn stats_that_go_off_and_come_back_and_a_strange_family_are_told_once_each() {
    let (server, backend) = (Server::busy(), Backend::start());
    let with_stats = "vllm:num_requests_running{model_name=\"m\"} 0\nvllm:brand_new{model_name=\"m\"} 1\n";
    server.state().other_page = Some(with_stats.to_owned());
    let set = [ON, "scrape.stats_off_interval=20ms"];
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), &set));
    for page in ["process_cpu_seconds_total 1\n", with_stats] {
        server.state().other_page = Some(page.to_owned());
        server.await_scrapes(3);
    }
    sidecar.stop();

    assert_eq!(named(&backend, "infertap.server.stats_off").len(), 1);
    let recovered = named(&backend, "infertap.server.recovered");
    assert_eq!(recovered.len(), 1);
    assert_eq!(attribute(&recovered[0], "infertap.recovered_from"), text("stats_off"));
    let drift = named(&backend, "infertap.schema.drift");
    assert_eq!(drift.len(), 1);
    let Some(Value::ArrayValue(unmapped)) = attribute(&drift[0], "infertap.schema.unmapped") else {
        panic!()
    };
    assert_eq!(
        unmapped.values.into_iter().map(|name| name.value).collect::<Vec<_>>(),
        [text("vllm:brand_new")]
    );
}

#[test]
fn a_stall_and_its_end_are_told() {
    let (server, backend, sidecar) = trio(&[ON, "export.interval=500ms", "scrape.interval=200ms"]);
    eventually("a stall", || !named(&backend, "infertap.server.stalled").is_empty());
    server.state().running = 0;
    sidecar.stop();
    let stalled = named(&backend, "infertap.server.stalled");
    assert_eq!(stalled.len(), 1);
    assert_eq!(attribute(&stalled[0], "gen_ai.request.model"), text("m"));
    let recovered = named(&backend, "infertap.server.recovered");
    assert_eq!(recovered.len(), 1);
    assert_eq!(attribute(&recovered[0], "infertap.recovered_from"), text("stalled"));
}

#[test]
fn the_last_summary_of_the_stats_log_leaves_at_shutdown() {
    let (server, backend, sidecar) = trio(&[ON, "stats_log.line=true", "stats_log.interval=1h"]);
    server.serve(3);
    sidecar.stop();
    let summaries = named(&backend, "infertap.stats");
    assert_eq!(summaries.len(), 1);
    assert_eq!(attribute(&summaries[0], "model"), text("m"));
    assert_eq!(attribute(&summaries[0], "output_tokens"), Some(Value::IntValue(3 * TOKENS as i64)));
}

#[test]
fn a_refused_event_is_sent_again_unchanged() {
    let (server, backend, sidecar) = trio(&[ON, "export.interval=100ms"]);
    eventually("the first events", || !requests(&backend).is_empty());
    backend.answer(Some(Answer::new(503, "")));
    server.state().finished = 0;
    eventually("a second attempt", || named(&backend, "infertap.server.started").len() >= 2);
    backend.answer(Some(Answer::new(200, "")));
    sidecar.stop();
    let attempts = named(&backend, "infertap.server.started");
    assert!(attempts.iter().all(|record| *record == attempts[0]));
}

#[test]
fn an_endpoint_with_no_path_for_logs_is_refused() {
    let set = [ON, "exporters.0.append_path=false"];
    let finished = crate::support::finish(&mut between("127.0.0.1:1", "http://127.0.0.1:1/ingest", &set));
    assert!(finished.stderr.contains("exporters.0.events") && finished.stderr.contains("/v1/logs"));
}

/// What a backend gets at `path` from a sidecar whose server restarts.
fn bodies_after_a_restart(backend: &Mock, path: &str, set: &[&str]) -> Vec<Vec<u8>> {
    let server = Server::busy();
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), &[&[ON], set].concat()));
    server.state().finished = 0;
    sidecar.stop();
    backend
        .requests()
        .into_iter()
        .filter(|request| request.path == path)
        .map(|request| request.body)
        .collect()
}

#[test]
fn events_go_over_grpc() {
    let (backend, path) =
        (Mock::grpc(|_| Answer::new(200, "")), "/opentelemetry.proto.collector.logs.v1.LogsService/Export");
    let bodies = bodies_after_a_restart(&backend, path, &["exporters.0.protocol=grpc"]);
    let resources = ExportLogsServiceRequest::decode(&*bodies.concat()).unwrap().resource_logs.into_iter();
    let mut records = resources.flat_map(|resource| resource.scope_logs).flat_map(|scope| scope.log_records);
    let started = records.find(|record| record.event_name == "infertap.server.started").unwrap();
    assert_eq!(attribute(&started, "infertap.restart"), Some(Value::BoolValue(true)));
}

#[test]
fn events_go_as_json_and_to_a_url_of_their_own() {
    let backend = Mock::start(|_| Answer::new(200, ""));
    let set =
        ["exporters.0.protocol=http/json", &format!("exporters.0.events_endpoint={}/own", backend.url())];
    let sent: serde_json::Value =
        serde_json::from_slice(&bodies_after_a_restart(&backend, "/own", &set)[0]).unwrap();
    let mut records = sent["resourceLogs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|resource| &resource["scopeLogs"][0]["logRecords"][0]);
    let started = records.find(|record| record["eventName"] == "infertap.server.started").unwrap();
    assert!(started["timeUnixNano"].is_string() && started["severityNumber"].is_number(), "{started}");
    let restart = serde_json::json!({"key": "infertap.restart", "value": {"boolValue": true}});
    assert!(started["attributes"].as_array().unwrap().contains(&restart), "{started}");
}
