//! Keeps the sidecar on the latest good settings: at the start, on SIGHUP, and when their file changes.

mod file_watch;

use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tracing::{error, info, warn};

use super::logging;
use super::tasks::{ApplyError, Sidecar};
use crate::config::{self, ConfigErrors, Environment, Overrides};
use crate::engine::setup::Setup;
use crate::model::text::Printable;

/// A port or a folder that is taken may come free without any change to the settings.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// Removing the first of many targets moves every other one.
const MAX_LISTED_CHANGES: usize = 20;

/// Why settings are not in force.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Invalid(ConfigErrors),
    #[error("the settings file is empty; write `{{}}` to mean the defaults")]
    Emptied,
    /// They are valid, but need something that another process holds.
    #[error(transparent)]
    Blocked(ApplyError),
}

/// What to do when the first settings cannot be used. After later errors, the old settings stay.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFirstError {
    Exit,
    /// Stay up and healthy, and do nothing. If only the admin port is taken, work without that.
    Idle,
}

pub struct Reloader {
    sidecar: Sidecar,
    overrides: Overrides,
    file: Option<PathBuf>,
    /// Whether any settings have been put in force.
    has_settings: bool,
    logged_error: Option<String>,
}

impl Reloader {
    pub fn new(overrides: Overrides) -> Self {
        let file = overrides.file(&Environment::from_process());
        Self { sidecar: Sidecar::new(), overrides, file, has_settings: false, logged_error: None }
    }

    /// Runs the sidecar until `stop`, and then winds it down.
    pub async fn run(
        mut self,
        on_first_error: OnFirstError,
        mut hangup: Signal,
        stop: impl Future<Output = ()>,
    ) -> Result<(), LoadError> {
        let mut stop = std::pin::pin!(stop);
        self.sidecar.admin_is_optional = on_first_error == OnFirstError::Idle;
        // Read a second time, a pipe would be empty, and so mean the defaults.
        let can_reload = !self.file_metadata().is_some_and(|file| file.file_type().is_fifo());
        loop {
            let changed = file_watch::changed(if can_reload { self.file.as_deref() } else { None });
            let outcome = self.load().await;
            if outcome.is_err() && !self.has_settings && can_reload {
                logging::configure(&config::log_despite_errors(
                    &self.overrides,
                    &Environment::from_process(),
                ));
            }
            let is_blocked = matches!(outcome, Err(LoadError::Blocked(_)));
            match outcome {
                Ok(()) => self.set_error(None),
                Err(error) if !self.has_settings && on_first_error == OnFirstError::Exit => {
                    return Err(error);
                }
                Err(error) => self.carry_on(&error).await,
            }
            tokio::select! {
                biased;
                () = &mut stop => break,
                // Whoever sends SIGHUP gets an answer in the log, even if it is the same error.
                _ = hangup.recv(), if can_reload => self.logged_error = None,
                () = changed => {}
                () = self.sidecar.await_admin_port(RETRY_INTERVAL) => {}
                () = tokio::time::sleep(RETRY_INTERVAL), if is_blocked && can_reload => {}
            }
        }
        self.sidecar.wind_down().await;
        Ok(())
    }

    fn file_metadata(&self) -> Option<std::fs::Metadata> {
        self.file.as_ref()?.metadata().ok()
    }

    async fn load(&mut self) -> Result<(), LoadError> {
        // A writer that truncates first must not put the defaults in force.
        if self.has_settings && self.file_metadata().is_some_and(|file| file.is_file() && file.len() == 0) {
            return Err(LoadError::Emptied);
        }
        let setup = Setup::load_to_run(&self.overrides).map_err(LoadError::Invalid)?;
        if !self.has_settings {
            logging::configure(&setup.settings.log);
        }
        if self.sidecar.runs_on(&setup) {
            info!("the settings were read again and are unchanged");
            return Ok(());
        }
        let (warnings, changes) = (setup.warnings.clone(), self.sidecar.changes_to(&setup));
        self.sidecar.apply(setup).await.map_err(LoadError::Blocked)?;
        for warning in warnings {
            warn!("{warning}");
        }
        if self.has_settings {
            info!("the settings are reloaded: {}", abridged(&changes));
        }
        self.has_settings = true;
        Ok(())
    }

    /// Keeps the old settings, or without any serves only the admin port, and says why.
    async fn carry_on(&mut self, error: &LoadError) {
        let message = error.to_string();
        if self.logged_error.as_ref() != Some(&message) {
            for line in message.lines() {
                error!("{line}");
            }
            let effect = if self.has_settings { "the old settings stay" } else { "the sidecar does nothing" };
            error!("{effect} until this is fixed");
        }
        if !self.has_settings {
            let env = Environment::from_process();
            let mut idle = Setup::idle(config::admin_despite_errors(&self.overrides, &env).listen);
            idle.settings.log = config::log_despite_errors(&self.overrides, &env);
            // If the admin port cannot be opened, the message says so already.
            self.sidecar.apply(idle).await.ok();
        }
        self.set_error(Some(message));
    }

    fn set_error(&mut self, message: Option<String>) {
        self.sidecar.set_settings_error(message.clone());
        self.logged_error = message;
    }
}

fn abridged(changes: &[String]) -> String {
    let (listed, rest) = changes.split_at(changes.len().min(MAX_LISTED_CHANGES));
    let more = if rest.is_empty() { String::new() } else { format!("; and {} more", rest.len()) };
    format!("{}{more}", Printable(&listed.join("; ")))
}
