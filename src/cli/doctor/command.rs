//! The flags of `doctor`, and the order of its checks.

use std::process::ExitCode;
use std::rc::Rc;

use super::diagnosis::Diagnosis;
use super::wait::join_in_order;
use super::{exporter, settings, target};
use crate::cli::support::{Failure, Outcome, block_on, print};
use crate::config::Overrides;
use crate::engine::setup::Setup;
use crate::export::transport::Signal;

#[derive(clap::Args)]
#[command(after_help = "Give it the sidecar's own settings. It scrapes each target a few times and sends \
each exporter an empty export. Exits 1 on a problem; a note is none.

Examples:
  infertap doctor --config infertap.yaml
  infertap doctor http://127.0.0.1:8000/metrics --otlp-endpoint http://collector:4318
  infertap doctor http://127.0.0.1:8002/metrics --otlp-protocol stdout    # the server alone
  kubectl exec my-pod -c infertap -- infertap doctor --json")]
pub struct Args {
    /// A server's metrics page; the same as --target
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { urls, mut overrides, json }: Args) -> Outcome {
    overrides.target.extend(urls);
    // The settings' warnings are part of the diagnosis, so they are not logged as well.
    let setup = Setup::load(&overrides).map_err(Failure::usage)?;
    let diagnosis = block_on(async { Ok(diagnose(setup).await) })?;
    if json {
        print(serde_json::to_string_pretty(&diagnosis).map_err(Failure::failed)?)?;
    } else {
        print(diagnosis.to_string())?;
    }
    Ok(if diagnosis.healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Checks the settings, and all targets and exporters at once.
async fn diagnose(setup: Setup) -> Diagnosis {
    let setup = Rc::new(setup);
    let targets = setup.settings.targets.iter().map(|target| target::check(setup.clone(), target.clone()));
    let exporters =
        setup.settings.exporters.iter().map(|exporter| (exporter.destination.clone(), Signal::Metrics));
    let forward = setup.settings.spans.forward.iter().map(|to| (to.clone(), Signal::Traces));
    let events =
        setup.settings.exporters.iter().filter_map(|it| Some((it.events_destination()?, Signal::Logs)));
    let destinations = exporters.chain(events).chain(forward).map(|(to, signal)| exporter::check(to, signal));
    let (targets, destinations) = tokio::join!(join_in_order(targets), join_in_order(destinations));
    let mut subjects = vec![settings::check(&setup)];
    subjects.extend(targets.into_iter().flatten().chain(destinations));
    Diagnosis::of(subjects)
}
