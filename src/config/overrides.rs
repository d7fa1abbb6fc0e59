//! The command line's share of the settings.

use std::fmt;
use std::path::PathBuf;

use super::Environment;
use super::environment::FILE_VARIABLE;
use super::kind::child;
use super::layer::{self, Place};
use super::mistakes::Findings;
use super::tree::{Node, Source, Typed};

// The values stay text so that their mistakes are reported with all the others, and without secrets.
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
    /// The first exporter's buckets: explicit, exponential or server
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

    /// The short cuts come first, so that `--set targets.0.model=x` adds to what `--target` made.
    pub(super) fn apply(&self, root: &mut Node, findings: &mut Findings) {
        if !self.target.is_empty() {
            let source = Source::Flag("--target");
            let target =
                |url: &String| Node::new(Typed::Map(vec![("url".into(), Node::text(url, &source))]), &source);
            let targets = Typed::List(self.target.iter().map(target).collect());
            layer::set(root, "targets", Node::new(targets, &source), findings);
        }
        for (flag, key, value) in [
            ("--otlp-endpoint", "exporters.0.endpoint", &self.otlp_endpoint),
            ("--otlp-protocol", "exporters.0.protocol", &self.otlp_protocol),
            ("--histograms", "exporters.0.histograms", &self.histograms),
        ] {
            if let Some(text) = value {
                layer::set(root, key, Node::text(text, &Source::Flag(flag)), findings);
            }
        }
        let source = Source::Flag("--set");
        for assignment in &self.set {
            let Some((key, text)) = assignment.split_once('=') else {
                findings.mistake(&child("", assignment), &source, "has no value; write KEY=VALUE");
                continue;
            };
            // Helm's `a[0].b` and `a\.b`, and TOML's `"a.b"`, all come to plain dots.
            let dotted = key.trim().replace('[', ".").replace([']', '\\', '"'], "");
            match Place::find(&dotted.split('.').collect::<Vec<_>>()) {
                Ok(place) => place.set_typed(root, text, &source, findings),
                Err(unknown) => findings.mistake(&unknown.key, &source, &unknown.problem),
            }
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
