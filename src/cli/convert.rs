//! `infertap convert`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Failure, Outcome, load, print};
use crate::config::Overrides;
use crate::export::transport::to_json;
use crate::otlp::encode;
use crate::source::recording::{Recording, Replayed, Step, replay};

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
    let Replayed { engine, end } = replay(recording, &setup, |_, step| {
        if let Step::Skipped(problem) = step {
            tracing::warn!("{problem}");
        }
    })
    .map_err(Failure::failed)?;
    for (incident, times) in engine.tally().iter() {
        if let Some(advice) = incident.advice() {
            tracing::warn!(reason = incident.reason(), times, "{advice}");
        }
    }
    let layout = setup.settings.exporters.first().cloned().unwrap_or_default().histograms;
    print(to_json(&encode::request(&[engine.snapshot(layout, end)])))?;
    Ok(ExitCode::SUCCESS)
}
