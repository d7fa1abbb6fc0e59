//! The flags and subcommands of `schema`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{browse, check};
use crate::cli::support::{Outcome, load, print};
use crate::config::Overrides;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap schema list
  infertap schema show vllm 0.11
  infertap schema diff vllm 0.10.2 0.35.0
  infertap schema check http://127.0.0.1:8000/metrics")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// The settings file, for its schemas.dirs [env: INFERTAP_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set one key, such as schemas.dirs=./schemas (repeatable)
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the servers that have a schema, and their releases
    #[command(after_help = "Examples:
  infertap schema list
  infertap schema list --set schemas.dirs=./schemas --json")]
    List,
    /// Show a release's families, and the metrics that they become
    Show(browse::Show),
    /// Show what changes between two releases, and which metrics are gained or lost
    Diff(browse::Diff),
    /// Compare a page with its schema; exit 1 if an expected family is missing or statistics are off
    Check(check::Check),
}

pub fn run(args: Args) -> Outcome {
    let overrides = Overrides { config: args.config, set: args.set, ..Overrides::default() };
    let answer = match args.action {
        Action::List => browse::list(&load(&overrides)?.catalog),
        Action::Show(show) => show.answer(&load(&overrides)?.catalog)?,
        Action::Diff(diff) => diff.answer(&load(&overrides)?.catalog)?,
        Action::Check(check) => check.answer(overrides)?,
    };
    print(if args.json { format!("{:#}", answer.json) } else { answer.text.finish() })?;
    Ok(if answer.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
