//! Two runs side by side. [`Comparison`] serialises as the `json` format, so its field names must not change.

use serde::Serialize;

use super::figures::{self, Figure, Run, Verdict};
use crate::cli::report::document::{MetricStats, Model, PARTLY_ACTIVE, Report, Window};
use crate::cli::sheet::{number, percent};
use crate::model::names;

const FORMAT_VERSION: u32 = 1;
/// One run must have this many times the other's requests for that to be named.
const NAMED_SIZE_RATIO: f64 = 1.5;
/// The prefix cache's hit shares must lie this far apart for that to be named.
const NAMED_HIT_SHARE_GAP: f64 = 0.2;
pub const LABELS: [&str; 2] = ["A", "B"];

#[derive(Serialize)]
pub struct Comparison<'a> {
    format_version: u32,
    infertap_version: &'static str,
    pub a: Source<'a>,
    pub b: Source<'a>,
    /// Sentences on what else differs: the server, its version, the models, the load and the prefix cache.
    pub differences: Vec<String>,
    pub models: Vec<Pair<'a>>,
    /// The value of `--fail-on-regression`.
    pub tolerance: Option<f64>,
    /// Why the exit code is 1.
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Source<'a> {
    pub path: String,
    server: &'a Option<String>,
    server_version: &'a Option<String>,
    window: &'a Window,
    #[serde(skip)]
    pub report: &'a Report,
}

#[derive(Serialize)]
pub struct Pair<'a> {
    /// The model's name in each run.
    a: &'a Option<String>,
    b: &'a Option<String>,
    pub figures: Vec<Figure>,
    #[serde(skip)]
    pub runs: [Run<'a>; 2],
}

impl<'a> Comparison<'a> {
    pub fn of([path_a, path_b]: [String; 2], reports: &'a [Report; 2], tolerance: Option<f64>) -> Self {
        let source = |path, report: &'a Report| {
            let Report { server, server_version, window, .. } = report;
            Source { path, server, server_version, window, report }
        };
        let mut comparison = Self {
            format_version: FORMAT_VERSION,
            infertap_version: env!("CARGO_PKG_VERSION"),
            a: source(path_a, &reports[0]),
            b: source(path_b, &reports[1]),
            differences: Vec::new(),
            models: pairs(reports),
            tolerance,
            failures: Vec::new(),
            warnings: Vec::new(),
        };
        comparison.differences = comparison.differences();
        comparison.failures = tolerance.map(|tolerance| comparison.failures(tolerance)).unwrap_or_default();
        for (side, (label, report)) in LABELS.into_iter().zip(reports).enumerate() {
            // No rate over the whole window is shown here.
            let warnings = report.warnings.iter().filter(|warning| !warning.starts_with(PARTLY_ACTIVE));
            comparison.warnings.extend(warnings.map(|warning| format!("{label}: {warning}")));
            let is_diluted = comparison.models.iter().any(|pair| !pair.runs[side].leaves_out_idle_time());
            if is_diluted && report.window.seconds.is_some() {
                comparison.warnings.push(format!(
                    "{label} has no active window, so both runs' rates and gauges include idle time and are not \
                     tested; for a report of release 0.1.0, give its recording instead"
                ));
            }
        }
        comparison
    }

    /// The models that served requests in one run, and have no partner in the other.
    fn unpaired(&self, side: usize) -> impl Iterator<Item = &Model> {
        let is_paired =
            move |model: &Model| self.models.iter().any(|pair| pair.runs[side].model.model == model.model);
        [self.a.report, self.b.report][side]
            .models
            .iter()
            .filter(move |model| model.has_requests() && !is_paired(model))
    }

    fn differences(&self) -> Vec<String> {
        let mut differences = Vec::new();
        let [a, b] = [&self.a, &self.b].map(|source| source.report.server_and_version());
        if a != b {
            let what = if self.a.server == self.b.server { "version" } else { "server" };
            differences.push(format!("The {what} differs: {a} in A, {b} in B."));
        }
        for (side, label) in LABELS.into_iter().enumerate() {
            let alone =
                self.unpaired(side).map(|model| format!("The model {} is only in {label}.", model.name()));
            differences.extend(alone);
        }
        differences.extend(self.models.iter().flat_map(Pair::differences));
        differences
    }

    /// A gate that has nothing to judge must not pass.
    fn failures(&self, tolerance: f64) -> Vec<String> {
        let mut failures = Vec::new();
        for pair in &self.models {
            let regressions = pair.figures.iter().filter(|figure| figure.is_worse_by(tolerance));
            failures.extend(regressions.map(|figure| {
                let ([a, b], change) = (figure.values(), figure.change_text());
                format!("regression in {}: {} went from {a} to {b} ({change})", pair.name(), figure.label())
            }));
        }
        let silent = self.models.iter().map(|pair| pair.runs.map(|run| run.model));
        let silent = silent.filter(|[a, b]| a.has_requests() && !b.has_requests()).map(|[a, _]| a);
        failures.extend(silent.chain(self.unpaired(0)).map(|model| {
            format!(
                "regression in {}: it finished requests in A and none in B; --model chooses another",
                model.name()
            )
        }));
        if failures.is_empty() && !self.models.iter().flat_map(|pair| &pair.figures).any(Figure::is_gated) {
            failures.push(
                "--fail-on-regression has no figure to test; record runs with more requests".to_owned(),
            );
        }
        failures
    }
}

/// Pairs the models by name. If that gives no pair, each run's busiest stands for it.
fn pairs([a, b]: &[Report; 2]) -> Vec<Pair<'_>> {
    let namesake = |model: &Model| b.models.iter().find(|other| other.model == model.model);
    let mut models: Vec<_> = a.models.iter().filter_map(|model| Some((model, namesake(model)?))).collect();
    models.retain(|(in_a, in_b)| in_a.has_requests() || in_b.has_requests());
    if models.is_empty() {
        models.extend(a.models.first().zip(b.models.first()));
    }
    let runs = models
        .into_iter()
        .map(|(in_a, in_b)| [Run { model: in_a, window: &a.window }, Run { model: in_b, window: &b.window }]);
    runs.map(|runs| Pair {
        a: &runs[0].model.model,
        b: &runs[1].model.model,
        figures: figures::of(runs),
        runs,
    })
    .collect()
}

impl Pair<'_> {
    pub fn name(&self) -> String {
        let [a, b] = self.runs.map(|run| run.model.name());
        if a == b { a.to_owned() } else { format!("{a} and {b}") }
    }

    fn differences(&self) -> Vec<String> {
        let mut differences = Vec::new();
        let [a, b] = self.runs.map(|run| run.model);
        if a.model != b.model {
            differences.push(format!("The model differs: {} in A, {} in B.", a.name(), b.name()));
        }
        let mut load = Vec::new();
        for figure in &self.figures {
            let is_beyond_noise = !matches!(figure.verdict, Verdict::WithinNoise | Verdict::NotTested);
            let ratio = figure.a.zip(figure.b).map(|(a, b)| a.max(b) / a.min(b));
            let what = match figure.name.as_str() {
                figures::REQUESTS if ratio >= Some(NAMED_SIZE_RATIO) => "requests",
                figures::REQUEST_RATE if is_beyond_noise => "requests a second",
                figures::INPUT_LENGTH if is_beyond_noise => "input tokens a request",
                figures::OUTPUT_LENGTH if is_beyond_noise => "output tokens a request",
                _ => continue,
            };
            let [a, b] = figure.values();
            load.push(format!("{a} against {b} {what}"));
        }
        if !load.is_empty() {
            differences.push(format!(
                "The load on {} differs, A against B: {}.",
                self.name(),
                load.join("; ")
            ));
        }
        if let [Some(a), Some(b)] = [a, b].map(prefix_hit_share)
            && (a - b).abs() >= NAMED_HIT_SHARE_GAP
        {
            differences.push(format!(
                "The prefix cache's hits on {} differ, A against B: {} against {}. Hits make a server faster; \
                 if one run repeated the other's prompts, restart the server between them.",
                self.name(),
                percent(Some(a)),
                percent(Some(b))
            ));
        }
        if a.goodput.as_ref().zip(b.goodput.as_ref()).is_some_and(|(a, b)| a.limits != b.limits) {
            differences.push(format!(
                "The limits of --slo differ, so the goodput of {} is not tested.",
                self.name()
            ));
        }
        differences
    }
}

fn prefix_hit_share(model: &Model) -> Option<f64> {
    let total = |name| match model.metric(name)? {
        MetricStats::Counter(counter) => Some(counter.total),
        _ => None,
    };
    Some(total(names::PREFIX_HITS)? / total(names::PREFIX_QUERIES).filter(|queries| *queries > 0.0)?)
}

impl Figure {
    pub fn label(&self) -> String {
        let name = self.name.replace('.', " ");
        if matches!(self.unit, "" | "share") { name } else { format!("{name} ({})", self.unit) }
    }

    pub fn values(&self) -> [String; 2] {
        [self.a, self.b].map(if self.unit == "share" { percent } else { number })
    }

    pub fn change_text(&self) -> String {
        match (self.change, self.a.and(self.b)) {
            (Some(change), _) if change >= 9.0 => format!("x{}", number(Some(change + 1.0))),
            (Some(change), _) => format!("{:+.1}%", change * 100.0),
            (None, Some(_)) => "from 0".to_owned(),
            (None, None) => "-".to_owned(),
        }
    }
}
