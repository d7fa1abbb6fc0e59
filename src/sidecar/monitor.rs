//! The sidecar's account of itself: `/status`, and the `infertap.*` metrics that are read from it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};

use super::health::{self, Schedule, Telemetry, Vitals};
use super::logging;
use super::pipeline::Pipeline;
use super::status::Status;
use crate::engine::setup::{Setup, host_name};
use crate::model::drops::DropReason;
use crate::model::{Nanos, Point, Snapshot};
use crate::scrape::Target;

pub struct Monitor {
    /// Why the latest settings are not in force.
    pub settings_error: Option<String>,
    /// Why the state folder could not be opened at all.
    pub state_dir_error: Option<String>,
    /// Why discovered targets may be missing or out of date.
    pub discovery_errors: BTreeSet<String>,
    telemetry: Telemetry,
    schedule: Schedule,
}

impl Monitor {
    pub fn new(now: Nanos) -> Self {
        Self {
            settings_error: None,
            state_dir_error: None,
            discovery_errors: BTreeSet::new(),
            telemetry: Telemetry::new(now),
            schedule: Schedule::default(),
        }
    }

    pub fn status(&self, pipeline: &Pipeline, now: Nanos) -> Status {
        let mut status = pipeline.status(now);
        let dropped_lines = logging::dropped_lines();
        if dropped_lines > 0 {
            status.dropped.insert(DropReason::LogWriteFailed.into(), dropped_lines);
        }
        Status {
            settings_error: self.settings_error.clone(),
            state_dir_error: self.state_dir_error.clone().or(status.state_dir_error),
            discovery_errors: self.discovery_errors.iter().cloned().collect(),
            ..status
        }
    }

    /// Begins the sidecar's own streams anew, at a time before their last points.
    pub fn step_back(&mut self, pipeline: &Pipeline, now: Nanos) {
        self.telemetry.begin_anew(self.status(pipeline, now), now);
        self.make_due();
    }

    /// Puts the sidecar's own metrics in the next export, whether or not they are due.
    pub fn make_due(&mut self) {
        self.schedule = Schedule::default();
    }

    /// The status, if the sidecar's own metrics belong in the export that is about to be made.
    pub fn status_if_due(&mut self, pipeline: &Pipeline, now: Nanos) -> Option<Status> {
        let settings = pipeline.settings();
        if settings.exporters.is_empty() {
            return None;
        }
        let is_due = self.schedule.is_due(self.vitals(pipeline), settings.export.interval);
        is_due.then(|| self.status(pipeline, now))
    }

    fn vitals(&self, pipeline: &Pipeline) -> Vitals {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        (&self.settings_error, logging::dropped_lines()).hash(&mut hasher);
        pipeline.hash_condition(&mut hasher);
        Vitals {
            fingerprint: hasher.finish(),
            has_backlog_or_error: pipeline.exporters.has_backlog_or_error(),
        }
    }

    /// See [`Telemetry::collect_group`].
    pub fn metrics_of_group(&mut self, status: &mut Status) -> Option<Vec<Point>> {
        self.telemetry.collect_group(status)
    }

    /// `points` are those of the groups that have been taken out of `status`.
    pub fn metrics(
        &mut self,
        pipeline: &Pipeline,
        status: Status,
        points: Vec<Point>,
        time: Nanos,
    ) -> Snapshot {
        self.telemetry.collect_rest(status, points, health::resource(pipeline.settings(), &host_name()), time)
    }
}

/// How many series of its own a sidecar with these targets has, while every push succeeds.
pub fn own_series(setup: Setup, targets: impl Iterator<Item = Target>) -> usize {
    let mut pipeline = Pipeline::new(setup.clone());
    pipeline.reload(setup, 0);
    pipeline.targets = (0..).zip(targets).collect();
    let mut monitor = Monitor::new(0);
    let mut status = monitor.status(&pipeline, 0);
    for exporter in &mut status.exporters {
        exporter.requests.entry("accepted").or_insert(1);
    }
    monitor.metrics(&pipeline, status, Vec::new(), 0).points.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::setup;

    #[test]
    fn a_drop_or_refused_settings_put_the_own_metrics_in_the_next_export() {
        let setup = setup("export: {interval: 1s}");
        let mut pipeline = Pipeline::new(setup.clone());
        pipeline.reload(setup, 0);
        let mut monitor = Monitor::new(0);
        let is_due = |nth: &u64| {
            pipeline.count_drop(DropReason::Rejected, u64::from(*nth == 4));
            monitor.settings_error = (*nth >= 7).then(|| "refused".to_owned());
            monitor.status_if_due(&pipeline, 0).is_some()
        };
        assert_eq!((0..12).filter(is_due).collect::<Vec<_>>(), [0, 4, 7]);
    }
}
