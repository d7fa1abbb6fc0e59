//! Counts the series and points, and finds the setting that would cut each metric.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::read::ReadPage;
use crate::config::{Layout, Metrics, Profile};
use crate::engine::Engine;
use crate::engine::setup::Setup;
use crate::model::translation::Naming;
use crate::model::{Point, Value, names};
use crate::sidecar::own_series;

const FORMAT: u32 = 1;
const ESSENTIAL: &str = "metrics.profile: essential";
/// The attributes that the dashboard and the rules group by. Dropping one is never advised.
const NEEDED_ATTRIBUTES: [&str; 8] = [
    names::MODEL,
    names::PROVIDER,
    names::ROLE,
    names::TOKEN_TYPE,
    names::ERROR_TYPE,
    names::SLO_NAME,
    names::SLO_CRITERION,
    names::QUANTILE,
];

#[derive(Serialize)]
pub struct Estimate {
    format: u32,
    pub targets: usize,
    /// Targets and sources of targets that could not be read.
    pub not_counted: usize,
    pub interval_seconds: f64,
    pub direct: Direct,
    /// One for each exporter, or else one for each format of `/metrics`.
    pub outputs: Vec<Output>,
    /// The sidecar's own metrics, which each output carries besides.
    pub own_series: usize,
}

/// Scraping the pages themselves, as often as infertap exports.
#[derive(Serialize)]
pub struct Direct {
    pub series: usize,
    pub samples_per_minute: f64,
}

#[derive(Serialize)]
pub struct Output {
    pub name: String,
    pub histograms: Layout,
    /// As Prometheus stores them.
    pub series: usize,
    pub samples_per_minute: f64,
    /// In OTLP, a histogram is one point.
    pub points_per_minute: f64,
    /// VictoriaMetrics stores each occupied bucket of an exponential histogram as a series.
    pub victoriametrics_series: usize,
    /// The largest first.
    pub metrics: Vec<MetricCost>,
}

#[derive(Serialize)]
pub struct MetricCost {
    pub name: String,
    pub series: usize,
    /// The setting that would cut it. `None` if every one would cost the dashboard something.
    pub setting: Option<String>,
}

impl Estimate {
    pub fn of(pages: Vec<ReadPage>, not_counted: usize, setup: &Setup) -> Self {
        let settings = &setup.settings;
        let interval_seconds = settings.export.interval.as_secs_f64();
        let engines: Vec<&Engine> = pages.iter().map(|page| &page.target.engine).collect();
        let output = |name, layout, naming| {
            Output::of(name, layout, naming, &engines, &settings.metrics, interval_seconds)
        };
        let exporters = settings.exporters.iter().enumerate();
        let mut outputs: Vec<_> = exporters
            .map(|(index, exporter)| {
                output(format!("exporters.{index}"), exporter.histograms, exporter.naming())
            })
            .collect();
        if outputs.is_empty() {
            outputs.push(output("/metrics".to_owned(), settings.text_layout(), Naming::Prometheus));
            outputs.push(output("/metrics as protobuf".to_owned(), Layout::Exponential, Naming::Prometheus));
        }
        let series = pages.iter().map(|page| page.series).sum();
        Self {
            format: FORMAT,
            targets: pages.len(),
            not_counted,
            interval_seconds,
            direct: Direct { series, samples_per_minute: per_minute(series, interval_seconds) },
            outputs,
            own_series: own_series(setup.clone(), pages.into_iter().map(|page| page.target)),
        }
    }
}

fn per_minute(count: usize, interval_seconds: f64) -> f64 {
    count as f64 * 60.0 / interval_seconds
}

impl Output {
    fn of(
        name: String,
        layout: Layout,
        naming: Naming,
        engines: &[&Engine],
        settings: &Metrics,
        interval_seconds: f64,
    ) -> Self {
        let mut tallies: BTreeMap<String, Tally> = BTreeMap::new();
        for engine in engines {
            let exponential = engine.snapshot(Layout::Exponential, 0);
            let mut snapshot = engine.snapshot(layout, 0);
            engine.drop_namesakes(&mut snapshot, naming);
            for points in snapshot.metrics() {
                let Some(name) = points.first().map(|point| &point.metric.name) else { continue };
                let tally = tallies.entry(name.clone()).or_default();
                tally.add(points);
                tally.is_refined |=
                    exponential.named(name).any(|it| matches!(it.value, Value::Exponential(_)));
            }
        }
        let total = |count: fn(&Tally) -> usize| tallies.values().map(count).sum();
        let cost = |(name, tally): (&String, &Tally)| MetricCost {
            name: name.clone(),
            series: tally.series,
            setting: tally.setting(name, layout, settings),
        };
        let mut metrics: Vec<_> = tallies.iter().map(cost).collect();
        metrics.sort_by_key(|metric| Reverse(metric.series));
        let series = total(|tally| tally.series);
        Self {
            name,
            histograms: layout,
            series,
            samples_per_minute: per_minute(series, interval_seconds),
            points_per_minute: per_minute(total(|tally| tally.points), interval_seconds),
            victoriametrics_series: total(|tally| tally.victoriametrics_series),
            metrics,
        }
    }
}

/// One metric, over all targets.
#[derive(Default)]
struct Tally {
    points: usize,
    series: usize,
    victoriametrics_series: usize,
    is_refined: bool,
    /// The most points that dropping one attribute would save on one page, and that attribute.
    best_drop: Option<(usize, String)>,
}

impl Tally {
    /// Takes the metric's points of one target.
    fn add(&mut self, points: &[Point]) {
        let mut keys = BTreeSet::new();
        for Point { value, attributes, .. } in points {
            self.points += 1;
            self.series += value.prometheus_series();
            self.victoriametrics_series += match value {
                // With its count and sum.
                Value::Exponential(histogram) => histogram.buckets().count() + 2,
                _ => value.prometheus_series(),
            };
            keys.extend(attributes.iter().map(|(key, _)| key).filter(|key| !NEEDED_ATTRIBUTES.contains(key)));
        }
        let savings = keys.into_iter().map(|key| (saved_by_dropping(key, points), key.to_owned()));
        self.best_drop = savings.filter(|(saved, _)| *saved > 0).chain(self.best_drop.take()).max();
    }

    fn setting(&self, name: &str, layout: Layout, settings: &Metrics) -> Option<String> {
        if name == names::TARGET_INFO {
            return None;
        }
        if !names::ESSENTIAL.contains(&name) {
            let is_whole_set = settings.profile == Profile::Full && settings.include.is_empty();
            return Some(if is_whole_set {
                ESSENTIAL.to_owned()
            } else {
                format!("metrics.exclude: [{name}]")
            });
        }
        match layout {
            Layout::Explicit if self.is_refined => Some("histograms: exponential, or compact".to_owned()),
            Layout::Compact | Layout::Server if self.is_refined => Some("histograms: exponential".to_owned()),
            Layout::Explicit | Layout::Compact | Layout::Exponential
                if name == names::QUEUE_TIME && settings.profile == Profile::Full =>
            {
                Some(ESSENTIAL.to_owned())
            }
            _ => self.best_drop.as_ref().map(|(_, key)| format!("metrics.drop_attributes: [{key}]")),
        }
    }
}

/// How many points would merge into others. None do if the other attributes already tell them all apart.
fn saved_by_dropping(dropped: &str, points: &[Point]) -> usize {
    let merged: BTreeSet<Vec<_>> = points
        .iter()
        .map(|point| point.attributes.iter().filter(|(key, _)| *key != dropped).collect())
        .collect();
    points.len() - merged.len()
}
