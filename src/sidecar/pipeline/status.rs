//! Reads the pipeline's state into a `Status`.

use std::hash::{Hash, Hasher};

use super::Pipeline;
use crate::model::Nanos;
use crate::model::drops::DropCounts;
use crate::scrape::Target;
use crate::sidecar::status::{Status, TargetStatus};
use crate::state::Writer;

const FORMAT: u32 = 1;
const MAX_LISTED_FAMILIES: usize = 100;

impl Pipeline {
    pub fn status(&self, now: Nanos) -> Status {
        let mut targets: Vec<_> = self.live_targets().collect();
        targets.sort_by_key(|target| target.order);
        Status {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            enabled: self.settings().enabled,
            settings_error: None,
            targets: targets.into_iter().map(target).collect(),
            discovery_errors: Vec::new(),
            exporters: self.exporters.status(now),
            state_dir_error: self.writer.as_ref().and_then(Writer::error),
            memory: self.memory_status(),
            dropped: self.all_dropped().by_name(),
        }
    }

    /// Hashes the parts of the status that stay the same while all is well.
    pub fn hash_condition(&self, hasher: &mut impl Hasher) {
        self.all_dropped().hash(hasher);
        for Target { label, state, errors, engine, .. } in self.live_targets() {
            (label, state, engine.recognition().coverage.counts().map(|(_, count)| count)).hash(hasher);
            (errors, engine.drops(), engine.repairs()).hash(hasher);
        }
    }

    /// What belongs to no one target.
    fn all_dropped(&self) -> DropCounts {
        let mut dropped = self.dropped.clone();
        dropped.add_all(self.exporters.dropped());
        if let Some(writer) = &self.writer {
            dropped.add_all(&writer.dropped());
        }
        dropped
    }
}

fn target(target: &Target) -> TargetStatus {
    let (recognition, placed) = (target.engine.recognition(), target.engine.placed());
    let coverage = &recognition.coverage;
    let first_few = |families: &[String]| families.iter().take(MAX_LISTED_FAMILIES).cloned().collect();
    let values = placed.exactly as f64 + placed.by_estimate as f64;
    TargetStatus {
        url: target.label.clone(),
        location: target.location.clone(),
        state: target.state,
        error: target.failure.as_ref().map(|failure| failure.message.clone()),
        server: recognition.server().map(str::to_owned),
        version: recognition.server_version().map(str::to_owned),
        switches: recognition.switches.clone(),
        coverage: coverage.counts().into(),
        unmapped: first_few(&coverage.unmapped),
        missing: first_few(&coverage.missing),
        series: target.engine.series_count(),
        scrapes: target.scrapes,
        scrape_errors: target.errors.clone(),
        scrape_seconds: target.took.as_secs_f64(),
        interval_seconds: target.period.as_secs_f64(),
        exact_ratio: (values > 0.0).then(|| placed.exactly as f64 / values),
        dropped: target.engine.drops().by_name(),
        repaired: target.engine.repairs().by_name(),
    }
}
