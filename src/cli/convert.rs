//! `infertap convert`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use super::support::{Failure, Outcome, load, print};
use crate::config::{Overrides, Unmapped};
use crate::engine::Engine;
use crate::export::encode;
use crate::export::transport::to_json;
use crate::model::text::Printable;
use crate::scrape::recording::{Recording, Replayed, Step, replay};

/// How many unmapped families the log names.
const MAX_NAMED: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Prints one OTLP/JSON request with the final totals. The first scrape counts whole.

Examples:
  curl -s http://127.0.0.1:8000/metrics | infertap convert -
  infertap convert before.prom after.prom --histograms server
  infertap convert my-recording --spans --set targets.0.model=llama")]
pub struct Args {
    /// A recording folder, or saved scrapes taken as 1 s apart; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also read the recording's traces/, for exact request latencies
    #[arg(long)]
    spans: bool,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(args: Args) -> Outcome {
    let setup = load(&args.overrides)?;
    let mut recording = Recording::of_paths(&args.paths, &setup.settings.limits).map_err(Failure::failed)?;
    if args.spans {
        if !recording.has_traces() {
            tracing::warn!("--spans finds no traces/index.jsonl, so latencies come from the scrapes alone");
        }
        recording = recording.with_traces().map_err(Failure::failed)?;
    }
    let mut unmapped = BTreeSet::new();
    let watch = |engine: &Engine, step: Step| match step {
        Step::Scraped(_) => {
            let names = engine.recognition().coverage.unmapped.iter().take(MAX_NAMED + 1);
            unmapped.extend(names.cloned());
            while unmapped.len() > MAX_NAMED + 1 {
                unmapped.pop_last();
            }
        }
        Step::Request(request) => tracing::debug!("from spans: {request:?}"),
        Step::Skipped(problem) => tracing::warn!("{problem}"),
    };
    let Replayed { engine, end } = replay(recording, &setup, watch).map_err(Failure::failed)?;
    log_unmapped(&unmapped, setup.settings.metrics.unmapped);
    log_findings(&engine);
    let exporter = setup.settings.exporters.first().cloned().unwrap_or_default();
    let mut snapshot = engine.snapshot(exporter.histograms, end);
    engine.drop_namesakes(&mut snapshot, exporter.naming());
    print(to_json(&encode::request(&snapshot).map_err(Failure::failed)?))?;
    Ok(ExitCode::SUCCESS)
}

fn log_unmapped(families: &BTreeSet<String>, setting: Unmapped) {
    let names = families.iter().take(MAX_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    let more = if families.len() > MAX_NAMED { " and more" } else { "" };
    let fate = if setting == Unmapped::Keep { "passed through" } else { "dropped" };
    if !families.is_empty() {
        tracing::info!("families that no schema knows are {fate}: {}{more}", Printable(&names));
    }
}

fn log_findings(engine: &Engine) {
    for notice in &engine.recognition().notices {
        tracing::info!("{notice}");
    }
    for advice in engine.recognition().stats_advice() {
        tracing::warn!("some of the server's statistics seem to be off. {advice}");
    }
    for warning in engine.unused_settings() {
        tracing::warn!("{warning}");
    }
    for warning in engine.warnings() {
        tracing::warn!(reason = warning.reason, times = warning.times, "{}", warning.advice);
    }
}
