//! The flags that name the settings file or set keys.

use std::fmt;
use std::path::PathBuf;

use config::{Map, Value};

use super::tree::Tree;
use super::variables::FILE_VARIABLE;
use crate::config::environment::Environment;
use crate::config::key::Key;

// The values stay text so that their errors are reported with all the others, and without secrets.
#[derive(Clone, Default, clap::Args)]
pub struct Overrides {
    /// The settings file: YAML, TOML or JSON [env: INFERTAP_CONFIG]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Set one key, such as scrape.interval=500ms or exporters.0.temporality=delta (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A server's metrics page, in place of the configured targets (repeatable)
    #[arg(long, value_name = "URL")]
    pub target: Vec<String>,
    /// Where the first exporter pushes
    #[arg(long, value_name = "URL")]
    pub otlp_endpoint: Option<String>,
    /// The first exporter's protocol: http/protobuf, grpc, http/json or stdout
    #[arg(long, value_name = "PROTOCOL")]
    pub otlp_protocol: Option<String>,
    /// The first exporter's buckets: explicit, compact, exponential or server
    #[arg(long, value_name = "LAYOUT")]
    pub histograms: Option<String>,
}

impl Overrides {
    /// The settings file, if `--config` or `INFERTAP_CONFIG` names one.
    pub fn file(&self, env: &Environment) -> Option<PathBuf> {
        self.config
            .clone()
            .or_else(|| env.get(FILE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from))
    }
}

/// The short cuts come first, so that `--set targets.0.model=x` adds to what `--target` made.
pub fn apply(flags: &Overrides, tree: &mut Tree<'_>) {
    if !flags.target.is_empty() {
        let origin = "--target".to_owned();
        let mut targets = Vec::new();
        for url in &flags.target {
            let url = Value::new(Some(&origin), url.as_str());
            targets.push(Value::new(Some(&origin), Map::from([("url".to_owned(), url)])));
        }
        tree.set("targets", targets, &origin);
    }
    for (flag, key, value) in [
        ("--otlp-endpoint", "exporters.0.endpoint", &flags.otlp_endpoint),
        ("--otlp-protocol", "exporters.0.protocol", &flags.otlp_protocol),
        ("--histograms", "exporters.0.histograms", &flags.histograms),
    ] {
        if let Some(text) = value {
            tree.set(key, text.as_str(), flag);
        }
    }
    for assignment in &flags.set {
        let Some((key, text)) = assignment.split_once('=') else {
            tree.diagnostics.error(
                &Key::default().child(assignment),
                "--set",
                "has no value; write KEY=VALUE",
            );
            continue;
        };
        // Helm's `a[0].b` and `a\.b`, and TOML's `"a.b"`, all come to plain dots.
        let dotted = key.trim().replace('[', ".").replace([']', '\\', '"'], "");
        match tree.find(&dotted.split('.').collect::<Vec<_>>()) {
            Ok(setting) => tree.set_from_text(&setting, text, "--set"),
            Err(unknown) => tree.diagnostics.error(&unknown.key, "--set", unknown.problem),
        }
    }
}

/// URLs and `--set` values are left out: they may hold secrets.
impl fmt::Debug for Overrides {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Overrides")
            .field("config", &self.config)
            .field("otlp_protocol", &self.otlp_protocol)
            .field("histograms", &self.histograms)
            .finish_non_exhaustive()
    }
}
