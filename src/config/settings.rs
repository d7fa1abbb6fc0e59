//! The effective settings, after every source has been read and checked. `keys` says what each means.
//!
//! Neither `Debug` nor `Serialize` shows a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::{HIDDEN, Url};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub enabled: bool,
    pub targets: Vec<Target>,
    pub scrape: Scrape,
    pub metrics: Metrics,
    pub schemas: Schemas,
    pub spans: Spans,
    pub exporters: Vec<Exporter>,
    pub export: Export,
    pub limits: Limits,
    pub stats_log: StatsLog,
    pub resource: BTreeMap<String, String>,
    pub state_dir: Option<PathBuf>,
    pub admin: Admin,
    pub log: Log,
}

/// How to get in. In a settings file these keys stand directly in the target or exporter.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// Names are in lower case, here and in `header_files`.
    #[serde(serialize_with = "serialize_hidden")]
    pub headers: BTreeMap<String, String>,
    pub header_files: BTreeMap<String, PathBuf>,
    pub bearer_token_file: Option<PathBuf>,
    pub tls: Tls,
}

fn hide(headers: &BTreeMap<String, String>) -> BTreeMap<&str, &str> {
    headers.keys().map(|name| (name.as_str(), HIDDEN)).collect()
}

fn serialize_hidden<S: Serializer>(headers: &BTreeMap<String, String>, out: S) -> Result<S::Ok, S::Error> {
    hide(headers).serialize(out)
}

impl fmt::Debug for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Access")
            .field("headers", &hide(&self.headers))
            .field("header_files", &self.header_files)
            .field("bearer_token_file", &self.bearer_token_file)
            .field("tls", &self.tls)
            .finish()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub server_name: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub url: Url,
    /// `None` is `auto`.
    pub server: Option<String>,
    /// `None` is `auto`.
    pub version: Option<String>,
    pub model: Option<String>,
    pub attributes: BTreeMap<String, String>,
    pub discover: Discover,
    #[serde(flatten)]
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Discover {
    None,
    /// Every address behind the URL's host name is a target.
    Dns,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scrape {
    pub interval: Duration,
    pub idle_interval: Duration,
    pub stats_off_interval: Duration,
    pub timeout: Duration,
    pub max_server_share: f64,
    pub ask_version: bool,
    pub discover_interval: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    /// A group that is not listed is on.
    #[serde(deserialize_with = "super::defaults::over_default_groups")]
    pub groups: BTreeMap<String, bool>,
    pub exclude: Vec<String>,
    pub models: Models,
    pub unmapped: Unmapped,
    pub native_names: bool,
    pub refine: Vec<String>,
    pub synchronous_models: Vec<String>,
    pub operation: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Models {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unmapped {
    Keep,
    Drop,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schemas {
    pub dirs: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spans {
    /// `HOST:PORT`.
    pub listen: Option<String>,
    pub hold: Duration,
    pub forward: Option<Destination>,
}

/// Where OTLP goes. In an exporter these keys stand directly beside the others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Destination {
    /// For HTTP, the whole URL with the signal's path.
    pub endpoint: Url,
    pub protocol: Protocol,
    pub compression: Compression,
    pub timeout: Duration,
    #[serde(flatten)]
    pub access: Access,
}

impl Destination {
    /// For people, without secrets.
    pub fn shown(&self) -> String {
        if self.protocol == Protocol::Stdout { "standard output".into() } else { self.endpoint.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exporter {
    #[serde(flatten)]
    pub destination: Destination,
    pub temporality: Temporality,
    pub histograms: Layout,
    pub max_request_points: usize,
    pub max_request_bytes: usize,
    pub max_queue_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Grpc,
    #[serde(rename = "http/protobuf")]
    HttpProtobuf,
    #[serde(rename = "http/json")]
    HttpJson,
    Stdout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Gzip,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Temporality {
    Cumulative,
    Delta,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Explicit,
    Exponential,
    Server,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Export {
    pub interval: Duration,
    pub shutdown_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub max_body_bytes: usize,
    pub max_line_bytes: usize,
    pub max_labels: usize,
    pub max_series: usize,
    pub series_ttl: Duration,
    pub max_connections: usize,
    pub max_span_request_bytes: usize,
    pub max_held_spans: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatsLog {
    pub line: bool,
    pub file: Option<PathBuf>,
    pub interval: Duration,
    pub max_file_bytes: usize,
    pub keep_files: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Admin {
    /// `HOST:PORT`; `None` is `off`.
    pub listen: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    pub level: LogLevel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}
