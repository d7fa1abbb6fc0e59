//! The effective settings, after every source has been read and checked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq)]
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

/// An absolute `http` or `https` URL. It displays without its secrets.
#[derive(Clone, PartialEq)]
pub struct Url(http::Uri);

impl Url {
    /// The whole URL, with any user name and password.
    pub fn expose(&self) -> &http::Uri {
        &self.0
    }

    /// The host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_tls() { 443 } else { 80 })
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

impl std::str::FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|error| error.to_string())
    }
}

impl std::fmt::Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scheme = self.0.scheme_str().unwrap_or("http");
        write!(f, "{scheme}://{}:{}{}", self.0.host().unwrap_or_default(), self.port(), self.0.path())
    }
}

impl std::fmt::Debug for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// How to get in. In a settings file these keys stand directly in the target or exporter.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Access {
    pub headers: BTreeMap<String, String>,
    pub header_files: BTreeMap<String, PathBuf>,
    pub bearer_token_file: Option<PathBuf>,
    pub tls: Tls,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub server_name: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub url: Url,
    /// `None` is `auto`.
    pub server: Option<String>,
    /// `None` is `auto`.
    pub version: Option<String>,
    pub model: Option<String>,
    pub attributes: BTreeMap<String, String>,
    pub discover: Discover,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discover {
    None,
    /// Every address behind the URL's host name is a target.
    Dns,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Scrape {
    pub interval: Duration,
    pub idle_interval: Duration,
    pub stats_off_interval: Duration,
    pub timeout: Duration,
    pub max_server_share: f64,
    pub ask_version: bool,
    pub discover_interval: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Metrics {
    /// A group that is not listed is on.
    pub groups: BTreeMap<String, bool>,
    pub exclude: Vec<String>,
    pub models: Models,
    pub unmapped: Unmapped,
    pub native_names: bool,
    pub refine: Vec<String>,
    pub synchronous_models: Vec<String>,
    pub operation: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Models {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unmapped {
    Keep,
    Drop,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schemas {
    pub dirs: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Spans {
    /// `HOST:PORT`.
    pub listen: Option<String>,
    pub hold: Duration,
    pub forward: Option<Destination>,
}

/// Where OTLP goes. In an exporter these keys stand directly beside the others.
#[derive(Debug, Clone, PartialEq)]
pub struct Destination {
    /// For HTTP, the whole URL with the signal's path.
    pub endpoint: Url,
    pub protocol: Protocol,
    pub compression: Compression,
    pub timeout: Duration,
    pub access: Access,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Exporter {
    pub destination: Destination,
    pub temporality: Temporality,
    pub histograms: Layout,
    pub max_request_points: usize,
    pub max_request_bytes: usize,
    pub max_queue_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    HttpProtobuf,
    HttpJson,
    Stdout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Temporality {
    Cumulative,
    Delta,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Explicit,
    Exponential,
    Server,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Export {
    pub interval: Duration,
    pub shutdown_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq)]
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

#[derive(Debug, Clone, PartialEq)]
pub struct StatsLog {
    pub line: bool,
    pub file: Option<PathBuf>,
    pub interval: Duration,
    pub max_file_bytes: usize,
    pub keep_files: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Admin {
    /// `HOST:PORT`; `None` is `off`.
    pub listen: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Log {
    pub level: LogLevel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}
