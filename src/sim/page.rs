//! Writes text 0.0.4 the way Python's `prometheus_client` does.

use std::fmt::{self, Display, Write};

use super::stats::Observed;
use crate::model::Nanos;
use crate::model::time::seconds;

/// A number as the Python client prints it: `3.0`, `1e-05`, `1.79e+09`.
struct Python(f64);

impl Display for Python {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0 == 0.0 || (1e-4..1e6).contains(&self.0) {
            return write!(out, "{:?}", self.0);
        }
        let text = format!("{:e}", self.0);
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        write!(out, "{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
    }
}

#[derive(Default)]
pub struct Page(pub String);

impl Page {
    pub fn line(&mut self, text: fmt::Arguments) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{text}");
    }

    pub fn family(&mut self, name: impl Display, kind: &str) {
        self.line(format_args!("# TYPE {name} {kind}"));
    }

    fn sample(&mut self, name: &str, suffix: &str, labels: &str, value: f64) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        self.line(format_args!("{name}{suffix}{open}{labels}{close} {}", Python(value)));
    }

    fn samples(&mut self, name: &str, suffix: &str, kind: &str, series: &[(&str, f64)]) {
        self.family(format_args!("{name}{suffix}"), kind);
        for (labels, value) in series {
            self.sample(name, suffix, labels, *value);
        }
    }

    pub fn gauge(&mut self, name: &str, series: &[(&str, f64)]) {
        self.samples(name, "", "gauge", series);
    }

    /// A counter without `created` has no samples yet.
    pub fn counter(&mut self, name: &str, series: &[(&str, u64)], created: Option<Nanos>) {
        let series: Vec<_> = series.iter().map(|(labels, value)| (*labels, *value, created)).collect();
        self.lazy_counter(name, &series);
    }

    /// A counter whose series are each created at their own time, and absent until then.
    pub fn lazy_counter(&mut self, name: &str, series: &[(&str, u64, Option<Nanos>)]) {
        self.family(format_args!("{name}_total"), "counter");
        let mut times = Vec::new();
        for &(labels, value, created) in series {
            if let Some(created) = created {
                self.sample(name, "_total", labels, value as f64);
                times.push((labels, seconds(created)));
            }
        }
        if !times.is_empty() {
            self.samples(name, "_created", "gauge", &times);
        }
    }

    /// A histogram without `created` has no samples yet. `labels` are sorted, and `le` is inserted in order.
    pub fn histogram(&mut self, name: &str, labels: &str, observed: &Observed, created: Option<Nanos>) {
        self.family(name, "histogram");
        let Some(created) = created else { return };
        let mut before = String::new();
        let mut after = String::new();
        for label in labels.split_terminator(',') {
            if label < "le" { before.extend([label, ","]) } else { after.extend([",", label]) }
        }
        let mut below = 0;
        let mut bucket = |bound: &dyn Display, count: u64| {
            self.line(format_args!(
                "{name}_bucket{{{before}le=\"{bound}\"{after}}} {}",
                Python(count as f64)
            ));
        };
        for (bound, count) in observed.bounds.iter().zip(&observed.counts) {
            below += count;
            bucket(&Python(*bound), below);
        }
        bucket(&"+Inf", observed.count);
        self.totals(name, labels, observed.count, observed.sum, created);
    }

    /// A summary without quantiles; without `created` it has no samples yet.
    pub fn summary(&mut self, name: &str, labels: &str, count: u64, sum: f64, created: Option<Nanos>) {
        self.family(name, "summary");
        if let Some(created) = created {
            self.totals(name, labels, count, sum, created);
        }
    }

    fn totals(&mut self, name: &str, labels: &str, count: u64, sum: f64, created: Nanos) {
        self.sample(name, "_count", labels, count as f64);
        self.sample(name, "_sum", labels, sum);
        self.samples(name, "_created", "gauge", &[(labels, seconds(created))]);
    }

    /// The families that the client library adds by itself.
    pub fn python_process(&mut self, started: Nanos, now: Nanos) {
        let uptime = seconds(now - started);
        let generations = [r#"generation="0""#, r#"generation="1""#, r#"generation="2""#];
        for (name, value) in
            [("objects_collected", 400.0), ("objects_uncollectable", 0.0), ("collections", 40.0)]
        {
            let series = generations.map(|labels| (labels, value));
            self.samples(&format!("python_gc_{name}"), "_total", "counter", &series);
        }
        let python = r#"implementation="CPython",major="3",minor="11",patchlevel="7",version="3.11.7""#;
        self.gauge("python_info", &[(python, 1.0)]);
        self.gauge("process_virtual_memory_bytes", &[("", 4.5e9)]);
        self.gauge("process_resident_memory_bytes", &[("", 1e9)]);
        self.gauge("process_start_time_seconds", &[("", (seconds(started) * 100.0).floor() / 100.0)]);
        self.samples("process_cpu_seconds", "_total", "counter", &[("", (uptime * 20.0).floor() / 100.0)]);
        self.gauge("process_open_fds", &[("", 35.0)]);
        self.gauge("process_max_fds", &[("", 20000.0)]);
    }
}
