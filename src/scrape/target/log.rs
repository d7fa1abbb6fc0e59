//! What the log has said about a target, so that it says each thing once.

use std::collections::BTreeSet;

use tracing::{info, warn};

use crate::engine::Engine;
use crate::model::text::Printable;
use crate::model::time::SECOND;
use crate::model::{Nanos, StableHash};
use crate::schema::{Recognition, StatsState};

const MAX_LISTED_FAMILIES: usize = 30;
/// A page whose families keep changing must not flood the log.
const MIN_COVERAGE_INTERVAL: Nanos = 60 * SECOND;

#[derive(Default)]
pub struct TargetLog {
    switches: Vec<String>,
    /// A hash of the unmapped and missing families that were last listed.
    coverage_hash: u64,
    /// Before this time, a change of shape alone does not list them again.
    next_coverage: Nanos,
    unused_settings: Vec<String>,
    /// By reason.
    warnings: BTreeSet<&'static str>,
}

impl TargetLog {
    pub fn came_up(&mut self, label: &str, recognition: &Recognition, now: Nanos) {
        let stats = if recognition.stats() == StatsState::On { "" } else { ", with its stats off" };
        info!("{label} is up: {}{stats}", Printable(&server_and_version(recognition)));
        self.switches(label, recognition);
        self.coverage(label, recognition, now);
    }

    pub fn reshaped(&mut self, label: &str, recognition: &Recognition, now: Nanos) {
        self.switches(label, recognition);
        if now >= self.next_coverage {
            self.coverage(label, recognition, now);
        }
    }

    pub fn warnings(&mut self, label: &str, engine: &Engine) {
        for warning in engine.unused_settings() {
            if !self.unused_settings.contains(warning) {
                warn!("{label}: {warning}");
            }
        }
        if self.unused_settings != engine.unused_settings() {
            self.unused_settings = engine.unused_settings().to_vec();
        }
        for warning in engine.warnings() {
            if self.warnings.insert(warning.reason) {
                warn!("{label}: {}", warning.advice);
            }
        }
    }

    fn switches(&mut self, label: &str, recognition: &Recognition) {
        for switch in recognition.switches.iter().chain(&recognition.notices) {
            if self.switches.contains(switch) {
                continue;
            }
            if recognition.stats() == StatsState::On {
                info!("{label}: {}", Printable(switch));
            } else {
                warn!("{label}: {}", Printable(switch));
            }
            self.switches.push(switch.clone());
        }
    }

    fn coverage(&mut self, label: &str, recognition: &Recognition, now: Nanos) {
        let (unmapped, missing) = (&recognition.coverage.unmapped, &recognition.coverage.missing);
        let hash =
            unmapped.iter().chain(missing).fold(StableHash::of(""), |hash, name| hash.and(name)).finish();
        if hash == self.coverage_hash {
            return;
        }
        self.coverage_hash = hash;
        let has_nothing_to_list = unmapped.is_empty() && missing.is_empty();
        self.next_coverage = if has_nothing_to_list { 0 } else { now.saturating_add(MIN_COVERAGE_INTERVAL) };
        if !unmapped.is_empty() {
            info!("{label}: no schema maps these families: {}", list(unmapped));
        }
        if !missing.is_empty() && recognition.stats() == StatsState::On {
            warn!("{label}: expected families are missing; see `infertap schema check`: {}", list(missing));
        }
    }
}

fn server_and_version(recognition: &Recognition) -> String {
    match (recognition.server(), recognition.server_version()) {
        (Some(server), Some(version)) => format!("{server} {version}"),
        (Some(server), None) => server.to_owned(),
        (None, _) => "a server that no schema knows".into(),
    }
}

fn list(families: &[String]) -> String {
    let (listed, rest) = families.split_at(families.len().min(MAX_LISTED_FAMILIES));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("{}{more}", Printable(&listed.join(", ")))
}
