//! The engine is tested from outside: settings and pages in, points out.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Engine, Incident, PageError, Scraped};
use crate::config::{self, Layout, Overrides};
use crate::model::time::SECOND;
use crate::model::{Nanos, Point, Snapshot, Totals};
use crate::setup::Setup;

/// When a [`Rig`] starts watching: 1,800,000,000 s.
pub const START: Nanos = 1_800_000_000 * SECOND;

pub fn setup(yaml: &str) -> Setup {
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

    pub fn incidents(&self, incident: Incident) -> u64 {
        self.engine.tally().of(incident)
    }
}

/// The one point of this name that has these attributes, among others.
#[track_caller]
pub fn point<'a>(snapshot: &'a Snapshot, name: &str, attributes: &[(&str, &str)]) -> Option<&'a Point> {
    let fits = |point: &&Point| {
        point.metric.name == name && attributes.iter().all(|(key, it)| point.attributes.get(key) == Some(it))
    };
    let found: Vec<&Point> = snapshot.points.iter().filter(fits).collect();
    assert!(found.len() <= 1, "several points fit: {found:#?}");
    found.first().copied()
}

#[track_caller]
pub fn number(snapshot: &Snapshot, name: &str, attributes: &[(&str, &str)]) -> Option<f64> {
    point(snapshot, name, attributes).map(|point| point.value.number().unwrap())
}
