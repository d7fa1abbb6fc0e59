//! `infertap doctor`.

use std::process::ExitCode;

use crate::cli::{Failure, Outcome, block_on, print};
use crate::config::Overrides;
use crate::engine::setup::Setup;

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
    let diagnosis = block_on(async { Ok(crate::cli::doctor::diagnose(setup).await) })?;
    match json {
        true => print(serde_json::to_string_pretty(&diagnosis).map_err(Failure::failed)?)?,
        false => print(diagnosis.to_string())?,
    }
    Ok(if diagnosis.healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
