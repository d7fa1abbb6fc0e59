//! The sidecar's own metrics. `docs/health.md` lists them for users.

use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;

use crate::model::Kind;
use crate::sidecar::status::{ByReason, ExporterStatus, Status, TargetState, TargetStatus};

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
        observe: |status, out| targets(status, out, |it| Some(f64::from(it.state != TargetState::Down))),
    },
    Instrument {
        name: "infertap.target.stats_enabled",
        kind: Kind::Gauge,
        unit: "",
        description: "0 if the server answers with its statistics switched off, else 1.",
        observe: |status, out| {
            targets(status, out, |it| is_up(it).then_some(f64::from(it.state == TargetState::Up)));
        },
    },
    Instrument {
        name: "infertap.target.series",
        kind: Kind::Gauge,
        unit: "{series}",
        description: "Series of the target that are remembered.",
        observe: |status, out| targets(status, out, |it| Some(it.series as f64)),
    },
    Instrument {
        name: "infertap.scrapes",
        kind: Kind::Counter,
        unit: "{scrape}",
        description: "Scrapes, failed ones included.",
        observe: |status, out| targets(status, out, |it| Some(it.scrapes as f64)),
    },
    Instrument {
        name: "infertap.scrape.errors",
        kind: Kind::Counter,
        unit: "{scrape}",
        description: "Failed scrapes, by reason.",
        observe: |status, out| targets_by_reason(status, out, |it| &it.scrape_errors),
    },
    Instrument {
        name: "infertap.scrape.duration",
        kind: Kind::Gauge,
        unit: "s",
        description: "How long the latest scrape took.",
        observe: |status, out| targets(status, out, |it| Some(it.scrape_seconds)),
    },
    Instrument {
        name: "infertap.scrape.interval",
        kind: Kind::Gauge,
        unit: "s",
        description: "The present time between scrapes.",
        observe: |status, out| targets(status, out, |it| Some(it.interval_seconds)),
    },
    Instrument {
        name: "infertap.schema.families",
        kind: Kind::Gauge,
        unit: "{family}",
        description: "The server's metric families, by what the schema makes of them.",
        observe: |status, out| {
            for target in status.targets.iter().filter(|it| is_up(it)) {
                for (state, count) in &target.coverage {
                    out.observe(*count as f64, &place_and(target, "state", state));
                }
            }
        },
    },
    Instrument {
        name: "infertap.latency.exact_ratio",
        kind: Kind::Gauge,
        unit: "1",
        description: "The share of latency values that spans placed exactly.",
        observe: |status, out| targets(status, out, |it| it.exact_ratio),
    },
    Instrument {
        name: "infertap.dropped",
        kind: Kind::Counter,
        unit: "{item}",
        description: "Lines, series, spans, points and records that were left out, by reason.",
        observe: |status, out| {
            targets_by_reason(status, out, |it| &it.dropped);
            for (reason, count) in &status.dropped {
                out.observe(*count as f64, &[KeyValue::new("reason", *reason)]);
            }
        },
    },
    Instrument {
        name: "infertap.repaired",
        kind: Kind::Counter,
        unit: "{item}",
        description: "Resets and faults in a server's figures that were allowed for, by reason.",
        observe: |status, out| targets_by_reason(status, out, |it| &it.repaired),
    },
    Instrument {
        name: "infertap.export.requests",
        kind: Kind::Counter,
        unit: "{request}",
        description: "Attempts to push, by outcome.",
        observe: |status, out| {
            for (place, exporter) in status.exporters.iter().enumerate() {
                for (outcome, count) in &exporter.requests {
                    out.observe(*count as f64, &[exporter_at(place), KeyValue::new("outcome", *outcome)]);
                }
            }
        },
    },
    Instrument {
        name: "infertap.export.queue.size",
        kind: Kind::Gauge,
        unit: "By",
        description: "Undelivered data.",
        observe: |status, out| exporters(status, out, |it| it.queued_bytes as f64),
    },
    Instrument {
        name: "infertap.export.queue.age",
        kind: Kind::Gauge,
        unit: "s",
        description: "How long the oldest undelivered request has waited.",
        observe: |status, out| exporters(status, out, |it| it.queue_age_seconds),
    },
    Instrument {
        name: "infertap.config.valid",
        kind: Kind::Gauge,
        unit: "",
        description: "0 while the latest settings are refused, else 1.",
        observe: |status, out| out.observe(f64::from(status.settings_error.is_none()), &[]),
    },
];

fn is_up(target: &TargetStatus) -> bool {
    matches!(target.state, TargetState::Up | TargetState::StatsOff)
}

fn place(target: &TargetStatus) -> [KeyValue; 3] {
    [
        KeyValue::new("server.address", target.place.address.clone()),
        KeyValue::new("server.port", i64::from(target.place.port)),
        KeyValue::new("url.path", target.place.path.clone()),
    ]
}

fn place_and(target: &TargetStatus, key: &'static str, value: &'static str) -> [KeyValue; 4] {
    let [address, port, path] = place(target);
    [address, port, KeyValue::new(key, value), path]
}

/// Nothing is known of a target until its first scrape ends.
fn targets(status: &Status, out: Observer, read: impl Fn(&TargetStatus) -> Option<f64>) {
    for target in status.targets.iter().filter(|it| it.state != TargetState::Starting) {
        read(target).inspect(|value| out.observe(*value, &place(target)));
    }
}

fn targets_by_reason(status: &Status, out: Observer, read: impl Fn(&TargetStatus) -> &ByReason) {
    for target in &status.targets {
        for (reason, count) in read(target) {
            out.observe(*count as f64, &place_and(target, "reason", reason));
        }
    }
}

fn exporter_at(place: usize) -> KeyValue {
    KeyValue::new("exporter", place.to_string())
}

fn exporters(status: &Status, out: Observer, read: impl Fn(&ExporterStatus) -> f64) {
    for (place, exporter) in status.exporters.iter().enumerate() {
        out.observe(read(exporter), &[exporter_at(place)]);
    }
}
