//! `infertap report`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use super::collect::Collector;
use super::document::{Coverage, Report};
use super::excerpt::Excerpt;
use super::format::Format;
use super::objective::Objective;
use super::requests::Questions;
use super::{goodput, saved};
use crate::cli::benchmark::{Benchmark, SETTLE};
use crate::cli::output;
use crate::cli::support::{Failure, Outcome, block_on, parse_share, shown, stop_requested, succeed_unless};
use crate::cli::watching::{Watching, only_target};
use crate::engine::setup::Setup;
use crate::model::clock;
use crate::scrape::Description;
use crate::scrape::session::{Progress, Session, SpanPort};

const LAST_SCRAPE_TRIES: usize = 3;

#[derive(clap::Args)]
#[command(
    after_help = "A report covers what happened between the first scrape and the last, and its rates are over the time
that the server was working. Exits 1 if COMMAND fails or --require is not met, with the report still printed.

Examples:
  infertap report run1
  infertap report run1 --slo ttft=500ms --slo tpot=50ms --require 99%
  infertap report run1 --from 30s --format html --output run1.html
  infertap report --target http://127.0.0.1:8000/metrics --duration 60s --format json
  infertap report --target 127.0.0.1:8000 --format lpg-2024 --output result.json -- ./benchmark.sh
  curl -s 127.0.0.1:8000/metrics | infertap report -"
)]
pub struct Args {
    /// A recording's folder, or saved scrapes (- is standard input)
    #[arg(value_name = "PATH", conflicts_with_all = ["target", "duration", "interval", "spans", "command"])]
    paths: Vec<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Only this model [default: all, or the one with the most output tokens in a format that holds one]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Write the report to this file, and leave standard output to COMMAND
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the share of requests within a limit on ttft, tpot or request_latency (repeatable)
    #[arg(long, value_name = "LATENCY=TIME", value_delimiter = ',')]
    slo: Vec<Objective>,
    /// Exit 1 if a smaller share of the requests, such as 99% or 0.99, met every --slo
    #[arg(long, value_name = "SHARE", value_parser = parse_share, requires = "slo")]
    require: Option<f64>,
    /// Add the tokens that static batches of this size would have processed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=65_536))]
    batch_size: Option<u64>,
    #[command(flatten)]
    excerpt: Excerpt,
    #[command(flatten)]
    watching: Watching,
    /// Watch for as long as this runs; its standard output goes to standard error
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "duration")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    if args.paths.is_empty() && args.watching.duration.is_none() && args.command.is_empty() {
        return Err(Failure::usage(
            "give a recording's PATH, or --target URL with --duration TIME or -- COMMAND",
        ));
    }
    if args.paths.iter().any(|path| path.starts_with("http:") || path.starts_with("https:")) {
        return Err(Failure::usage(
            "a live server is given as --target URL, with --duration TIME or -- COMMAND",
        ));
    }
    if let Some(path) = args.paths.iter().find(|path| saved::is_json(path) && saved::of_json(path).is_ok()) {
        return Err(Failure::usage(format!(
            "{} is a report already; give the recording that it was made from, or use `infertap compare`",
            shown(path)
        )));
    }
    if args.paths.is_empty() && args.excerpt.is_given() {
        return Err(Failure::usage("--from and --to need a recording; make one with `infertap record`"));
    }
    let has_no_place = !args.slo.is_empty() && args.require.is_none() || args.batch_size.is_some();
    if has_no_place && matches!(args.format, Format::Lpg2024 | Format::InferencePerf) {
        tracing::warn!("this format has no place for --slo or --batch-size; use --format table or json");
    }
    output::check(args.output.as_deref())?;
    let setup = args.watching.load()?;
    let questions = Questions { batch_size: args.batch_size, objectives: args.slo.clone() };
    let (mut report, mut failures) = if args.paths.is_empty() {
        block_on(watch(&args, &setup, questions))?
    } else {
        (saved::of_scrapes(&args.paths, &args.excerpt, &setup, questions)?, Vec::new())
    };
    if let Some(Err(unknown)) = args.model.as_deref().map(|model| report.keep_model(model)) {
        if !args.paths.is_empty() {
            return Err(Failure::usage(unknown));
        }
        // A watch cannot be read again, so a typo in the name must not cost its figures.
        failures.push(format!("{unknown}. The report is as if without --model"));
    }
    if let Some(required) = args.require {
        failures.extend(goodput::require(&mut report, required));
    }
    let rendered = report.render(args.format, clock::now());
    rendered.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    output::write(args.output.as_deref(), &rendered.text, &mut failures)?;
    succeed_unless(&failures)
}

/// Also returns what went wrong with the command.
async fn watch(args: &Args, setup: &Setup, questions: Questions) -> Result<(Report, Vec<String>), Failure> {
    let target = only_target(setup)?;
    let stop = stop_requested()?;
    let port = SpanPort::open(&setup.settings).await.map_err(Failure::failed)?;
    let collector = Collector::new(setup, target, questions, Coverage::Window, port.is_some());
    let mut session = Session::new(&setup.settings, &Description::fixed(target), port, collector);
    // Without a baseline there can be no report, so the command is not started.
    session.require_scrape().await.map_err(Failure::failed)?;
    let mut failures = Vec::new();
    if let Some((program, arguments)) = args.command.split_first() {
        let stdout = if args.output.is_some() { Stdio::inherit() } else { std::io::stderr().into() };
        failures.extend(Benchmark::start(program, arguments, stdout)?.watch(&mut session, stop).await);
    } else {
        session.run_until(args.watching.elapsed_or(stop), Progress::InPlace).await;
    }
    let stop = stop_requested()?;
    for _ in 0..LAST_SCRAPE_TRIES {
        if session.scrape_now().await {
            break;
        }
        tokio::time::sleep(SETTLE).await;
    }
    session.await_spans(stop).await;
    Ok((session.into_sink().finish().map_err(Failure::failed)?, failures))
}
