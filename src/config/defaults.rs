//! The value of every setting that no source names.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::Url;
use super::settings::*;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub(super) const GRPC_ENDPOINT: &str = "http://127.0.0.1:4317";

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            targets: vec![Target::default()],
            scrape: Scrape::default(),
            metrics: Metrics::default(),
            schemas: Schemas::default(),
            spans: Spans::default(),
            exporters: vec![Exporter::default()],
            export: Export::default(),
            limits: Limits::default(),
            stats_log: StatsLog::default(),
            resource: BTreeMap::new(),
            state_dir: None,
            admin: Admin::default(),
            log: Log::default(),
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self {
            url: Url::from_static("http://127.0.0.1:8000/metrics"),
            server: None,
            version: None,
            model: None,
            attributes: BTreeMap::new(),
            discover: Discover::None,
            access: Access::default(),
        }
    }
}

impl Default for Scrape {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            idle_interval: Duration::from_secs(5),
            stats_off_interval: Duration::from_secs(30),
            timeout: Duration::from_secs(5),
            max_server_share: 0.2,
            ask_version: true,
            discover_interval: Duration::from_secs(10),
        }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            groups: BTreeMap::from([("latency".to_owned(), true), ("runtime".to_owned(), false)]),
            exclude: Vec::new(),
            models: Models::default(),
            unmapped: Unmapped::Keep,
            native_names: false,
            refine: Vec::new(),
            synchronous_models: Vec::new(),
            operation: "chat".to_owned(),
        }
    }
}

/// Naming one group leaves the others as they were.
pub(super) fn over_default_groups<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, bool>, D::Error> {
    let mut groups = Metrics::default().groups;
    groups.extend(BTreeMap::<String, bool>::deserialize(input)?);
    Ok(groups)
}

impl Default for Spans {
    fn default() -> Self {
        Self { listen: None, hold: Duration::from_secs(15), forward: None }
    }
}

impl Default for Destination {
    fn default() -> Self {
        Self {
            endpoint: Url::from_static("http://127.0.0.1:4318/v1/metrics"),
            protocol: Protocol::HttpProtobuf,
            compression: Compression::Gzip,
            timeout: Duration::from_secs(10),
            access: Access::default(),
        }
    }
}

impl Default for Exporter {
    fn default() -> Self {
        Self {
            destination: Destination::default(),
            temporality: Temporality::Cumulative,
            histograms: Layout::Explicit,
            max_request_points: 1000,
            max_request_bytes: 500_000,
            max_queue_bytes: 8 * MIB,
        }
    }
}

impl Default for Export {
    fn default() -> Self {
        Self { interval: Duration::from_secs(10), shutdown_timeout: Duration::from_secs(5) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_body_bytes: 16 * MIB,
            max_line_bytes: 64 * KIB,
            max_labels: 128,
            max_series: 10_000,
            series_ttl: Duration::from_secs(600),
            max_connections: 64,
            max_span_request_bytes: 8 * MIB,
            max_held_spans: 20_000,
        }
    }
}

impl Default for StatsLog {
    fn default() -> Self {
        Self {
            line: false,
            file: None,
            interval: Duration::from_secs(10),
            max_file_bytes: 16 * MIB,
            keep_files: 3,
        }
    }
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: Some("127.0.0.1:9464".to_owned()) }
    }
}

impl Default for Log {
    fn default() -> Self {
        Self { level: LogLevel::Info }
    }
}
