//! The flags of `cost`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use super::estimate::Estimate;
use super::read;
use crate::cli::support::{Failure, Outcome, block_on, load, print};
use crate::config::Overrides;

#[derive(clap::Args)]
#[command(
    after_help = "Give it the sidecar's own settings. It reads each page once and sends nothing. Some \
series appear only with a server's first request, so ask one that has had traffic. Exits 1 if a target cannot be read.

Examples:
  infertap cost http://127.0.0.1:8000/metrics
  infertap cost saved.prom --set metrics.profile=essential --histograms exponential
  infertap cost --config infertap.yaml --json"
)]
pub struct Args {
    /// A metrics page, a saved one, or a recording; - is standard input [default: the targets in the settings]
    #[arg(value_name = "URL or PATH")]
    source: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print JSON, with every metric
    #[arg(long)]
    json: bool,
}

pub fn run(Args { source, mut overrides, json }: Args) -> Outcome {
    let is_path = |source: &String| !source.contains(':') || Path::new(source).exists();
    let path = source.clone().filter(is_path).map(PathBuf::from);
    overrides.target.extend(source.filter(|_| path.is_none()));
    let setup = Rc::new(load(&overrides)?);
    let (pages, problems) = match path {
        Some(path) => (vec![read::saved(path, &setup)?], Vec::new()),
        None if setup.settings.targets.is_empty() => {
            return Err(Failure::usage("there is no target; give a server's metrics page as URL or PATH"));
        }
        None => block_on(async { Ok(read::live(&setup).await) })?,
    };
    if !pages.is_empty() {
        let estimate = Estimate::of(pages, problems.len(), &setup);
        print(if json {
            serde_json::to_string_pretty(&estimate).map_err(Failure::failed)?
        } else {
            estimate.to_string()
        })?;
    }
    if problems.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(Failure::failed(problems.join("\n"))) }
}
