//! The command line: a file or a folder for each command, which exports its `Args` and `run`.
//!
//! In a folder, start at `command.rs`. `supervise` is part of `run`. `benchmark`, `output`, `sheet`, `simulation`,
//! `support` and `watching` serve several commands.

mod benchmark;
mod compare;
mod completions;
mod config;
mod convert;
mod cost;
mod demo;
mod doctor;
mod migrate;
mod output;
mod probe;
mod record;
mod report;
mod run;
mod schema;
mod sheet;
mod simulate;
mod simulation;
mod supervise;
mod support;
mod top;
mod watching;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

/// An OpenTelemetry sidecar for vLLM, Triton, SGLang and other model servers
#[derive(Parser)]
#[command(
    name = "infertap",
    version,
    after_help = "Start with `infertap demo`. Each command's --help has examples."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Scrape model servers and push their metrics over OTLP
    Run(run::Args),
    /// Run the whole pipeline on a simulated server, and compare what arrives with the truth
    Demo(demo::Args),
    /// Find out why a dashboard is empty
    Doctor(doctor::Args),
    /// Count the series that a backend would store, beside those of a direct scrape
    Cost(cost::Args),
    /// Watch a server live in the terminal
    Top(top::Args),
    /// Summarise a recording, or a live server for a time or a command
    Report(report::Args),
    /// Show how two runs differ, and whether that is more than noise
    Compare(compare::Args),
    /// Save a server's scrapes and spans as a recording
    Record(record::Args),
    /// Turn a recording or saved scrapes into OTLP/JSON
    Convert(convert::Args),
    /// Print Prometheus recording rules that rebuild a server's own names from ours
    Migrate(migrate::Args),
    /// Check or show the settings
    Config(config::Args),
    /// Show what is supported, for each server and version
    Schema(schema::Args),
    /// Make a running sidecar scrape and push at once
    Flush(probe::FlushArgs),
    /// Exit 0 if a running sidecar is healthy
    Health(probe::HealthArgs),
    /// Serve a simulated model server's metrics, for trying things without a GPU
    Simulate(simulate::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let command = Cli::try_parse().unwrap_or_else(|error| without_secrets(error).exit()).command;
    crate::sidecar::logging::start();
    let outcome = match command {
        Command::Run(args) => run::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Cost(args) => cost::run(args),
        Command::Top(args) => top::run(args),
        Command::Report(args) => report::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Record(args) => record::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Config(args) => config::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Flush(args) => probe::flush(args),
        Command::Health(args) => probe::health(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    };
    outcome.unwrap_or_else(|failure| {
        failure.message.lines().for_each(crate::sidecar::logging::failure);
        failure.code
    })
}

/// clap quotes a misplaced argument, which may be a URL with a password or a key.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        if let Some(ContextValue::String(text)) = error.get(kind)
            && text.contains(['@', '?'])
        {
            let shown = text.parse::<crate::config::Url>().map_or("***".to_owned(), |url| url.to_string());
            error.insert(kind, ContextValue::String(shown));
        }
    }
    error
}
