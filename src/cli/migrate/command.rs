//! The flags of `migrate`, and its steps.

use std::path::PathBuf;
use std::process::ExitCode;

use super::families::{self, Scope};
use super::mentions::Mentions;
use super::outlets::Export;
use super::rebuild::{Verdict, rebuild};
use super::rule_file::RuleFile;
use crate::cli::support::{Failure, Outcome, load, print};
use crate::config::Overrides;

#[derive(clap::Args)]
#[command(
    after_help = "Give it the settings that the sidecars run with. Names that cannot be rebuilt, or that need \
another setting, are listed at the top of the rules.

Examples:
  infertap migrate dashboard.json alerts.yaml keda.yaml --config infertap.yaml > old-names.yaml
  kubectl get prometheusrules,scaledobjects -A -o yaml | infertap migrate -
  infertap migrate --server vllm --version 0.10.2 --job vllm"
)]
pub struct Args {
    /// Dashboards, rule files or any other text that mentions the names; - is standard input [default: all names]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only this server's names; see `infertap schema list`
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The server's release, for its buckets and labels [default: the newest]
    #[arg(long, requires = "server")]
    version: Option<String>,
    /// The `job` label of the rebuilt series [default: that of infertap's series]
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(args: Args) -> Outcome {
    let setup = load(&args.overrides)?;
    let scopes = match &args.server {
        None => setup.catalog.schemas().iter().map(|schema| Scope { schema, release: None }).collect(),
        Some(server) => {
            let schema = setup.catalog.named(server).map_err(Failure::usage)?;
            let release = args.version.as_deref().map(|version| schema.facts.releases.resolve(version));
            vec![Scope { schema, release: release.transpose().map_err(Failure::usage)? }]
        }
    };
    let mentions = if args.files.is_empty() { None } else { Some(Mentions::of_files(&args.files)?) };
    let export = Export::new(&setup);
    let mut file = RuleFile::new(args.job);
    for scope in scopes {
        let wanted = match &mentions {
            Some(mentions) => families::mentioned(scope, mentions),
            None => families::all(scope),
        };
        for family in &wanted {
            file.add(rebuild(family, &export, mentions.as_ref()));
        }
    }
    print(file.text())?;
    if mentions.is_some() {
        for (_, note) in file.notes().filter(|(verdict, _)| *verdict <= Verdict::NeedsSetting) {
            tracing::warn!("{note}");
        }
    }
    if file.is_empty() {
        tracing::warn!(
            "the files mention no server's metrics; `infertap schema show SERVER` lists their names"
        );
    }
    Ok(ExitCode::SUCCESS)
}
