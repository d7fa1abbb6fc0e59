//! Where OTLP is sent, and in what form.

use std::time::Duration;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;

use super::access::Access;
use super::auth::{Auth, Aws};
use crate::config::auth::aws_host;
use crate::config::notation::{Auto, Endpoint, Interval, MIB, Notation, Size, Timeout, Wait};
use crate::config::url::Url;
use crate::model::translation::Naming;

pub(in crate::config) const METRICS_PATH: &str = "/v1/metrics";
const LOGS_PATH: &str = "/v1/logs";
const PROMETHEUS_PATH: &str = "/api/v1/otlp/v1/metrics";
pub(in crate::config) const TRACES_PATH: &str = "/v1/traces";

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-shorthand" = "endpoint"))]
pub struct Exporter {
    #[serde(flatten)]
    pub destination: Destination,
    /// Running totals, or the change since the last push.
    #[default(Temporality::Cumulative)]
    pub temporality: Temporality,
    /// The buckets of refined histograms. `compact` has 32 of the explicit bounds; `server` keeps the server's own.
    #[default(Layout::Explicit)]
    pub histograms: Layout,
    /// Also send restarts, upgrades, stalls and drift, as OTLP logs.
    pub events: bool,
    /// The whole URL for events, where the backend takes logs elsewhere than beside its metrics.
    #[serde(with = "Option::<Endpoint>")]
    pub events_endpoint: Option<Url>,
    /// A push with more data points is split.
    #[default(1000)]
    #[schemars(range(min = 1))]
    pub max_request_points: usize,
    /// A larger push is split. Measured before compression.
    #[default(500_000)]
    #[serde(with = "Size")]
    pub max_request_bytes: usize,
    /// Undelivered data. A full queue gives up time resolution and keeps totals.
    #[default(8 * MIB)]
    #[serde(with = "Size")]
    pub max_queue_bytes: usize,
    /// Requests of one push that may be in flight together.
    #[default(16)]
    #[schemars(range(min = 1, max = 64))]
    pub max_concurrent_requests: usize,
    /// Older queued deltas are merged into one that ends now.
    #[default(Duration::from_secs(45 * 60))]
    #[serde(with = "Interval")]
    pub max_delta_age: Duration,
    /// Between two points of a series, unless `export.interval` is shorter. `auto` is 1s for deltas, else 0s.
    #[serde(with = "Auto::<Wait>")]
    pub min_spacing: Option<Duration>,
    /// Flag a gauge that stops with `NO_RECORDED_VALUE`. If unset, only for Prometheus' own OTLP path.
    pub staleness_markers: Option<bool>,
    /// What the backend makes of names, so that `metrics.native_names` sends none twice. If unset, `prometheus`
    /// for Prometheus' own OTLP path, `verbatim` for deltas, and else `underscores`.
    pub naming: Option<Naming>,
    /// An exporter with a name keeps its queue, whatever else in its settings changes.
    pub name: Option<String>,
}

impl Exporter {
    /// `None` if events are off, or if an HTTP endpoint has no path from which that of logs follows.
    pub fn events_destination(&self) -> Option<Destination> {
        if !self.events {
            return None;
        }
        let mut destination = self.destination.clone();
        if let Some(endpoint) = &self.events_endpoint {
            destination.endpoint = endpoint.clone();
        } else if matches!(destination.protocol, Protocol::HttpProtobuf | Protocol::HttpJson) {
            let base = destination.endpoint.path().trim_end_matches('/').strip_suffix(METRICS_PATH)?;
            destination.endpoint = destination.endpoint.with_path(&format!("{base}{LOGS_PATH}")).ok()?;
            // CloudWatch has a host for each signal.
            if aws_host(&destination.endpoint).is_some_and(|host| host.service == "monitoring") {
                let whole = destination.endpoint.expose().to_string();
                destination.endpoint = whole.replacen("://monitoring", "://logs", 1).parse().ok()?;
            }
        }
        if let Some(aws) = destination.auth.as_mut().and_then(|auth| auth.aws.as_mut())
            && destination.endpoint.host().split(['.', '-']).any(|word| word == "logs")
            && aws.service == "monitoring"
        {
            aws.service = "logs".to_owned();
        }
        Some(destination)
    }

    pub fn sends_staleness_markers(&self) -> bool {
        self.staleness_markers.unwrap_or_else(|| self.is_prometheus())
    }

    /// Backends of Prometheus' kind take no deltas. Any other endpoint may have one behind it.
    pub fn naming(&self) -> Naming {
        self.naming.unwrap_or_else(|| match self.temporality {
            _ if self.is_prometheus() => Naming::Prometheus,
            Temporality::Delta => Naming::Verbatim,
            Temporality::Cumulative => Naming::Underscores,
        })
    }

    fn is_prometheus(&self) -> bool {
        self.destination.endpoint.path().ends_with(PROMETHEUS_PATH)
    }
}

/// Where OTLP goes. Once loaded, an HTTP `endpoint` is the whole URL, with the signal's path.
#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-shorthand" = "endpoint"), transform = describe_base_url)]
pub struct Destination {
    /// Over HTTP, a base URL for `/v1/metrics`. For `grpc` the default port is 4317.
    #[default(Url::from_static("http://127.0.0.1:4318/v1/metrics"))]
    #[serde(with = "Endpoint")]
    pub endpoint: Url,
    /// How the metrics are sent.
    #[default(Protocol::HttpProtobuf)]
    pub protocol: Protocol,
    /// Of each request.
    #[default(Compression::Gzip)]
    pub compression: Compression,
    /// For one request.
    #[default(Duration::from_secs(10))]
    #[serde(with = "Timeout")]
    pub timeout: Duration,
    #[serde(flatten)]
    pub access: Access,
    /// Credentials that are fetched and renewed. At most one of its keys.
    pub auth: Option<Box<Auth>>,
}

impl Destination {
    /// What its requests are signed for, if they are.
    pub fn aws(&self) -> Option<&Aws> {
        self.auth.as_ref()?.aws.as_ref()
    }

    /// For people, without secrets.
    pub fn shown(&self) -> String {
        if self.protocol == Protocol::Stdout { "standard output".into() } else { self.endpoint.to_string() }
    }
}

/// People write a base URL. `append_path` is a key but not a field: loading uses it up to complete the URL.
fn describe_base_url(schema: &mut Schema) {
    let Some(Value::Object(keys)) = schema.get_mut("properties") else { return };
    let append_path = json!({
        "description": "`false`: `endpoint` is the whole URL, and nothing is added to it.",
        "type": "boolean",
        "default": true,
    });
    keys.shift_insert(1, "append_path".to_owned(), append_path);
    let whole_url = Destination::default().endpoint.to_string();
    keys["endpoint"]["default"] = json!(whole_url.strip_suffix(METRICS_PATH));
}

/// How `spans.forward` differs from an exporter's destination.
pub(super) fn describe_for_spans(schema: &mut Schema) {
    let Some(keys) = schema.get_mut("properties") else { return };
    keys["endpoint"]["description"] = json!("Required. Over HTTP, a base URL for `/v1/traces`.");
    keys["endpoint"]["default"] = Value::Null;
    keys["protocol"]["description"] = json!("How the spans are sent.");
    keys["protocol"]["enum"] = json!([Protocol::HttpProtobuf, Protocol::Grpc, Protocol::HttpJson]);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[serde(rename = "http/protobuf")]
    HttpProtobuf,
    Grpc,
    #[serde(rename = "http/json")]
    HttpJson,
    Stdout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Gzip,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Temporality {
    Cumulative,
    Delta,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Explicit,
    Compact,
    Exponential,
    Server,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Export {
    /// Between pushes.
    #[default(Duration::from_secs(10))]
    #[serde(with = "Interval")]
    pub interval: Duration,
    /// How long a shutdown waits for the last push.
    #[default(Duration::from_secs(5))]
    #[serde(with = "Wait")]
    pub shutdown_timeout: Duration,
}
