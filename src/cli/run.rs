//! `infertap run`.

use std::os::unix::fs::FileTypeExt;
use std::process::ExitCode;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tracing::{error, info, warn};

use super::support::{Failure, Outcome, block_on, stop_requested};
use crate::config::{self, Environment, Overrides};
use crate::engine::setup::Setup;
use crate::sidecar::tasks::{Sidecar, watch};

/// A port or a folder that is taken may come free without any change to the settings.
const RETRY: Duration = Duration::from_secs(5);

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

/// Why settings are not in force.
enum Refusal {
    Mistaken(String),
    Blocked(String),
}

pub fn run(Args { overrides, idle_on_error }: Args) -> Outcome {
    block_on(async {
        let mut stop = std::pin::pin!(stop_requested()?);
        let mut hangup = signal(SignalKind::hangup()).map_err(Failure::failed)?;
        let file = overrides.file(&Environment::from_process());
        // Read a second time, a pipe would be empty, and so mean the defaults.
        let is_pipe = file.iter().flat_map(|file| file.metadata()).any(|it| it.file_type().is_fifo());
        let mut keeper = Keeper { sidecar: Sidecar::new(), overrides, has_settings: false, told: None };
        loop {
            let changed = watch::changed(file.as_deref().filter(|_| !is_pipe));
            let is_emptied = || {
                file.as_ref()
                    .is_some_and(|file| file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0))
            };
            let outcome = if keeper.has_settings && is_emptied() {
                Err(Refusal::Mistaken("the settings file is empty; write `{}` to mean the defaults".into()))
            } else {
                keeper.load().await
            };
            let is_blocked = matches!(outcome, Err(Refusal::Blocked(_)));
            match outcome {
                Ok(()) => keeper.tell(None),
                Err(Refusal::Mistaken(why) | Refusal::Blocked(why))
                    if keeper.has_settings || idle_on_error =>
                {
                    keeper.carry_on(why).await;
                }
                Err(Refusal::Mistaken(why)) => return Err(Failure::usage(why)),
                Err(Refusal::Blocked(why)) => return Err(Failure::failed(why)),
            }
            tokio::select! {
                biased;
                () = &mut stop => break,
                _ = hangup.recv(), if !is_pipe => keeper.told = None,
                () = changed => {}
                () = tokio::time::sleep(RETRY), if is_blocked && !is_pipe => {}
            }
        }
        keeper.sidecar.wind_down().await;
        Ok(ExitCode::SUCCESS)
    })
}

/// Keeps the sidecar on the latest good settings.
struct Keeper {
    sidecar: Sidecar,
    overrides: Overrides,
    has_settings: bool,
    told: Option<String>,
}

impl Keeper {
    async fn load(&mut self) -> Result<(), Refusal> {
        let setup = Setup::load_to_run(&self.overrides)
            .map_err(|mistakes| Refusal::Mistaken(mistakes.to_string()))?;
        if self.sidecar.runs_on(&setup) {
            info!("the settings were read again and are unchanged");
            return Ok(());
        }
        let warnings = setup.warnings.clone();
        self.sidecar.apply(setup).await.map_err(Refusal::Blocked)?;
        warnings.iter().for_each(|warning| warn!("{warning}"));
        if std::mem::replace(&mut self.has_settings, true) {
            info!("the settings are reloaded");
        }
        Ok(())
    }

    async fn carry_on(&mut self, why: String) {
        if self.told.as_ref() != Some(&why) {
            why.lines().for_each(|line| error!("{line}"));
            let so = if self.has_settings { "the old settings stay" } else { "the sidecar does nothing" };
            error!("{so} until this is mended");
        }
        if !self.has_settings {
            let admin = config::admin_despite_errors(&self.overrides, &Environment::from_process());
            // Where the admin port is the trouble, `why` says so already.
            self.sidecar.apply(Setup::idle(admin.listen)).await.ok();
        }
        self.tell(Some(why));
    }

    fn tell(&mut self, why: Option<String>) {
        self.sidecar.set_settings_error(why.clone());
        self.told = why;
    }
}
