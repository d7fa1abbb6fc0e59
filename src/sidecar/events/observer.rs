//! Finds events by comparing a target after each scrape with what it was before.

use serde_json::json;

use super::event::Event;
use crate::engine::{Engine, Repair, Scraped};
use crate::model::time::SECOND;
use crate::model::{Nanos, StableHash, names};
use crate::scrape::{Next, Target, TargetState};
use crate::summary::STALLED_AFTER;

/// A restarted server creates some series only at their first use, and each then shows a reset of its own.
/// For this long, resets on a page that has changed shape are put down to the restart already reported.
const LATE_RESETS: Nanos = 600 * SECOND;
/// A page whose families keep changing must not flood the backend.
const MIN_DRIFT_INTERVAL: Nanos = 60 * SECOND;
const MAX_LISTED_FAMILIES: usize = 100;

#[derive(Default)]
pub struct ServerObserver {
    resets: u64,
    /// Until when new resets may belong to the restart already reported. A failed scrape ends that.
    late_resets_until: Nanos,
    /// No server was listening, so the next to answer has just started.
    was_absent: bool,
    /// The server's own latest answer on its version route. A version that is inferred from the page
    /// narrows as families appear, which is no upgrade.
    version: Option<String>,
    has_stats_off: bool,
    is_stalled: bool,
    /// A hash of the families in the latest drift event.
    drift: Option<u64>,
    /// When to look for drift, if the page has changed shape since the last look.
    drift_due: Option<Nanos>,
    last_drift: Nanos,
}

impl ServerObserver {
    /// For a target before its next scrape. What happened to it earlier is no event.
    pub fn new(target: &Target) -> Self {
        Self { resets: target.engine.repairs().of(Repair::Reset), ..Self::default() }
    }

    pub fn after_scrape(&mut self, target: &Target, next: &Next, now: Nanos) -> Vec<Event> {
        let Ok(scraped) = next.outcome else {
            self.was_absent |= target.engine.server_was_absent();
            self.late_resets_until = 0;
            return Vec::new();
        };
        let events = [
            self.start(&target.engine, scraped, now),
            self.version_change(&target.engine),
            self.stats(target),
            self.stall(&target.engine),
            self.drift(target, scraped, now),
        ];
        events.into_iter().flatten().collect()
    }

    fn start(&mut self, engine: &Engine, scraped: Scraped, now: Nanos) -> Option<Event> {
        let resets = engine.repairs().of(Repair::Reset);
        let has_reset = resets > std::mem::replace(&mut self.resets, resets);
        let is_late = scraped.reshaped && now < self.late_resets_until;
        let was_absent = std::mem::take(&mut self.was_absent);
        if !was_absent && (!has_reset || is_late) {
            return None;
        }
        self.late_resets_until = now.saturating_add(LATE_RESETS);
        let body = if has_reset { "the server has restarted" } else { "the server has started" };
        Some(Event::info("infertap.server.started", body.to_owned(), json!({"infertap.restart": has_reset})))
    }

    fn version_change(&mut self, engine: &Engine) -> Option<Event> {
        let version = engine.reported_version()?;
        if self.version.as_deref() == Some(version) {
            return None;
        }
        let previous = self.version.replace(version.to_owned())?;
        let body = format!("the server's version has changed from {previous} to {version}");
        let attributes = json!({"inference.server.version": version, "infertap.previous_version": previous});
        Some(Event::info("infertap.server.version_changed", body, attributes))
    }

    fn stats(&mut self, target: &Target) -> Option<Event> {
        let is_off = target.state == TargetState::StatsOff;
        if is_off == std::mem::replace(&mut self.has_stats_off, is_off) {
            return None;
        }
        if !is_off {
            return Some(recovered("stats_off", "the server's statistics are on again"));
        }
        let advice: Vec<&str> = target.engine.recognition().stats_advice().collect();
        let body = "the server answers with its statistics switched off".to_owned();
        Some(Event::warning("infertap.server.stats_off", body, json!({"infertap.advice": advice})))
    }

    fn stall(&mut self, engine: &Engine) -> Option<Event> {
        let (seconds, of_engine) = engine.longest_stall()?;
        let is_stalled = seconds >= STALLED_AFTER;
        if is_stalled == std::mem::replace(&mut self.is_stalled, is_stalled) {
            return None;
        }
        if !is_stalled {
            return Some(recovered("stalled", "no engine is stalled any more"));
        }
        let body = format!("an engine has had work and made no progress for {seconds:.0} s");
        let mut attributes = json!({names::STALL_TIME: seconds});
        for (key, value) in of_engine.iter() {
            attributes[key] = json!(value);
        }
        Some(Event::warning("infertap.server.stalled", body, attributes))
    }

    fn drift(&mut self, target: &Target, scraped: Scraped, now: Nanos) -> Option<Event> {
        if scraped.reshaped {
            self.drift_due = Some(self.last_drift.saturating_add(MIN_DRIFT_INTERVAL));
        }
        // With its stats off a server lacks most families, and that has its own event.
        if target.state != TargetState::Up {
            return None;
        }
        self.drift_due.take_if(|due| *due <= now)?;
        let coverage = &target.engine.recognition().coverage;
        let (unmapped, missing) = (&coverage.unmapped, &coverage.missing);
        if unmapped.is_empty() && missing.is_empty() {
            self.drift = None;
            return None;
        }
        let hash =
            unmapped.iter().chain(missing).fold(StableHash::of(""), |hash, name| hash.and(name)).finish();
        if self.drift.replace(hash) == Some(hash) {
            return None;
        }
        self.last_drift = now;
        let body = format!(
            "{} families are in no schema and {} expected ones are missing; see `infertap schema check`",
            unmapped.len(),
            missing.len()
        );
        let listed = |families: &[String]| json!(families[..families.len().min(MAX_LISTED_FAMILIES)]);
        let attributes =
            json!({"infertap.schema.unmapped": listed(unmapped), "infertap.schema.missing": listed(missing)});
        Some(Event::warning("infertap.schema.drift", body, attributes))
    }
}

fn recovered(from: &str, body: &str) -> Event {
    Event::info("infertap.server.recovered", body.to_owned(), json!({"infertap.recovered_from": from}))
}
