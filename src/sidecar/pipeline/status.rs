//! Reads the pipeline's state into a `Status`.

use super::Pipeline;
use crate::export::Outbox;
use crate::model::Nanos;
use crate::model::drops::DropReason;
use crate::model::time::seconds;
use crate::scrape::Target;
use crate::sidecar::status::{ExporterStatus, Status, TargetStatus};

const FORMAT: u32 = 1;
const MAX_LISTED_FAMILIES: usize = 100;

impl Pipeline {
    pub fn status(&self, now: Nanos) -> Status {
        let mut dropped = self.dropped.clone();
        if let Some(store) = &self.store {
            dropped.add(DropReason::StateWriteFailed, store.failed_writes);
            dropped.add(DropReason::StateRecordDamaged, store.damaged_records);
        }
        let mut targets: Vec<_> = self.live_targets().collect();
        targets.sort_by_key(|target| target.order);
        Status {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            enabled: self.settings().enabled,
            settings_error: None,
            targets: targets.into_iter().map(target).collect(),
            exporters: self.outboxes.iter().map(|outbox| exporter(outbox, now)).collect(),
            state_dir_error: self.store.as_ref().and_then(|store| store.error()).map(str::to_owned),
            dropped: dropped.by_name(),
        }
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
        server: recognition.schema.as_ref().map(|schema| schema.server.clone()),
        version: recognition.version.clone(),
        switches: recognition.switches.clone(),
        coverage: [
            ("mapped", coverage.mapped.len()),
            ("unmapped", coverage.unmapped.len()),
            ("deprecated", coverage.deprecated.len()),
            ("behind_flag", coverage.behind_flag.len()),
            ("missing", coverage.missing.len()),
        ]
        .into(),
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

fn exporter(outbox: &Outbox, now: Nanos) -> ExporterStatus {
    ExporterStatus {
        endpoint: outbox.settings.destination.shown(),
        error: outbox.trouble().map(str::to_owned),
        requests: outbox.outcomes.clone(),
        queued_requests: outbox.queue.iter().len(),
        queued_bytes: outbox.queue.bytes(),
        queue_age_seconds: outbox
            .queue
            .front()
            .map_or(0.0, |oldest| seconds(now.saturating_sub(oldest.time))),
    }
}
