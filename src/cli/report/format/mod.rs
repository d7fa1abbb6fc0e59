//! Writes a report, with one file for the formats that people read and one for each foreign format.

pub mod inference_perf;
mod lpg;
mod one_model;
mod sheet;

use super::document::Report;
use crate::model::Nanos;
use crate::model::text::Printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Table,
    /// Everything, with a format version
    Json,
    /// Tables for a pull request or a job's summary
    Markdown,
    /// One file with charts, which uses no network
    Html,
    /// The latency profile generator's file of September 2024; one model
    #[value(name = "lpg-2024")]
    Lpg2024,
    /// inference-perf's summary_prometheus_metrics.json; one model
    InferencePerf,
}

pub struct Rendered {
    pub text: String,
    pub warnings: Vec<String>,
}

impl Report {
    /// `now` dates a report whose scrapes carry no time, in a format that demands a date.
    pub fn render(&self, format: Format, now: Nanos) -> Rendered {
        let mut warnings = self.warnings.clone();
        // serde_json writes null for a number that is not finite, and fails only on keys that are not text.
        let text = match format {
            Format::Table => sheet::of(self).text(),
            Format::Markdown => sheet::of(self).markdown(),
            Format::Html => sheet::of(self).html(),
            Format::Json => serde_json::to_string_pretty(self).unwrap_or_default(),
            Format::Lpg2024 => lpg::render(self, now, &mut warnings).to_string(),
            Format::InferencePerf => format!("{:#}", inference_perf::render(self, &mut warnings)),
        };
        Rendered { text, warnings: warnings.iter().map(|warning| Printable(warning).to_string()).collect() }
    }
}
