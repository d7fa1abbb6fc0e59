//! `infertap run`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::supervise;
use super::support::{Failure, Outcome, block_on, stop_requested};
use crate::config::Overrides;
use crate::model::text::Printable;
use crate::sidecar::logging;
use crate::sidecar::reload::{LoadError, OnFirstError, Reloader};

#[derive(clap::Args)]
#[command(after_help = "The settings reload on SIGHUP and when their file changes.
SIGTERM makes a last scrape and a last push.

Examples:
  infertap run
  infertap run --target 127.0.0.1:8002 --otlp-endpoint https://otlp.example.com
  infertap run --otlp-protocol stdout --set export.interval=2s
  infertap run --config infertap.yaml
  infertap run --supervise")]
pub struct Args {
    #[command(flatten)]
    overrides: Overrides,
    /// On bad settings, stay up and healthy, do nothing and say why, rather than exit
    #[arg(long)]
    idle_on_error: bool,
    /// Run the sidecar under a small parent that restarts it, so that its container never exits.
    /// Implies --idle-on-error
    #[arg(long)]
    supervise: bool,
    /// What the parent passes in place of --supervise
    #[arg(long, hide = true)]
    supervised: bool,
    /// Copy this program into a folder, from which another container's hook can run `infertap flush`
    #[arg(long, value_name = "DIR")]
    copy_to: Option<PathBuf>,
}

pub fn run(Args { overrides, idle_on_error, supervise, supervised, copy_to }: Args) -> Outcome {
    let _flush_log = logging::write_in_background();
    if supervise {
        return supervise::run();
    }
    if supervised {
        supervise::become_child();
    }
    let on_first_error = if idle_on_error || supervised { OnFirstError::Idle } else { OnFirstError::Exit };
    crate::net::raise_descriptor_limit();
    block_on(async {
        let stop = stop_requested()?;
        let hangup = signal(SignalKind::hangup()).map_err(Failure::failed)?;
        if let Some(folder) = copy_to {
            tokio::task::spawn_blocking(move || {
                if let Err(error) = copy_program(&folder) {
                    let folder = folder.to_string_lossy();
                    let folder = Printable(&folder);
                    tracing::warn!(
                        "--copy-to: cannot write to {folder} ({error}); mount a writable volume there"
                    );
                }
            });
        }
        match Reloader::new(overrides).run(on_first_error, hangup, stop).await {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(error @ LoadError::Blocked(_)) => Err(Failure::failed(error)),
            Err(error) => Err(Failure::usage(error)),
        }
    })
}

/// By a rename, so that a hook never runs half a program.
fn copy_program(folder: &Path) -> std::io::Result<()> {
    let partial = folder.join(".infertap.partial");
    std::fs::copy(std::env::current_exe()?, &partial)?;
    std::fs::rename(partial, folder.join("infertap"))
}
