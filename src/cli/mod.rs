//! The command line: one file for each command.

mod completions;
mod config;
mod convert;
mod demo;
mod doctor;
mod probe;
mod record;
mod report;
mod run;
mod schema;
mod simulate;
mod support;
mod top;
mod watching;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use support::{Failure, Outcome, block_on, load, parse_duration, print, stop_requested};

/// An OpenTelemetry sidecar for vLLM, Triton, JetStream and SGLang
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
    Demo(demo::command::Args),
    /// Find out why a dashboard is empty
    Doctor(doctor::command::Args),
    /// Watch a server live in the terminal
    Top(top::command::Args),
    /// Summarise a recording, or a live server for a time or a command
    Report(report::command::Args),
    /// Save a server's scrapes and spans as a recording
    Record(record::Args),
    /// Turn a recording or saved scrapes into OTLP/JSON
    Convert(convert::Args),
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
    let command = Cli::parse().command;
    crate::sidecar::logging::start();
    let outcome = match command {
        Command::Run(args) => run::run(args),
        Command::Demo(args) => demo::command::run(args),
        Command::Doctor(args) => doctor::command::run(args),
        Command::Top(args) => top::command::run(args),
        Command::Report(args) => report::command::run(args),
        Command::Record(args) => record::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Config(args) => config::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Flush(args) => probe::flush(args),
        Command::Health(args) => probe::health(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Completions(args) => completions::run(args),
    };
    outcome.unwrap_or_else(|failure| {
        // With standard error closed, the exit code is all that is left to say.
        failure.message.lines().try_for_each(|line| writeln!(std::io::stderr(), "error: {line}")).ok();
        failure.code
    })
}
