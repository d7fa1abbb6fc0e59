//! `infertap run`.

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::support::{Failure, Outcome, block_on, stop_requested};
use crate::config::Overrides;
use crate::sidecar::logging;
use crate::sidecar::reload::{LoadError, OnFirstError, Reloader};

#[derive(clap::Args)]
#[command(after_help = "The settings reload on SIGHUP and when their file changes.
SIGTERM makes a last scrape and a last push.

Examples:
  infertap run
  infertap run --target localhost:8002 --otlp-endpoint https://otlp.example.com
  infertap run --otlp-protocol stdout --set export.interval=2s
  infertap run --config infertap.yaml")]
pub struct Args {
    #[command(flatten)]
    overrides: Overrides,
    /// On bad settings, stay up and healthy, do nothing and say why, rather than exit
    #[arg(long)]
    idle_on_error: bool,
}

pub fn run(Args { overrides, idle_on_error }: Args) -> Outcome {
    let on_first_error = if idle_on_error { OnFirstError::Idle } else { OnFirstError::Exit };
    crate::net::raise_descriptor_limit();
    let _flush_log = logging::write_in_background();
    block_on(async {
        let stop = stop_requested()?;
        let hangup = signal(SignalKind::hangup()).map_err(Failure::failed)?;
        match Reloader::new(overrides).run(on_first_error, hangup, stop).await {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(error @ LoadError::Blocked(_)) => Err(Failure::failed(error)),
            Err(error) => Err(Failure::usage(error)),
        }
    })
}
