//! `infertap config`.

use std::process::ExitCode;

use super::support::{Outcome, load, print};
use crate::config::{Overrides, json_schema};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  infertap config check --config infertap.yaml
  infertap config print --set scrape.interval=500ms
  infertap config schema > infertap.schema.json")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Report every error in the settings and schemas; exit 2 if there is one
    Check(Overrides),
    /// Show the effective settings, with secrets hidden
    Print(Overrides),
    /// Print the settings' JSON Schema, for editors
    Schema,
}

pub fn run(args: Args) -> Outcome {
    let text = match args.action {
        Action::Check(overrides) => load(&overrides).map(|_| "The settings are valid.".to_owned())?,
        Action::Print(overrides) => load(&overrides)?.settings.to_canonical_yaml(),
        Action::Schema => format!("{:#}", json_schema()),
    };
    print(text).map(|()| ExitCode::SUCCESS)
}
