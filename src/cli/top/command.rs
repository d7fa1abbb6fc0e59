//! The flags of `top`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::display;
use super::watch::Options;
use crate::cli::support::{Failure, Outcome, block_on, load, parse_duration, stop_requested};
use crate::config::Overrides;

#[derive(clap::Args)]
#[command(after_help = "Up and Down choose a model; q, Esc or Ctrl-C quits. Prints plain lines when the \
output is not a terminal.

Examples:
  infertap top http://127.0.0.1:8000/metrics
  infertap top --config infertap.yaml    # its targets, with their TLS and tokens
  infertap top gpu-1:8002 --interval 5s --duration 10m > load.txt")]
pub struct Args {
    /// A server's metrics page [default: the targets in the settings]
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// The same as URL (repeatable)
    #[arg(long, value_name = "URL")]
    target: Vec<String>,
    /// The settings file: YAML, TOML or JSON [env: INFERTAP_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set one key, such as targets.0.bearer_token_file=token.txt (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Between updates [default: scrape.interval, which is 1s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    interval: Option<Duration>,
    /// How far back the percentiles reach
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    window: Duration,
    /// End after this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// End after this many updates
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

pub fn run(Args { urls, target, config, set, interval, window, duration, count }: Args) -> Outcome {
    let mut setup =
        load(&Overrides { config, set, target: [target, urls].concat(), ..Overrides::default() })?;
    setup.settings.metrics.lift_series_budget();
    if setup.settings.targets.is_empty() {
        return Err(Failure::usage("there is no target; give a server's metrics page as URL"));
    }
    let options = Options { interval: interval.unwrap_or(setup.settings.scrape.interval), window, count };
    block_on(async {
        let stop = stop_requested()?;
        let end = async {
            tokio::select! {
                () = stop => {}
                () = tokio::time::sleep(duration.unwrap_or(Duration::MAX)) => {}
            }
        };
        display::run(setup, options, end).await.map_err(Failure::failed)
    })?;
    Ok(ExitCode::SUCCESS)
}
