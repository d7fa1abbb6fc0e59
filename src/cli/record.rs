//! `infertap record`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::support::{Failure, Outcome, block_on, print, stop_requested};
use super::watching::{Watching, only_target};
use crate::model::clock;
use crate::scrape::Description;
use crate::scrape::recorder::Recorder;
use crate::scrape::session::{Progress, Session, Sink, SpanPort};

#[derive(clap::Args)]
#[command(
    after_help = "Without --duration it records until Ctrl-C or SIGTERM. Read the folder with `infertap report`.

Examples:
  infertap record http://127.0.0.1:8000/metrics --out run1 --duration 5m
  infertap record --target localhost:8000 --out run2 --interval 250ms --spans 127.0.0.1:4317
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
}

pub fn run(Args { url, out, mut watching }: Args) -> Outcome {
    watching.target = watching.target.or(url);
    let setup = watching.load()?;
    let target = Description::fixed(only_target(&setup)?);
    let saved = block_on(async {
        let stop = stop_requested()?;
        let port = SpanPort::open(&setup.settings).await.map_err(Failure::failed)?;
        let recorder = Recorder::create(&out, &setup, &target, clock::now()).map_err(Failure::failed)?;
        let mut session = Session::new(&setup.settings, &target, port, recorder);
        session.scrape_now().await;
        session.run_until(watching.elapsed_or(stop), Progress::InPlace).await;
        if session.sink().is_healthy() {
            let stop = stop_requested()?;
            session.scrape_now().await;
            session.await_spans(stop).await;
        }
        session.into_sink().finish().map_err(Failure::failed)
    })?;
    print(saved).map(|()| ExitCode::SUCCESS)
}
