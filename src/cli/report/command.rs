//! `infertap report`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::collect::Collector;
use super::document::Coverage;
use super::format::Format;
use super::objective::Objective;
use super::requests::Questions;
use crate::cli::support::{Failure, Outcome, block_on, print, stop_requested};
use crate::cli::watching::{Watching, only_target};
use crate::engine::setup::Setup;
use crate::model::clock;
use crate::model::text::Printable;
use crate::scrape::Description;
use crate::scrape::recording::Recording;
use crate::scrape::session::{Progress, Session, SpanPort};

/// A server may count a request a moment after its client has the answer.
const SETTLE: Duration = Duration::from_millis(100);
const LAST_SCRAPE_TRIES: usize = 3;
/// How long a command gets to end by itself after Ctrl-C, and then after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

#[derive(clap::Args)]
#[command(
    after_help = "A report covers what happened between the first scrape and the last. Exits 1 if COMMAND fails,
with the report still printed.

Examples:
  infertap report run1
  infertap report run1 --slo ttft=500ms --slo tpot=50ms --batch-size 8
  infertap report --target http://127.0.0.1:8000/metrics --duration 60s --format json
  infertap report --target localhost:8000 --format lpg-2024 --output result.json -- ./benchmark.sh
  curl -s localhost:8000/metrics | infertap report -"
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
    /// Add the tokens that static batches of this size would have processed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=65_536))]
    batch_size: Option<u64>,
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
    if (!args.slo.is_empty() || args.batch_size.is_some())
        && !matches!(args.format, Format::Table | Format::Json)
    {
        tracing::warn!("this format has no place for --slo or --batch-size; use --format table or json");
    }
    args.output.as_deref().map_or(Ok(()), check_output)?;
    let setup = args.watching.load()?;
    let questions = Questions { batch_size: args.batch_size, objectives: args.slo.clone() };
    let (collector, mut failures) = if args.paths.is_empty() {
        block_on(watch(&args, &setup, questions))?
    } else {
        (read(&args.paths, &setup, questions)?, Vec::new())
    };
    let mut report = collector.finish().map_err(Failure::failed)?;
    if let Some(Err(unknown)) = args.model.as_deref().map(|model| report.keep_model(model)) {
        if !args.paths.is_empty() {
            return Err(Failure::usage(unknown));
        }
        // A watch cannot be read again, so a typo in the name must not cost its figures.
        failures.push(format!("{unknown}. The report is as if without --model"));
    }
    let rendered = report.render(args.format, clock::now());
    rendered.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    match args.output.as_ref().map(|path| (path, std::fs::write(path, format!("{}\n", rendered.text)))) {
        Some((_, Ok(()))) => {}
        Some((path, Err(error))) => {
            failures
                .push(format!("cannot write {} ({error}), so the report is on standard output", shown(path)));
            print(&rendered.text)?;
        }
        None => print(&rendered.text)?,
    }
    if failures.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(Failure::failed(failures.join("\n"))) }
}

fn shown(path: impl AsRef<Path>) -> String {
    Printable(&path.as_ref().to_string_lossy()).to_string()
}

/// Finds a mistyped path before a long watch rather than after it.
fn check_output(path: &Path) -> Result<(), Failure> {
    let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    if has_folder && !path.is_dir() {
        return Ok(());
    }
    Err(Failure::usage(format!("cannot write {}; give --output a file in a folder that exists", shown(path))))
}

fn read(paths: &[PathBuf], setup: &Setup, questions: Questions) -> Result<Collector, Failure> {
    let recording = Recording::of_paths(paths, &setup.settings.limits).and_then(Recording::with_traces);
    let recording = recording.map_err(Failure::failed)?;
    let coverage = match paths {
        [path] if path.is_dir() => Coverage::Window,
        [_] => Coverage::SinceServerStart,
        _ => Coverage::UntimedWindow,
    };
    let target = setup.settings.targets.first().cloned().unwrap_or_default();
    let mut collector = Collector::new(setup, &target, questions, coverage, recording.has_traces());
    collector.add_recording(recording);
    Ok(collector)
}

/// Also returns what went wrong with the command.
async fn watch(
    args: &Args,
    setup: &Setup,
    questions: Questions,
) -> Result<(Collector, Vec<String>), Failure> {
    let target = only_target(setup)?;
    let stop = stop_requested()?;
    let port = SpanPort::open(&setup.settings).await.map_err(Failure::failed)?;
    let collector = Collector::new(setup, target, questions, Coverage::Window, port.is_some());
    let mut session = Session::new(&setup.settings, &Description::fixed(target), port, collector);
    // Without a baseline there can be no report, so the command is not started.
    session.require_scrape().await.map_err(Failure::failed)?;
    let mut failures = Vec::new();
    if let Some((program, arguments)) = args.command.split_first() {
        let mut command = Command::new(program);
        if args.output.is_none() {
            command.stdout(std::io::stderr());
        }
        let child = command.args(arguments).spawn().map_err(|error| {
            Failure::failed(format!(
                "cannot run {} ({error}); check its path and permissions",
                shown(program)
            ))
        })?;
        match session.run_until(supervise(child, stop), Progress::Lines).await {
            Some(Ok(status)) if !status.success() => {
                failures.push(format!("{} failed ({status})", shown(program)))
            }
            Some(Err(error)) => failures.push(format!("lost track of {} ({error})", shown(program))),
            _ => {}
        }
        tokio::time::sleep(SETTLE).await;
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
    Ok((session.into_sink(), failures))
}

/// Waits for the command, and ends it if we are told to stop.
async fn supervise(mut child: Child, stop: impl Future<Output = ()>) -> std::io::Result<ExitStatus> {
    tokio::select! {
        status = child.wait() => return status,
        () = stop => {}
    }
    for (grace, signal) in GRACE.into_iter().zip([Signal::TERM, Signal::KILL]) {
        if let Ok(status) = tokio::time::timeout(grace, child.wait()).await {
            return status;
        }
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process(pid, signal)?;
        }
    }
    child.wait().await
}
