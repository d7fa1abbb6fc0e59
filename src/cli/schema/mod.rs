//! `infertap schema`.

mod browse;
mod check;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::Value;

use self::text::Text;
use super::{Outcome, load, print};
use crate::config::Overrides;

/// The version of every JSON answer's layout.
const FORMAT: u32 = 1;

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

/// One result, for people and for programs.
struct Answer {
    text: Text,
    json: Value,
    is_finding: bool,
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
    Ok(if answer.is_finding { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// One object with the fields of both.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}
