//! One target: its engine, how its scrapes go, and what has been said about it in the log.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use tracing::{info, warn};

use crate::config::Target;
use crate::engine::{Engine, Scraped};
use crate::model::text::Printable;
use crate::model::time::SECOND;
use crate::model::{Nanos, StableHash};
use crate::schema::{Catalog, Recognition};
use crate::scrape::ScrapeError;
use crate::sidecar::status::{Place, TargetState};
use crate::state::{Copies, Store, record};

const MAX_LISTED_FAMILIES: usize = 30;
/// A page whose families keep changing must not flood the log.
const DESCRIBE_AT_MOST_EVERY: Nanos = 60 * SECOND;

/// Names the target in the state folder.
pub fn target_key(target: &Target, address: Option<IpAddr>) -> u64 {
    let address = address.map(|ip| ip.to_string()).unwrap_or_default();
    StableHash::of(&target.url.to_string()).and(&address).finish()
}

pub struct Watched {
    /// Its URL without secrets, and its address where it was discovered.
    pub label: String,
    pub place: Place,
    /// Its turn in `/status`: as in the settings, then as discovered.
    pub order: u64,
    pub engine: Engine,
    /// Since when it has been gone from the settings or from DNS.
    pub retired: Option<Nanos>,
    pub state: TargetState,
    /// The reason and the message of the latest scrape, if it failed.
    pub failure: Option<(&'static str, String)>,
    pub scrapes: u64,
    pub errors: BTreeMap<&'static str, u64>,
    pub took: Duration,
    pub period: Duration,
    /// The latest flush that it has been scraped for.
    pub flushed: u64,
    told: Told,
}

#[derive(Default)]
struct Told {
    switches: Vec<String>,
    /// A hash of the coverage, and when.
    coverage: (u64, Nanos),
    warnings: BTreeSet<&'static str>,
}

impl Watched {
    pub(super) fn new(label: String, engine: Engine) -> Self {
        Self {
            label,
            place: Place::default(),
            order: 0,
            engine,
            retired: None,
            state: TargetState::Starting,
            failure: None,
            scrapes: 0,
            errors: BTreeMap::new(),
            took: Duration::ZERO,
            period: Duration::ZERO,
            flushed: 0,
            told: Told::default(),
        }
    }

    pub(super) fn locate(&mut self, target: &Target, address: Option<IpAddr>) {
        let shown = target.url.to_string();
        // From the shown form, in which a query's secrets are hidden.
        let path = shown.splitn(4, '/').nth(3).unwrap_or_default();
        self.place = Place {
            address: address.map_or_else(|| target.url.host().into(), |ip| ip.to_string().into()),
            port: target.url.port(),
            path: format!("/{path}").into(),
        };
    }

    pub(super) fn save(&self, key: u64, store: &mut Option<Store>, time: Nanos, copies: Copies) {
        let Some(store) = store else { return };
        let target = record::Target {
            label: self.label.clone(),
            resource: record::Attribute::list(&self.engine.identity().resource),
            time,
            checkpoint: self.engine.save(),
        };
        store.save_target(key, &target, copies);
    }

    /// Counts a scrape and logs what is new. Returns whether the target's state changed.
    pub fn note(&mut self, outcome: &Result<Scraped, ScrapeError>, catalog: &Catalog, now: Nanos) -> bool {
        let before = (self.state, self.failure.as_ref().map(|failure| failure.0));
        self.scrapes += 1;
        match outcome {
            Ok(scraped) => self.note_page(*scraped, now),
            Err(error) => self.note_failure(error, catalog),
        }
        for warning in self.engine.warnings() {
            if self.told.warnings.insert(warning.reason) {
                warn!("{}: {}", self.label, warning.advice);
            }
        }
        before != (self.state, self.failure.as_ref().map(|failure| failure.0))
    }

    fn note_failure(&mut self, error: &ScrapeError, catalog: &Catalog) {
        let recognised = self.engine.recognition().schema.as_ref().map(|schema| schema.server.as_str());
        let message = error.explain(catalog, self.engine.identity().server.as_deref().or(recognised));
        if self.failure.as_ref().is_none_or(|(reason, _)| *reason != error.reason()) {
            warn!("{} is down: {message}", self.label);
        }
        *self.errors.entry(error.reason()).or_default() += 1;
        (self.state, self.failure) = (TargetState::Down, Some((error.reason(), message)));
    }

    fn note_page(&mut self, scraped: Scraped, now: Nanos) {
        let (label, recognition) = (&self.label, self.engine.recognition());
        let stats_off =
            recognition.stats_off || recognition.switches.len() > recognition.possible_switches.len();
        let state = if stats_off { TargetState::StatsOff } else { TargetState::Up };
        let has_changed = std::mem::replace(&mut self.state, state) != state;
        self.failure = None;
        if has_changed {
            let stats = if stats_off { ", with its stats off" } else { "" };
            info!("{label} is up: {}{stats}", Printable(&server_and_version(recognition)));
        }
        if !has_changed && !scraped.reshaped {
            return;
        }
        for switch in &recognition.switches {
            if !self.told.switches.contains(switch) {
                if stats_off {
                    warn!("{label}: {}", Printable(switch));
                } else {
                    info!("{label}: {}", Printable(switch));
                }
                self.told.switches.push(switch.clone());
            }
        }
        let (unmapped, missing) = (&recognition.coverage.unmapped, &recognition.coverage.missing);
        let names = unmapped.iter().chain(missing);
        let coverage = names.fold(StableHash::of(""), |hash, name| hash.and(name)).finish();
        let (told, when) = self.told.coverage;
        if coverage == told || (!has_changed && now < when.saturating_add(DESCRIBE_AT_MOST_EVERY)) {
            return;
        }
        self.told.coverage = (coverage, if unmapped.is_empty() && missing.is_empty() { 0 } else { now });
        if !unmapped.is_empty() {
            info!("{label}: no schema maps these families: {}", list(unmapped));
        }
        if !missing.is_empty() && !stats_off {
            warn!("{label}: expected families are missing; see `infertap schema check`: {}", list(missing));
        }
    }
}

fn server_and_version(recognition: &Recognition) -> String {
    match (&recognition.schema, &recognition.version) {
        (Some(schema), Some(version)) => format!("{} {version}", schema.server),
        (Some(schema), None) => schema.server.clone(),
        (None, _) => "a server that no schema knows".into(),
    }
}

fn list(families: &[String]) -> String {
    let (listed, rest) = families.split_at(families.len().min(MAX_LISTED_FAMILIES));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("{}{more}", Printable(&listed.join(", ")))
}
