//! The running sidecar: starts the tasks that the settings call for, and stops them.

mod admin;
mod deliver;
mod discover;
mod drain;
mod flush;
mod large_answers;
mod port;
mod scrape;
mod shared;
mod spans;
mod step_back;
mod task;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use deliver::Senders;
use port::{Change, Port};
use shared::Shared;
use task::{Task, spawn};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{error, info, warn};

use crate::config::Settings;
use crate::engine::setup::Setup;
use crate::model::{Nanos, clock};
use crate::net::BindError;
use crate::scrape::discovery;
use crate::scrape::kubernetes::Watches;
use crate::state::{self, OpenError};
use crate::summary::stats_log::StatsLog;

/// Why valid settings cannot be put in force: a port or the state folder is not to be had.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error(transparent)]
    Port(#[from] BindError),
    #[error(transparent)]
    StateFolder(#[from] OpenError),
}

pub struct Sidecar {
    shared: Rc<Shared>,
    admin: Port,
    spans: Port,
    /// Scrapes and timers. They begin anew with new settings.
    sources: Vec<Task>,
    watches: Watches,
    senders: Senders,
    /// The folder in use, if any. It is fixed when the sidecar is first switched on.
    state_dir: Option<Option<PathBuf>>,
    was_switched_off: bool,
    /// When the process began, until its first settings are applied.
    started: Option<Nanos>,
    /// Whether to carry on without an admin port that is taken, as by another sidecar on the host's network.
    pub admin_is_optional: bool,
}

impl Sidecar {
    /// Does nothing until [`Self::apply`].
    pub fn new() -> Self {
        Self {
            started: Some(clock::now()),
            shared: Shared::new(Setup::idle(None)),
            admin: Port::new(
                "admin.listen",
                |settings| settings.admin.listen.as_ref(),
                |shared, listener| spawn(admin::listen(shared, listener)),
            ),
            spans: Port::new(
                "spans.listen",
                |settings| if settings.enabled { settings.spans.listen.as_ref() } else { None },
                |shared, listener| spawn(spans::listen(shared, listener)),
            ),
            sources: Vec::new(),
            watches: Watches::default(),
            senders: Senders::default(),
            state_dir: None,
            was_switched_off: false,
            admin_is_optional: false,
        }
    }

    pub fn runs_on(&self, setup: &Setup) -> bool {
        self.shared.pipeline.borrow().setup().is_same(setup)
    }

    /// What would change if `setup` were put in force.
    pub fn changes_to(&self, setup: &Setup) -> Vec<String> {
        setup.changes_from(self.shared.pipeline.borrow().setup())
    }

    pub fn spans_address(&self) -> Option<std::net::SocketAddr> {
        self.spans.address()
    }

    pub async fn scrape_now(&self) {
        flush::scrape_all(&self.shared, self.shared.settings(|settings| settings.scrape.timeout)).await;
    }

    /// Shows in `/status` and `infertap.config.valid`.
    pub fn set_settings_error(&self, error: Option<String>) {
        self.shared.monitor.borrow_mut().settings_error = error;
    }

    /// Puts settings in force, keeping totals. After an error the old ones still are.
    pub async fn apply(&mut self, setup: Setup) -> Result<(), ApplyError> {
        let shared = self.shared.clone();
        let settings = &setup.settings;
        let (spans, admin) = match self.prepare(settings).await {
            Ok(changes) => changes,
            Err(why) => {
                self.spans.restore(&shared).await;
                self.admin.restore(&shared).await;
                return Err(why);
            }
        };
        crate::sidecar::logging::configure(&settings.log);
        if settings.enabled {
            flush::scrape_departing(&shared, settings).await;
            self.switch_on(setup)
        } else {
            self.switch_off(setup).await
        }
        // A pod starts its server right after the sidecar, whose small share of CPU makes it slow to load.
        if let Some(started) = self.started.take() {
            for target in shared.pipeline.borrow_mut().targets.values_mut() {
                target.engine.watch_since(started);
            }
        }
        self.spans.commit(&shared, spans);
        self.admin.commit(&shared, admin);
        Ok(())
    }

    /// Does every step that can fail. Returns the changes to the span port and to the admin port.
    async fn prepare(&mut self, settings: &Settings) -> Result<(Change, Change), ApplyError> {
        if settings.enabled {
            self.open_state(settings).await?;
        }
        let spans = self.spans.prepare(settings).await?;
        let had_admin = self.admin.address().is_some();
        match self.admin.prepare(settings).await {
            Err(why) if self.admin_is_optional && !had_admin => {
                warn!("{why}. Until it is free, nothing can flush this sidecar");
                Ok((spans, Change::Keep))
            }
            admin => Ok((spans, admin?)),
        }
    }

    /// Tries at each `interval` to open an admin port that was taken. Never returns.
    pub async fn await_admin_port(&mut self, interval: Duration) {
        while self.admin.address().is_none() && self.shared.settings(|it| it.admin.listen.is_some()) {
            sleep(interval).await;
            if let Ok(change) = self.admin.prepare(&self.shared.settings(Settings::clone)).await {
                self.admin.commit(&self.shared, change);
            }
        }
        std::future::pending().await
    }

    async fn open_state(&mut self, settings: &Settings) -> Result<(), ApplyError> {
        let wanted = settings.state_dir.as_deref();
        if let Some(in_use) = &self.state_dir {
            if in_use.as_deref() != wanted {
                warn!("state_dir has changed; restart the sidecar for that to take effect");
            }
            return Ok(());
        }
        if let Some(path) = wanted {
            match state::open(path).await {
                Ok((writer, stored)) => {
                    let mut pipeline = self.shared.pipeline.borrow_mut();
                    clock::not_before(pipeline.restore(writer, stored, &settings.exporters, clock::now()));
                }
                Err(error @ OpenError::Locked(_)) => return Err(error.into()),
                Err(error) => {
                    error!("{error}");
                    self.shared.monitor.borrow_mut().state_dir_error = Some(error.to_string());
                }
            }
        }
        self.state_dir = Some(wanted.map(Path::to_owned));
        Ok(())
    }

    fn switch_on(&mut self, setup: Setup) {
        let shared = &self.shared;
        let settings = setup.settings.clone();
        let (was_on, old_log) = shared.settings(|old| (old.enabled, old.stats_log.clone()));
        if was_on {
            // What was counted under the old settings goes out under them.
            shared.export();
        }
        if !was_on || old_log != settings.stats_log {
            shared.tick_stats_log();
            shared.stats_log.replace(StatsLog::new(&settings.stats_log));
        }
        self.sources.clear();
        shared.pipeline.borrow_mut().reload(setup, clock::now());
        if std::mem::take(&mut self.was_switched_off) {
            shared.pipeline.borrow_mut().leave_out_until(clock::now());
        }
        let memory_limit = settings.limits.max_memory.or_else(crate::budget::auto_limit);
        shared.pipeline.borrow_mut().set_memory_limit(memory_limit, clock::now());
        step_back::if_due(shared);
        self.start_sources(&settings);
        self.senders.start(&self.shared);
    }

    fn start_sources(&mut self, settings: &Settings) {
        let shared = &self.shared;
        shared.next_export.set(Instant::now() + settings.export.interval);
        self.sources.push(spawn(export_every(shared.clone(), settings.export.interval)));
        if shared.stats_log.borrow().is_some() {
            self.sources.push(spawn(log_stats_every(shared.clone(), settings.stats_log.interval)));
        }
        shared.monitor.borrow_mut().discovery_errors.clear();
        for source in discovery::sources_keeping(settings, &mut self.watches) {
            self.sources.push(spawn(discover::run(shared.clone(), source)));
        }
    }

    async fn switch_off(&mut self, setup: Setup) {
        self.wind_down().await;
        // Settings that were refused say nothing about what the user wants counted.
        if !setup.is_idle {
            self.shared.pipeline.borrow_mut().leave_out_until(clock::now());
            info!("switched off; nothing is scraped or pushed until `enabled` is true");
            self.was_switched_off = true;
        }
        self.shared.pipeline.borrow_mut().switch_off(setup, clock::now());
    }

    /// Makes a last scrape and a last push, within `export.shutdown_timeout`, and ends every task but the
    /// ports'.
    /// Returns whether every exporter delivered.
    pub async fn wind_down(&mut self) -> bool {
        let shared = &self.shared;
        if !shared.settings(|settings| settings.enabled) {
            return true;
        }
        let timeout = shared.settings(|settings| settings.export.shutdown_timeout);
        let deadline = Instant::now() + timeout;
        drain::await_open_drains(shared, Instant::now() + timeout / 4).await;
        if !flush::scrape_all(shared, timeout / 2).await {
            // A slow server gets most of the time, but what is already counted does not wait for it.
            shared.export();
            if !flush::await_scrapes(shared, deadline - timeout / 6).await {
                warn!("a target did not answer the last scrape in time; raise export.shutdown_timeout");
            }
        }
        self.sources.clear();
        self.watches = Watches::default();
        shared.monitor.borrow_mut().discovery_errors.clear();
        let undelivered = flush::push_all(shared, deadline).await;
        for line in &undelivered {
            warn!("{line}");
        }
        shared.close_stats_log(deadline).await;
        shared.pipeline.borrow_mut().queue_events(clock::now());
        deliver::wait_for_spans_and_events(shared, deadline).await;
        self.senders.stop();
        undelivered.is_empty()
    }
}

async fn export_every(shared: Rc<Shared>, interval: Duration) {
    loop {
        let due = shared.next_export.get();
        sleep_until(due).await;
        step_back::if_due(&shared);
        shared.export_on_schedule().await;
        shared.next_export.set((due + interval).max(Instant::now() + interval / 2));
    }
}

async fn log_stats_every(shared: Rc<Shared>, interval: Duration) {
    loop {
        sleep(interval).await;
        shared.tick_stats_log();
        if let Some(log) = shared.stats_log.borrow_mut().as_mut() {
            for target in shared.pipeline.borrow().targets.values() {
                if target.retired.is_some() {
                    log.forget(&target.label);
                }
            }
        }
    }
}
