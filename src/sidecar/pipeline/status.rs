//! Reads the pipeline's state into a `Status`.

use super::{Pipeline, Watched};
use crate::export::Outbox;
use crate::model::Nanos;
use crate::model::drops::DropReason;
use crate::model::time::seconds;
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
        targets.sort_by_key(|watched| watched.order);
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

fn target(watched: &Watched) -> TargetStatus {
    let (recognition, placed) = (watched.engine.recognition(), watched.engine.placed());
    let coverage = &recognition.coverage;
    let first_few = |families: &[String]| families.iter().take(MAX_LISTED_FAMILIES).cloned().collect();
    let values = placed.exactly as f64 + placed.by_estimate as f64;
    TargetStatus {
        url: watched.label.clone(),
        place: watched.place.clone(),
        state: watched.state,
        error: watched.failure.as_ref().map(|(_, message)| message.clone()),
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
        series: watched.engine.series_count(),
        scrapes: watched.scrapes,
        scrape_errors: watched.errors.clone(),
        scrape_seconds: watched.took.as_secs_f64(),
        interval_seconds: watched.period.as_secs_f64(),
        exact_ratio: (values > 0.0).then(|| placed.exactly as f64 / values),
        dropped: watched.engine.drops().by_name(),
        repaired: watched.engine.repairs().by_name(),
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
