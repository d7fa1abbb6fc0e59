//! `infertap compare`.

use std::path::{Path, PathBuf};

use super::comparison::Comparison;
use super::sheet;
use crate::cli::output;
use crate::cli::report::document::Report;
use crate::cli::report::objective::Objective;
use crate::cli::report::{self, Excerpt, Questions};
use crate::cli::support::{Failure, Outcome, load, parse_ratio, shown, succeed_unless};
use crate::config::Overrides;
use crate::engine::setup::Setup;
use crate::model::text::Printable;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people
    Table,
    /// Everything, with a format version
    Json,
    /// Tables for a pull request or a job's summary
    Markdown,
    /// One file with charts, which uses no network
    Html,
}

#[derive(clap::Args)]
#[command(
    after_help = "A change counts only if it is more than the server's buckets and the sample sizes can explain.

Examples:
  infertap compare before after
  infertap compare baseline.json run2 --fail-on-regression 10%
  infertap compare before after --slo ttft=500ms --format html --output change.html"
)]
pub struct Args {
    /// The baseline: a recording's folder, or a file from `infertap report --format json`
    #[arg(value_name = "A")]
    baseline: PathBuf,
    /// The run to judge, likewise
    #[arg(value_name = "B")]
    candidate: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Exit 1 if a figure of B is worse by more than this, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_ratio, num_args = 0..=1, default_missing_value = "10%")]
    fail_on_regression: Option<f64>,
    /// Only this model [default: each that both runs have]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Write the comparison to this file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also compare the share of a recording's requests within these limits (repeatable)
    #[arg(long, value_name = "LATENCY=TIME", value_delimiter = ',')]
    slo: Vec<Objective>,
    #[command(flatten)]
    excerpt: Excerpt,
    /// A settings file, for your own schemas [env: INFERTAP_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set one key, such as targets.0.server=vllm (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    output::check(args.output.as_deref())?;
    let setup =
        load(&Overrides { config: args.config.clone(), set: args.set.clone(), ..Overrides::default() })?;
    let reports = [read(&args.baseline, &args, &setup)?, read(&args.candidate, &args, &setup)?];
    let paths = [&args.baseline, &args.candidate].map(|path| path.to_string_lossy().into_owned());
    let comparison = Comparison::of(paths, &reports, args.fail_on_regression);
    comparison.warnings.iter().for_each(|warning| tracing::warn!("{}", Printable(warning)));
    let text = match args.format {
        Format::Table => sheet::of(&comparison).text(),
        Format::Json => serde_json::to_string_pretty(&comparison).unwrap_or_default(),
        Format::Markdown => sheet::of(&comparison).markdown(),
        Format::Html => sheet::of(&comparison).html(),
    };
    let mut failures = comparison.failures.iter().map(|failure| Printable(failure).to_string()).collect();
    output::write(args.output.as_deref(), &text, &mut failures)?;
    succeed_unless(&failures)
}

fn read(path: &Path, args: &Args, setup: &Setup) -> Result<Report, Failure> {
    // A pipe, as from `<(infertap report ...)`, is taken for a report, since it cannot be looked into first.
    let is_pipe = path.exists() && !path.is_dir() && !path.is_file();
    let mut run = if is_pipe || report::is_json(path) {
        let mut run = report::of_json(path)?;
        if !args.slo.is_empty() || args.excerpt.is_given() {
            run.warnings.push("it is a finished report, so --slo, --from and --to do not apply to it".into());
        }
        run
    } else {
        let questions = Questions { batch_size: None, objectives: args.slo.clone() };
        report::of_scrapes(&[path.to_owned()], &args.excerpt, setup, questions)?
    };
    if let Some(model) = &args.model {
        run.keep_model(model).map_err(|unknown| Failure::usage(format!("{}: {unknown}", shown(path))))?;
    }
    Ok(run)
}
