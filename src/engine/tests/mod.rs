//! The engine is tested from outside: settings and pages in, points out.

mod allocations;
mod budget;
mod counting;
mod damage;
mod energy;
mod errors;
mod labels;
mod latency;
mod latency_derived;
mod latency_spans;
mod limits;
mod mapping;
mod merging;
mod objectives;
mod properties;
mod recorded;
mod saturation;
mod shared_names;
mod stalls;
mod switches;
mod templates;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use prost::Message;

use super::{Engine, PageError, Repair, ScrapeFailure, Scraped};
use crate::config::{self, Layout, Overrides};
use crate::engine::setup::Setup;
use crate::model::drops::DropReason;
use crate::model::time::SECOND;
use crate::model::{Nanos, Point, Snapshot, Totals, names};

/// When a [`Rig`] starts watching: 1,800,000,000 s.
pub const START: Nanos = 1_800_000_000 * SECOND;

/// Loading the schemas takes longer than most tests, so each text is loaded once.
pub fn setup(yaml: &str) -> Setup {
    static LOADED: Mutex<BTreeMap<String, Setup>> = Mutex::new(BTreeMap::new());
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.entry(yaml.to_owned()).or_insert_with(|| load(yaml)).clone()
}

fn load(yaml: &str) -> Setup {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, yaml).unwrap();
    let overrides = Overrides { config: Some(file.path().to_owned()), ..Overrides::default() };
    let no_variables = std::iter::empty::<(String, String)>().collect();
    Setup::of(config::load(&overrides, &no_variables).unwrap()).unwrap()
}

/// A path under `tests/fixtures`.
pub fn fixture(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures", path].iter().collect()
}

/// An engine for the first target, and a clock that moves on a second before each page.
pub struct Rig {
    pub setup: Setup,
    pub engine: Engine,
    pub now: Nanos,
}

impl Rig {
    /// Counts as `run` does.
    pub fn new(yaml: &str) -> Self {
        Self::of(setup(yaml))
    }

    pub fn of(setup: Setup) -> Self {
        Self { engine: setup.engine(&setup.settings.targets[0], START), setup, now: START }
    }

    /// Counts as `convert` does.
    pub fn counting_from_zero(self) -> Self {
        Self { engine: self.engine.counting_from_zero(), ..self }
    }

    pub fn offer(&mut self, page: impl AsRef<[u8]>) -> Result<Scraped, PageError> {
        self.now += SECOND;
        self.engine.ingest(page.as_ref(), "text/plain", self.now)
    }

    #[track_caller]
    pub fn feed(&mut self, page: impl AsRef<[u8]>) -> &mut Self {
        self.offer(page).unwrap();
        self
    }

    pub fn reconfigure(&mut self, yaml: &str) {
        self.setup = setup(yaml);
        let identity = self.setup.identity(&self.setup.settings.targets[0], None);
        self.engine.reconfigure(Arc::new(self.setup.policy()), identity);
    }

    pub fn snapshot(&self) -> Snapshot {
        self.engine.snapshot(Layout::Explicit, self.now)
    }

    #[track_caller]
    pub fn number(&self, name: &str, attributes: &[(&str, &str)]) -> Option<f64> {
        number(&self.snapshot(), name, attributes)
    }

    #[track_caller]
    pub fn totals(&self, name: &str, attributes: &[(&str, &str)]) -> Option<Totals> {
        point(&self.snapshot(), name, attributes).map(|point| *point.value.totals().unwrap())
    }

    /// The input tokens of the only model.
    #[track_caller]
    fn tokens(&self) -> Option<f64> {
        self.number(names::TOKENS, &[INPUT])
    }

    /// A scrape that brings no page.
    fn fail(&mut self, failure: ScrapeFailure) -> &mut Self {
        self.now += SECOND;
        self.engine.handle_failure(failure);
        self
    }

    /// Lets time pass, then takes a page and exports.
    fn feed_after(&mut self, seconds: u64, page: impl AsRef<[u8]>) -> &mut Self {
        self.now += seconds * SECOND;
        self.feed(page);
        self.engine.after_export(self.now);
        self
    }

    /// The sidecar stops, and starts again from its state folder.
    fn restart(&mut self) {
        let saved = self.engine.save().encode_to_vec();
        self.engine = self.setup.engine(&self.setup.settings.targets[0], self.now);
        self.engine.restore(Message::decode(&*saved).unwrap()).unwrap();
    }

    pub fn drops(&self, reason: DropReason) -> u64 {
        self.engine.drops().of(reason)
    }

    pub fn repairs(&self, repair: Repair) -> u64 {
        self.engine.repairs().of(repair)
    }
}

/// The one point of this name that has these attributes, among others.
#[track_caller]
pub fn point<'a>(snapshot: &'a Snapshot, name: &str, attributes: &[(&str, &str)]) -> Option<&'a Point> {
    let fits = |point: &&Point| {
        point.metric.name == name
            && attributes.iter().all(|(key, value)| point.attributes.get(key) == Some(value))
    };
    let found: Vec<&Point> = snapshot.points.iter().filter(fits).collect();
    assert!(found.len() <= 1, "several points fit: {found:#?}");
    found.first().copied()
}

#[track_caller]
pub fn number(snapshot: &Snapshot, name: &str, attributes: &[(&str, &str)]) -> Option<f64> {
    point(snapshot, name, attributes).map(|point| point.value.number().unwrap())
}

const INPUT: (&str, &str) = ("gen_ai.token.type", "input");
const OUTPUT: (&str, &str) = ("gen_ai.token.type", "output");
const IDLE: &str = "vllm:num_requests_running{model_name=\"m\"} 0\n";

/// A vLLM page with this many prompt tokens.
fn tokens(count: u64) -> String {
    format!("{IDLE}vllm:prompt_tokens_total{{model_name=\"m\"}} {count}\n")
}

/// A histogram of model `m`, with cumulative counts at 1, 5 and +Inf.
fn histogram(name: &str, [to_1, to_5, all]: [u64; 3], sum: impl std::fmt::Display) -> String {
    let bucket = |le: &str, count: u64| format!("{name}_bucket{{model_name=\"m\",le=\"{le}\"}} {count}\n");
    [bucket("1", to_1), bucket("5", to_5), bucket("+Inf", all)].concat()
        + &format!("{name}_count{{model_name=\"m\"}} {all}\n{name}_sum{{model_name=\"m\"}} {sum}\n")
}

/// The sum of a counter's points that have these attributes, or of a histogram's counts.
fn total(snapshot: &Snapshot, name: &str, attributes: &[(&str, &str)]) -> f64 {
    let fits =
        |point: &&Point| attributes.iter().all(|(key, value)| point.attributes.get(key) == Some(value));
    snapshot.named(name).filter(fits).map(size).sum()
}

/// A point's number, or its histogram's count.
fn size(point: &Point) -> f64 {
    point.value.number().unwrap_or_else(|| point.value.totals().unwrap().count as f64)
}

pub fn read_fixture(path: &str) -> String {
    std::fs::read_to_string(fixture(path)).unwrap()
}

/// Takes the pages of a folder in `tests/fixtures/field` as `convert` does.
pub fn field_input(name: &str) -> Rig {
    let mut rig = Rig::new("").counting_from_zero();
    let paths = (0..).map(|page| fixture(&format!("field/{name}/{page}.prom")));
    for path in paths.take_while(|path| path.exists()) {
        rig.feed(std::fs::read(path).unwrap());
    }
    assert!(rig.now > START, "{name} has no pages");
    rig
}

/// Counts as `convert` does, with one more schema file.
fn with_schema(text: &str) -> Rig {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mine.yaml"), text).unwrap();
    Rig::new(&format!("schemas: {{dirs: [{:?}]}}", folder.path())).counting_from_zero()
}

/// A whole page of a real vLLM, after its load.
fn real_page() -> String {
    read_fixture("recordings/vllm-0.35.0/scrapes/0108.prom")
}
