//! `infertap record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use super::benchmark::Benchmark;
use super::support::{Failure, Outcome, block_on, print, stop_requested, succeed_unless};
use super::watching::{Watching, only_target};
use crate::model::clock;
use crate::scrape::Description;
use crate::scrape::recorder::Recorder;
use crate::scrape::session::{Progress, Session, Sink, SpanPort};

#[derive(clap::Args)]
#[command(
    after_help = "Without --duration or COMMAND it records until Ctrl-C or SIGTERM. Exits 1 if COMMAND fails, with
the recording kept. Read the folder with `infertap report`.

Examples:
  infertap record http://127.0.0.1:8000/metrics --out run1 --duration 5m
  infertap record --target 127.0.0.1:8000 --out run2 --interval 250ms --spans 127.0.0.1:4317
  infertap record 127.0.0.1:8000 --out run3 -- ./benchmark.sh
  infertap record --config infertap.yaml --out bug-report"
)]
pub struct Args {
    /// The same as --target
    #[arg(value_name = "URL", conflicts_with = "target")]
    url: Option<String>,
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    watching: Watching,
    /// Record for as long as this runs
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "duration")]
    command: Vec<OsString>,
}

pub fn run(Args { url, out, mut watching, command }: Args) -> Outcome {
    watching.target = watching.target.or(url);
    let setup = watching.load()?;
    let target = Description::fixed(only_target(&setup)?);
    let mut failures = Vec::new();
    let saved = block_on(async {
        let stop = stop_requested()?;
        let port = SpanPort::open(&setup.settings).await.map_err(Failure::failed)?;
        let recorder = Recorder::create(&out, &setup, &target, clock::now()).map_err(Failure::failed)?;
        let mut session = Session::new(&setup.settings, &target, port, recorder);
        if let Some((program, arguments)) = command.split_first() {
            // Without a baseline the command's first requests would be lost, so it is not started.
            let baseline = session.require_scrape().await.map_err(Failure::failed);
            match baseline.and_then(|()| Benchmark::start(program, arguments, Stdio::inherit())) {
                Ok(benchmark) => failures.extend(benchmark.watch(&mut session, stop).await),
                Err(failure) => {
                    session.into_sink().discard();
                    return Err(failure);
                }
            }
        } else {
            session.scrape_now().await;
            session.run_until(watching.elapsed_or(stop), Progress::InPlace).await;
        }
        if session.sink().is_healthy() {
            let stop = stop_requested()?;
            session.scrape_now().await;
            session.await_spans(stop).await;
        }
        session.into_sink().finish().map_err(Failure::failed)
    })?;
    print(saved)?;
    succeed_unless(&failures)
}
