//! Takes each page through an engine of its own.

use std::path::PathBuf;
use std::rc::Rc;

use crate::cli::doctor::join_in_order;
use crate::cli::support::Failure;
use crate::engine::setup::Setup;
use crate::model::clock;
use crate::model::text::Printable;
use crate::prom::{Line, lines, parse_line};
use crate::scrape::discovery::{self, Update};
use crate::scrape::recording::{Recording, Step, replay};
use crate::scrape::{Cadence, Description, Scraper, Target, TargetState};

const SCRAPES_AT_ONCE: usize = 16;

pub struct ReadPage {
    pub target: Target,
    /// How many series a direct scrape stores.
    pub series: usize,
}

impl ReadPage {
    fn new(target: Target, series: usize) -> Self {
        let (label, engine) = (&target.label, &target.engine);
        for advice in engine.recognition().stats_advice() {
            tracing::warn!("{label}: some statistics seem to be off, and are not counted. {advice}");
        }
        let advice = engine.warnings().filter(|warning| warning.is_drop).map(|warning| warning.advice);
        for warning in advice.chain(engine.unused_settings().iter().map(String::as_str)) {
            tracing::warn!("{label}: {warning}");
        }
        Self { target, series }
    }
}

/// Of a recording, the last page counts.
pub fn saved(path: PathBuf, setup: &Setup) -> Result<ReadPage, Failure> {
    let recording = Recording::of_paths(std::slice::from_ref(&path), &setup.settings.limits);
    let mut series = 0;
    let replayed = replay(recording.map_err(Failure::failed)?, setup, |_, step| match step {
        Step::Scraped(body) => series = count_series(body),
        Step::Skipped(problem) => tracing::warn!("{problem}"),
        Step::Request(_) => {}
    });
    let label = Printable(&path.to_string_lossy()).to_string();
    let mut target = Target::undescribed(label, setup, replayed.map_err(Failure::failed)?.engine);
    target.state = TargetState::Up;
    Ok(ReadPage::new(target, series))
}

/// The pages of all targets that discovery finds now, and a line for each that cannot be read.
pub async fn live(setup: &Rc<Setup>) -> (Vec<ReadPage>, Vec<String>) {
    let (mut pages, mut problems) = (Vec::new(), Vec::new());
    for mut source in discovery::sources(&setup.settings) {
        let update = source.next().await;
        problems.extend(source.problems());
        let Update::Found { targets, left_out } = update else { continue };
        if left_out > 0 {
            problems.push(format!("{left_out} targets are beyond what one source may find; narrow it"));
        }
        for group in targets.chunks(SCRAPES_AT_ONCE) {
            for outcome in join_in_order(group.iter().map(|it| scrape(setup.clone(), it.clone()))).await {
                match outcome {
                    Ok(page) => pages.push(page),
                    Err(problem) => problems.push(problem),
                }
            }
        }
    }
    if pages.is_empty() && problems.is_empty() {
        problems.push("discovery finds no target; `infertap doctor` says why".to_owned());
    }
    (pages, problems)
}

async fn scrape(setup: Rc<Setup>, description: Description) -> Result<ReadPage, String> {
    let engine = setup.engine(&description.settings, clock::now()).counting_from_zero();
    let mut target = Target::new(&description, &setup, Cadence::Steady, engine);
    let mut body = Vec::new();
    if let Err(error) = Scraper::new(&setup.settings, &description).inspect(&mut target, &mut body).await {
        let cause = error.explain(&setup.catalog, description.settings.server.as_deref());
        return Err(format!("{} is not counted: {cause}", target.label));
    }
    target.engine.release_all();
    Ok(ReadPage::new(target, count_series(&body)))
}

fn count_series(body: &[u8]) -> usize {
    let series = lines(body).filter_map(|line| match parse_line(line) {
        Line::Sample(sample) => Some(sample.series),
        _ => None,
    });
    series.collect::<foldhash::HashSet<_>>().len()
}
