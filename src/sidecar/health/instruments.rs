//! The sidecar's own metrics. `docs/health.md` lists them for users.

use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;

use crate::model::Kind;
use crate::scrape::TargetState;
use crate::sidecar::status::{ByReason, ExporterStatus, Status, TargetStatus};

type Observer<'a> = &'a dyn AsyncInstrument<f64>;

pub struct Instrument {
    pub name: &'static str,
    pub kind: Kind,
    pub unit: &'static str,
    pub description: &'static str,
    pub observe: fn(&Status, Observer),
}

pub const INSTRUMENTS: &[Instrument] = &[
    Instrument {
        name: "infertap.target.up",
        kind: Kind::Gauge,
        unit: "",
        description: "1 if the latest scrape brought a page of metrics, else 0.",
        observe: |status, observer| {
            observe_targets(status, observer, |target| Some(f64::from(target.state != TargetState::Down)))
        },
    },
    Instrument {
        name: "infertap.target.stats_enabled",
        kind: Kind::Gauge,
        unit: "",
        description: "0 if the server answers with its statistics switched off, else 1.",
        observe: |status, observer| {
            observe_targets(status, observer, |target| match target.state {
                TargetState::Up => Some(1.0),
                TargetState::StatsOff => Some(0.0),
                TargetState::Starting | TargetState::Down => None,
            });
        },
    },
    Instrument {
        name: "infertap.target.series",
        kind: Kind::Gauge,
        unit: "{series}",
        description: "Series of the target that are remembered.",
        observe: |status, observer| observe_targets(status, observer, |target| Some(target.series as f64)),
    },
    Instrument {
        name: "infertap.scrapes",
        kind: Kind::Counter,
        unit: "{scrape}",
        description: "Scrapes, failed ones included.",
        observe: |status, observer| observe_targets(status, observer, |target| Some(target.scrapes as f64)),
    },
    Instrument {
        name: "infertap.scrape.errors",
        kind: Kind::Counter,
        unit: "{scrape}",
        description: "Failed scrapes, by reason.",
        observe: |status, observer| {
            observe_targets_by_reason(status, observer, |target| &target.scrape_errors)
        },
    },
    Instrument {
        name: "infertap.scrape.duration",
        kind: Kind::Gauge,
        unit: "s",
        description: "How long the latest scrape took.",
        observe: |status, observer| observe_targets(status, observer, |target| Some(target.scrape_seconds)),
    },
    Instrument {
        name: "infertap.scrape.interval",
        kind: Kind::Gauge,
        unit: "s",
        description: "The present time between scrapes.",
        observe: |status, observer| observe_targets(status, observer, |target| Some(target.interval_seconds)),
    },
    Instrument {
        name: "infertap.schema.families",
        kind: Kind::Gauge,
        unit: "{family}",
        description: "The server's metric families, by what the schema makes of them.",
        observe: |status, observer| {
            for target in status.targets.iter().filter(|target| is_up(target)) {
                for (state, count) in &target.coverage {
                    observer.observe(*count as f64, &target_attributes_with(target, "state", state));
                }
            }
        },
    },
    Instrument {
        name: "infertap.latency.exact_ratio",
        kind: Kind::Gauge,
        unit: "1",
        description: "The share of latency values that spans placed exactly.",
        observe: |status, observer| observe_targets(status, observer, |target| target.exact_ratio),
    },
    Instrument {
        name: "infertap.dropped",
        kind: Kind::Counter,
        unit: "{item}",
        description: "Lines, series, spans, points and records that were left out, by reason.",
        observe: |status, observer| {
            observe_targets_by_reason(status, observer, |target| &target.dropped);
            for (reason, count) in &status.dropped {
                observer.observe(*count as f64, &[KeyValue::new("reason", *reason)]);
            }
        },
    },
    Instrument {
        name: "infertap.repaired",
        kind: Kind::Counter,
        unit: "{item}",
        description: "Resets and faults in a server's figures that were allowed for, by reason.",
        observe: |status, observer| observe_targets_by_reason(status, observer, |target| &target.repaired),
    },
    Instrument {
        name: "infertap.export.requests",
        kind: Kind::Counter,
        unit: "{request}",
        description: "Attempts to push, by outcome.",
        observe: |status, observer| {
            for (index, exporter) in status.exporters.iter().enumerate() {
                for (outcome, count) in &exporter.requests {
                    observer.observe(
                        *count as f64,
                        &[exporter_attribute(index), KeyValue::new("outcome", *outcome)],
                    );
                }
            }
        },
    },
    Instrument {
        name: "infertap.export.queue.size",
        kind: Kind::Gauge,
        unit: "By",
        description: "Undelivered data.",
        observe: |status, observer| {
            observe_exporters(status, observer, |exporter| exporter.queued_bytes as f64)
        },
    },
    Instrument {
        name: "infertap.export.queue.age",
        kind: Kind::Gauge,
        unit: "s",
        description: "How long the oldest undelivered request has waited.",
        observe: |status, observer| {
            observe_exporters(status, observer, |exporter| exporter.queue_age_seconds)
        },
    },
    Instrument {
        name: "infertap.export.backlog.duration",
        kind: Kind::Gauge,
        unit: "s",
        description: "How long ago the queue was last empty.",
        observe: |status, observer| observe_exporters(status, observer, |exporter| exporter.backlog_seconds),
    },
    Instrument {
        name: "infertap.config.valid",
        kind: Kind::Gauge,
        unit: "",
        description: "0 while the latest settings are refused, else 1.",
        observe: |status, observer| observer.observe(f64::from(status.settings_error.is_none()), &[]),
    },
];

fn is_up(target: &TargetStatus) -> bool {
    matches!(target.state, TargetState::Up | TargetState::StatsOff)
}

fn target_attributes(target: &TargetStatus) -> [KeyValue; 3] {
    [
        KeyValue::new("server.address", target.location.address.clone()),
        KeyValue::new("server.port", i64::from(target.location.port)),
        KeyValue::new("url.path", target.location.path.clone()),
    ]
}

fn target_attributes_with(target: &TargetStatus, key: &'static str, value: &'static str) -> [KeyValue; 4] {
    let [address, port, path] = target_attributes(target);
    [address, port, KeyValue::new(key, value), path]
}

/// Nothing is known of a target until its first scrape ends.
fn observe_targets(status: &Status, observer: Observer, read: impl Fn(&TargetStatus) -> Option<f64>) {
    for target in status.targets.iter().filter(|target| target.state != TargetState::Starting) {
        if let Some(value) = read(target) {
            observer.observe(value, &target_attributes(target));
        }
    }
}

fn observe_targets_by_reason(status: &Status, observer: Observer, read: impl Fn(&TargetStatus) -> &ByReason) {
    for target in &status.targets {
        for (reason, count) in read(target) {
            observer.observe(*count as f64, &target_attributes_with(target, "reason", reason));
        }
    }
}

fn exporter_attribute(index: usize) -> KeyValue {
    KeyValue::new("exporter", index.to_string())
}

fn observe_exporters(status: &Status, observer: Observer, read: impl Fn(&ExporterStatus) -> f64) {
    for (index, exporter) in status.exporters.iter().enumerate() {
        observer.observe(read(exporter), &[exporter_attribute(index)]);
    }
}
