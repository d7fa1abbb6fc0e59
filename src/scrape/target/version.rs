//! When to ask a server for its version: once, and again when another server may have taken its place.

use crate::config::{self, Settings};
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::schema::Recognition;

/// A series that keeps resetting must not double the requests to its server.
const MIN_RECHECK_INTERVAL: Nanos = 60 * SECOND;

#[derive(Default)]
pub struct VersionCheck {
    is_allowed: bool,
    /// What precedes `/metrics` in the URL's path.
    base_path: String,
    has_asked: bool,
    /// Before this time, a counter reset is no reason to ask again.
    next_recheck: Nanos,
}

impl VersionCheck {
    pub fn new(settings: &Settings, target: &config::Target) -> Self {
        let path = target.url.expose().path().trim_end_matches('/');
        Self {
            is_allowed: settings.scrape.ask_version && target.version.is_none(),
            base_path: path.strip_suffix("/metrics").unwrap_or_default().to_owned(),
            ..Self::default()
        }
    }

    /// The route to ask, if a request is due. Only a route that the schema names is ever asked.
    pub fn due(&self, recognition: &Recognition) -> Option<String> {
        if !self.is_allowed || self.has_asked {
            return None;
        }
        let route = recognition.schema.as_ref()?.version_path.as_deref()?;
        Some(format!("{}{route}", self.base_path))
    }

    pub fn mark_asked(&mut self) {
        self.has_asked = true;
    }

    /// A counter has started again from zero, so the server may have been upgraded.
    pub fn handle_reset(&mut self, now: Nanos) {
        if now >= self.next_recheck {
            self.has_asked = false;
            self.next_recheck = now.saturating_add(MIN_RECHECK_INTERVAL);
        }
    }

    /// Makes a request due again. Returns whether there had been one.
    pub fn forget(&mut self) -> bool {
        std::mem::take(&mut self.has_asked)
    }
}
