//! The settings. Each is declared once, as a field:
//!
//! - Its doc comment is its description in the JSON Schema and the manual.
//! - `#[default(...)]` is its default, if not the type's own.
//! - `#[serde(with = "...")]` names its `notation`, such as `Interval` or `Size`. Switches, text, whole numbers,
//!   enums, lists, maps and nested sections need none. `#[schemars(range(min = ...))]` bounds a whole number.
//!
//! After a change, `INFERTAP_BLESS=1 cargo test --lib config` rewrites the schemas and the manual's tables.
//! Neither `Debug` nor `Serialize` shows a secret.

mod access;
mod auth;
mod exporter;
mod metrics;
mod objective;
mod target;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub use self::access::*;
pub use self::auth::*;
pub use self::exporter::*;
pub use self::metrics::*;
pub use self::objective::*;
pub use self::target::*;
use super::notation::{Auto, InputPath, Interval, KIB, Listen, MIB, Notation, OutputPath, Size, Wait};

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// `false`: stay up and healthy, and do nothing.
    #[default(true)]
    pub enabled: bool,
    /// The servers to scrape. A bare string is a `url`.
    #[default(vec![Target::default()])]
    pub targets: Vec<Target>,
    /// How often the servers are read.
    pub scrape: Scrape,
    /// Which metrics are made.
    pub metrics: Metrics,
    /// Limits on latency that each request is held to.
    pub objectives: Vec<Objective>,
    /// Where the servers' metric names are described.
    pub schemas: Schemas,
    /// Request spans that the server sends.
    pub spans: Spans,
    /// Where metrics are pushed. A bare string is an `endpoint`; `[]` pushes nowhere.
    #[default(vec![Exporter::default()])]
    pub exporters: Vec<Exporter>,
    /// When metrics are pushed.
    pub export: Export,
    /// Caps on what is taken in.
    pub limits: Limits,
    /// A periodic summary that needs no backend.
    pub stats_log: StatsLog,
    /// Resource attributes of every target.
    pub resource: BTreeMap<String, String>,
    /// A folder in which totals and undelivered data survive a restart.
    #[schemars(with = "OutputPath")]
    pub state_dir: Option<PathBuf>,
    /// The sidecar's own HTTP routes.
    pub admin: Admin,
    /// The sidecar's own messages.
    pub log: Log,
}

impl Settings {
    /// The layout of the text at `/metrics`: `server` if every exporter has that, `compact` if the settings ask
    /// for few series and no exporter is `explicit`, and otherwise `explicit`.
    pub fn text_layout(&self) -> Layout {
        let layouts = || self.exporters.iter().map(|exporter| exporter.histograms);
        let wants_few =
            self.metrics.profile == Profile::Essential || layouts().any(|it| it == Layout::Compact);
        if !self.exporters.is_empty() && layouts().all(|it| it == Layout::Server) {
            Layout::Server
        } else if wants_few && layouts().all(|it| it != Layout::Explicit) {
            Layout::Compact
        } else {
            Layout::Explicit
        }
    }
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Schemas {
    /// Folders of your own schema files.
    #[schemars(with = "Vec<InputPath>")]
    pub dirs: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spans {
    /// Takes OTLP traces, by gRPC and HTTP on the one port.
    #[serde(with = "Listen")]
    pub listen: Option<String>,
    /// How long to wait for the spans of requests that a scrape has counted.
    #[default(Duration::from_secs(15))]
    #[serde(with = "Wait")]
    pub hold: Duration,
    /// Where the spans are passed on. A bare string is an `endpoint`.
    #[schemars(transform = exporter::describe_for_spans)]
    pub forward: Option<Destination>,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// The whole process. `auto` is 80% of the cgroup's limit, and without one no limit.
    #[serde(with = "Auto::<Size>")]
    pub max_memory: Option<usize>,
    /// One scrape, also after decompression.
    #[default(16 * MIB)]
    #[serde(with = "Size")]
    pub max_body_bytes: usize,
    /// One line of a scrape.
    #[default(64 * KIB)]
    #[serde(with = "Size")]
    pub max_line_bytes: usize,
    /// Labels on one series.
    #[default(128)]
    #[schemars(range(min = 1))]
    pub max_labels: usize,
    /// Series of one target; a refined histogram counts as 4, and long labels, many buckets and quantiles as
    /// more. Unmapped ones have their own room of half this. From 10000 up, it grows to 200 for each of a
    /// server's models or engines, up to 60000.
    #[default(10_000)]
    #[schemars(range(min = 1))]
    pub max_series: usize,
    /// How long a series that has left the page is remembered.
    #[default(Duration::from_secs(600))]
    #[serde(with = "Interval")]
    pub series_ttl: Duration,
    /// Open connections to one listener.
    #[default(64)]
    #[schemars(range(min = 1))]
    pub max_connections: usize,
    /// One request to `spans.listen`.
    #[default(8 * MIB)]
    #[serde(with = "Size")]
    pub max_span_request_bytes: usize,
    /// Spans waiting to be matched with a scrape.
    #[default(20_000)]
    #[schemars(range(min = 1))]
    pub max_held_spans: usize,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StatsLog {
    /// Log each model's summary as one line, at level `info`.
    pub line: bool,
    /// A JSON Lines file for the summaries and, with spans, each request.
    #[schemars(with = "OutputPath")]
    pub file: Option<PathBuf>,
    /// Between summaries.
    #[default(Duration::from_secs(10))]
    #[serde(with = "Interval")]
    pub interval: Duration,
    /// The size at which the file is rotated.
    #[default(16 * MIB)]
    #[serde(with = "Size")]
    pub max_file_bytes: usize,
    /// Rotated files to keep.
    #[default(3)]
    pub keep_files: usize,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Admin {
    /// Serves `/healthz`, `/readyz`, `/status`, `/metrics` and `POST /flush`.
    #[default(Some("127.0.0.1:9464".to_owned()))]
    #[serde(with = "Listen")]
    pub listen: Option<String>,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Log {
    /// The least that is logged. `debug` adds each scrape and each push.
    #[default(LogLevel::Info)]
    pub level: LogLevel,
    /// `json` makes each line a JSON object.
    #[default(LogFormat::Text)]
    pub format: LogFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}
