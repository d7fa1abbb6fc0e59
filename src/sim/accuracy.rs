//! The accuracy benchmark: exported percentiles against the truth, beside plain interpolation.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::config::{self, Layout, Overrides};
use crate::engine::setup::Setup;
use crate::model::names::{DURATION, REQUEST_LATENCIES, TPOT, TTFT};
use crate::model::time::{SECOND, seconds};
use crate::model::{Nanos, RequestRecord};
use crate::scrape::recording::{Content, Recording, Step, replay};
use crate::sim::gpu_runs::{LAYOUTS, LIMITS, Run, Scores, read_runs};
use crate::sim::recount::{Recount, nanos_of};
use crate::sim::trial::{Outcome, QUANTILES, Trial, mean};
use crate::sim::{Flavor, Workload};

type Fallible<T> = Result<T, Box<dyn Error>>;

/// Seconds between scrapes.
const INTERVALS: [Nanos; 3] = [1, 5, 15];
const SEEDS: std::ops::Range<u64> = 101..104;
const SECONDS: f64 = 200.0;
/// How many variations of a recording are averaged. One alone has too few requests for a stable p99.
const VARIATIONS: u64 = 100;
const HEADING: &str = "| Traffic | Plain | Exponential 1 s | 5 s | 15 s | Explicit 1 s | 5 s | 15 s | With spans |\n\
                       |---|---|---|---|---|---|---|---|---|";

/// Prints Markdown tables for the simulated suite, or else for these folders: recordings, and folders of GPU runs.
pub fn run(folders: &[PathBuf]) -> Fallible<()> {
    let no_variables = std::iter::empty::<(String, String)>().collect();
    let setup = Setup::of(config::load(&Overrides::default(), &no_variables)?)?;
    println!("Mean relative error of p50, p90 and p99.");
    if folders.is_empty() {
        simulated(&setup)?;
        composed(&setup)?;
    }
    for folder in folders {
        if folder.join("index.jsonl").exists() {
            recorded(folder, &setup)?;
        } else {
            on_gpus(&read_runs(folder)?, &setup)?;
        }
    }
    Ok(())
}

fn print_row(name: &str, cells: impl IntoIterator<Item = Option<f64>>) {
    let percent =
        |cell: Option<f64>| cell.map_or(" |".to_owned(), |error| format!(" {:.1}% |", error * 100.0));
    println!("| {name} |{}", cells.into_iter().map(percent).collect::<String>());
}

fn column_means(rows: &[Vec<Option<f64>>]) -> Vec<Option<f64>> {
    let columns = 0..rows.first().map_or(0, Vec::len);
    columns.map(|column| mean(rows.iter().filter_map(|row| *row.get(column)?))).collect()
}

/// The cells under [`HEADING`], from an outcome for each of [`INTERVALS`].
fn row(scraped: &[Outcome], traced: Option<&Outcome>, metrics: &[&str]) -> Vec<Option<f64>> {
    let errors = |layout| scraped.iter().map(move |outcome| outcome.mean_error(metrics, layout));
    let traced = traced.and_then(|outcome| outcome.mean_error(metrics, Layout::Exponential));
    let refined = errors(Layout::Exponential).chain(errors(Layout::Explicit));
    errors(Layout::Server).take(1).chain(refined).chain([traced]).collect()
}

/// Prints a row for each workload, as the mean over the seeds, and one for all of them.
fn over_the_suite(cells: impl Fn(Trial) -> Fallible<Vec<Option<f64>>>) -> Fallible<()> {
    let mut rows = Vec::new();
    for (name, workload) in Workload::suite() {
        let seconds = SECONDS.max(SECONDS / workload.rate);
        let runs = SEEDS.map(|seed| cells(Trial::new(Flavor::Vllm, workload.clone(), seed, seconds)));
        let means = column_means(&runs.collect::<Fallible<Vec<_>>>()?);
        print_row(name, means.clone());
        rows.push(means);
    }
    print_row("mean", column_means(&rows));
    Ok(())
}

fn simulated(setup: &Setup) -> Fallible<()> {
    println!("\nSimulated vLLM: TTFT, TPOT and duration.\n\n{HEADING}");
    over_the_suite(|trial| {
        let at = |interval: &Nanos| {
            Trial { scrape_interval: interval * SECOND, ..trial.clone() }.run(setup, |_| ())
        };
        let scraped: Vec<Outcome> = INTERVALS.iter().map(at).collect::<Result<_, _>>()?;
        let traced = Trial { span_sampling: Some(1), ..trial }.run(setup, |_| ())?;
        Ok(row(&scraped, Some(&traced), &REQUEST_LATENCIES))
    })
}

fn composed(setup: &Setup) -> Fallible<()> {
    println!(
        "\nDerived histograms, exponential, 1 s.\n\n\
         | Traffic | vLLM 0.10 TPOT | Triton TPOT | JetStream TTFT | JetStream duration |\n|---|---|---|---|---|"
    );
    over_the_suite(|trial| {
        let run = |flavor, without| Trial { flavor, without, ..trial.clone() }.run(setup, |_| ());
        let vllm = run(Flavor::Vllm, &["request_time_per_output_token"])?;
        let triton = run(Flavor::Triton, &[])?;
        let jetstream = run(Flavor::Jetstream, &[])?;
        let cases = [(&vllm, TPOT), (&triton, TPOT), (&jetstream, TTFT), (&jetstream, DURATION)];
        Ok(cases.map(|(outcome, metric)| outcome.mean_error(&[metric], Layout::Exponential)).into())
    })
}

/// A line of `requests.jsonl`: what a client measured.
#[derive(Deserialize)]
struct ClientRequest {
    model: Option<String>,
    start_unix_ms: f64,
    ttft_s: Option<f64>,
    e2e_s: f64,
    output_tokens: Option<u64>,
    finish_reason: Option<String>,
}

fn clients_by_model(folder: &Path) -> Fallible<BTreeMap<Option<String>, Vec<RequestRecord>>> {
    let path = folder.join("requests.jsonl");
    let text = std::fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut models: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in text.lines() {
        let ClientRequest {
            model,
            start_unix_ms,
            ttft_s: ttft,
            e2e_s: duration,
            output_tokens,
            finish_reason,
        } = serde_json::from_str(line)?;
        if !matches!(finish_reason.as_deref(), Some("client_abort" | "error")) {
            let decoded = ttft.zip(output_tokens.filter(|tokens| *tokens > 1));
            let tpot = decoded.map(|(ttft, tokens)| (duration - ttft) / (tokens - 1) as f64);
            let start = nanos_of(start_unix_ms / 1e3);
            let record =
                RequestRecord { model: model.clone(), start, ttft, tpot, duration, ..Default::default() };
            models.entry(model).or_default().push(record);
        }
    }
    Ok(models)
}

/// Replays every `nth` scrape, and the last.
fn thinned(folder: &Path, setup: &Setup, nth: usize) -> Fallible<Outcome> {
    let events: Vec<_> = Recording::open(folder, &setup.settings.limits)?.collect::<Result<_, _>>()?;
    let target = setup.settings.targets.first().cloned().unwrap_or_default();
    let mut engine = setup.engine(&target, 0).counting_from_zero();
    for (index, event) in events.iter().enumerate() {
        if let Content::Scrape { body, content_type, .. } = &event.content
            && (index % nth == 0 || index + 1 == events.len())
        {
            engine.ingest(body, content_type, event.time)?;
        }
    }
    Ok(Outcome { engine, truth: Vec::new() })
}

/// Counts real requests into vLLM's buckets afresh: from half to four times as slow, arriving from half
/// to twice as fast, and scraped at another phase.
fn varied(truth: &[RequestRecord], setup: &Setup, seed: u64) -> Fallible<Vec<Option<f64>>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let slower = (3.0 * random.f64() - 1.0).exp2();
    let faster = (2.0 * random.f64() - 1.0).exp2();
    let phase = 1.0 + random.f64();
    let first = truth.iter().map(|request| request.start).min().unwrap_or_default();
    let vary = |request: &RequestRecord| RequestRecord {
        start: nanos_of(phase + seconds(request.start - first) / faster),
        ttft: request.ttft.map(|ttft| ttft * slower),
        tpot: request.tpot.map(|tpot| tpot * slower),
        duration: request.duration * slower,
        ..Default::default()
    };
    let truth: Vec<_> = truth.iter().map(vary).collect();
    let end =
        truth.iter().map(|request| request.start + nanos_of(request.duration)).max().unwrap_or_default();
    let target = setup.settings.targets.first().cloned().unwrap_or_default();
    let scraped = INTERVALS.map(|interval| -> Fallible<Outcome> {
        let mut engine = setup.engine(&target, 0).counting_from_zero();
        let mut recount = Recount::new(&truth);
        for now in (1..=end / (interval * SECOND) + 1).map(|scrape| scrape * interval * SECOND) {
            engine.ingest(recount.page_at(now).as_bytes(), "text/plain", now)?;
        }
        Ok(Outcome { engine, truth: truth.clone() })
    });
    Ok(row(&scraped.into_iter().collect::<Fallible<Vec<_>>>()?, None, &REQUEST_LATENCIES))
}

fn recorded(folder: &Path, setup: &Setup) -> Fallible<()> {
    println!("\n{}\n\n{HEADING}", folder.display());
    let scraped = INTERVALS.iter().map(|nth| thinned(folder, setup, *nth as usize));
    let mut scraped: Vec<Outcome> = scraped.collect::<Fallible<_>>()?;
    let recording = Recording::open(folder, &setup.settings.limits)?.with_traces()?;
    let mut spans = Vec::new();
    let replayed = replay(recording, setup, |_, step| {
        if let Step::Request(request) = step {
            spans.push(request.clone());
        }
    })?;
    let mut traced = (!spans.is_empty()).then_some(Outcome { engine: replayed.engine, truth: Vec::new() });

    for (model, clients) in clients_by_model(folder)? {
        // Clients also wait for the network, so the server's own spans are the fairer truth.
        let spans = spans.iter().filter(|span| model.is_none() || span.model == model).cloned().collect();
        for (source, truth) in
            [("clients", clients), ("spans", spans)].iter().filter(|(_, truth)| !truth.is_empty())
        {
            for outcome in scraped.iter_mut().chain(&mut traced) {
                outcome.truth.clone_from(truth);
            }
            let name =
                |what: &str| format!("{} {what}, against {source}", model.as_deref().unwrap_or_default());
            for metric in [TTFT, TPOT, DURATION, "triton.request.duration"] {
                let Some(best) = scraped
                    .iter()
                    .chain(&traced)
                    .find(|outcome| outcome.errors(metric, Layout::Server).is_some())
                else {
                    continue;
                };
                let count =
                    best.exported(metric, Layout::Server).and_then(|value| Some(value.totals()?.count));
                let count = count.unwrap_or_default();
                let wanted = best.true_values(metric).len();
                let each: Vec<String> = best
                    .errors(metric, Layout::Exponential)
                    .iter()
                    .flatten()
                    .map(|error| format!("{:.1}%", error * 100.0))
                    .collect();
                let of_mean = best.error_of_mean(metric).unwrap_or(f64::NAN) * 100.0;
                let what =
                    format!("{metric} ({count} of {wanted}; mean {of_mean:.1}%; each {})", each.join(" "));
                print_row(name(&what).trim_start(), row(&scraped, traced.as_ref(), &[metric]));
            }
            print_row(name("all three").trim_start(), row(&scraped, traced.as_ref(), &REQUEST_LATENCIES));
            if truth.iter().any(|request| request.tpot.is_some()) {
                let rows = (0..VARIATIONS).map(|seed| varied(truth, setup, seed));
                print_row(name("varied").trim_start(), column_means(&rows.collect::<Fallible<Vec<_>>>()?));
            }
        }
    }
    Ok(())
}

fn on_gpus(runs: &[Run], setup: &Setup) -> Fallible<()> {
    print_scores(runs, &runs.iter().map(|run| run.score(setup)).collect::<Fallible<Vec<_>>>()?);
    Ok(())
}

/// Prints the tables for these GPU runs.
pub(crate) fn print_scores(runs: &[Run], scores: &[Scores]) {
    let by_run = |columns: Vec<String>, cells: &dyn Fn(&Scores) -> Vec<Option<f64>>| {
        print_heading("Run", &columns);
        let rows: Vec<_> = scores.iter().map(cells).collect();
        for (run, row) in runs.iter().zip(&rows) {
            print_row(&run.name, row.clone());
        }
        let sizes = rows.iter().map(|row| row.iter().map(|cell| cell.map(f64::abs)).collect());
        print_row("mean size", column_means(&sizes.collect::<Vec<_>>()));
    };
    println!("\nGoodput: the exported share that met every limit, less the true share.");
    let limits = LIMITS.iter().map(|limits| limits.name.to_owned());
    by_run(limits.collect(), &|scores| scores.goodput.iter().copied().map(Some).collect());

    println!("\nPercentiles, over the whole run and in one-minute windows.");
    let views: Vec<String> =
        LAYOUTS.iter().flat_map(|layout| [format!("{layout:?}"), format!("{layout:?}, windows")]).collect();
    let errors_by_view = |scores: &Scores| -> Vec<Vec<Option<f64>>> {
        scores.percentiles.iter().flat_map(|errors| [errors.whole.clone(), errors.windowed.clone()]).collect()
    };
    by_run(views.clone(), &|scores| {
        errors_by_view(scores).into_iter().map(|errors| mean(errors.into_iter().flatten())).collect()
    });

    let figures =
        ["TTFT", "TPOT", "Duration"].map(|name| QUANTILES.map(|q| format!("{name} p{:.0}", q * 100.0)));
    print_heading("Mean of the runs", figures.as_flattened());
    for (index, view) in views.iter().enumerate() {
        let rows: Vec<_> = scores.iter().map(|scores| errors_by_view(scores).swap_remove(index)).collect();
        print_row(view, column_means(&rows));
    }
}

fn print_heading(first: &str, columns: &[String]) {
    println!("\n| {first} | {} |\n|---|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
