//! The flags that `record` and `report` share.

use std::path::PathBuf;
use std::time::Duration;

use super::support::{Failure, load, parse_duration};
use crate::config::{Discover, Overrides, Target};
use crate::engine::setup::Setup;

#[derive(clap::Args)]
pub struct Watching {
    /// The server's metrics page [default: the target in the settings]
    #[arg(long, value_name = "URL")]
    pub target: Option<String>,
    /// How long to watch
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Time between scrapes [default: scrape.interval, 1s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    interval: Option<Duration>,
    /// Also take the server's OTLP spans, on this address
    #[arg(long, value_name = "HOST:PORT")]
    spans: Option<String>,
    /// A settings file, for the target's TLS and tokens or your own schemas [env: INFERTAP_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set one key, such as targets.0.bearer_token_file=/run/token (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Watching {
    pub fn load(&self) -> Result<Setup, Failure> {
        let interval = self.interval.map(|it| format!("scrape.interval={}", humantime::format_duration(it)));
        let spans = self.spans.as_ref().map(|address| format!("spans.listen={address}"));
        let mut setup = load(&Overrides {
            config: self.config.clone(),
            set: self.set.iter().cloned().chain(interval).chain(spans).collect(),
            target: self.target.iter().cloned().collect(),
            ..Overrides::default()
        })?;
        setup.settings.metrics.lift_series_budget();
        // A settings file's span port is most likely held by the sidecar that the file is for.
        if self.spans.is_none() && !self.set.iter().any(|assignment| assignment.starts_with("spans.listen")) {
            setup.settings.spans.listen = None;
        }
        Ok(setup)
    }

    /// Ends at `stop`, or when any `--duration` has passed.
    pub async fn elapsed_or(&self, stop: impl Future<Output = ()>) {
        match self.duration {
            Some(duration) => tokio::time::timeout(duration, stop).await.unwrap_or_default(),
            None => stop.await,
        }
    }
}

pub fn only_target(setup: &Setup) -> Result<&Target, Failure> {
    match setup.settings.targets.as_slice() {
        [target] if target.discover == Discover::Kubernetes => {
            Err(Failure::usage("the settings' target is a set of pods; give one pod's page with --target"))
        }
        [target] => Ok(target),
        targets => Err(Failure::usage(format!(
            "the settings have {} targets; choose one with --target",
            targets.len()
        ))),
    }
}
