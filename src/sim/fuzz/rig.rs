//! A pipeline with one target, an exporter for each layout, and a clock of its own.

use std::collections::BTreeMap;
use std::io;
use std::sync::LazyLock;

use super::{Fallible, exported};
use crate::config::{self, Environment, Layout, Overrides};
use crate::engine::setup::Setup;
use crate::export::Next;
use crate::export::transport::{Outcome, Payload};
use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord};
use crate::net;
use crate::prom::{Cursor, Page};
use crate::scrape::Scrape;
use crate::sidecar::pipeline::Pipeline;
use crate::state::{Disk, Store, Worker, Writer};

pub const START: Nanos = 1_800_000_000 * SECOND;

/// The target and the first two exporters are those of `tests/fixtures/state-1`. The limits are within
/// a short input's reach.
const SETTINGS: [&str; 7] = [
    "targets=[{url: 'http://127.0.0.1:18765/metrics'}]",
    "exporters=[{endpoint: 'http://127.0.0.1:18766', compression: none, temporality: delta, histograms: exponential}, \
     {endpoint: 'http://127.0.0.1:18766', compression: none, histograms: explicit}, \
     {endpoint: 'http://127.0.0.1:18766', compression: none, temporality: delta, histograms: server}]",
    "spans.listen=127.0.0.1:0",
    "limits.max_series=200",
    "limits.max_labels=32",
    "limits.max_line_bytes=2KiB",
    "limits.max_held_spans=16",
];

pub fn setup() -> Fallible<&'static Setup> {
    static SETUP: LazyLock<Result<Setup, String>> = LazyLock::new(|| {
        let overrides = Overrides { set: SETTINGS.map(String::from).into(), ..Overrides::default() };
        let loaded = config::load(&overrides, &Environment::default());
        loaded.and_then(Setup::of).map_err(|errors| errors.to_string())
    });
    Ok(SETUP.as_ref().map_err(String::as_str)?)
}

pub struct Rig {
    pipeline: Pipeline,
    /// Stands in for the thread that writes the state folder.
    worker: Option<Worker>,
    now: Nanos,
}

impl Rig {
    pub fn new() -> Fallible<Self> {
        Self::start(Pipeline::new(setup()?.clone()), START)
    }

    pub fn restored(files: BTreeMap<String, Vec<u8>>) -> Fallible<Self> {
        let (store, stored) = Store::open(Box::new(Files(files)))?;
        let mut pipeline = Pipeline::new(Setup::idle(None));
        let (writer, worker) = Writer::new(store);
        let latest = pipeline.restore(writer, stored, &setup()?.settings.exporters, START);
        let mut rig = Self::start(pipeline, START.max(latest))?;
        rig.worker = Some(worker);
        // Stored requests are sent unread, so any bytes will do.
        rig.deliver();
        Ok(rig)
    }

    fn start(mut pipeline: Pipeline, now: Nanos) -> Fallible<Self> {
        pipeline.reload(setup()?.clone(), now);
        Ok(Self { pipeline, worker: None, now })
    }

    /// An empty page stands for a closed port.
    pub fn scrape(&mut self, page: &[u8]) {
        self.now = self.now.saturating_add(5 * SECOND);
        let mut scrape = Scrape::of_page(page, "text/plain");
        if page.is_empty() {
            scrape.page = Err(net::Error::Refused);
        }
        for key in Vec::from_iter(self.pipeline.targets.keys().copied()) {
            self.pipeline.handle_scrape(key, scrape.clone(), self.now);
        }
    }

    pub fn add_request(&mut self, request: &RequestRecord) {
        assert!(self.pipeline.add_request(request, None, self.now).is_some());
    }

    pub fn export(&mut self) -> Fallible {
        self.pipeline.export(self.now);
        for payload in self.deliver() {
            exported::check_otlp(payload.decompressed()?.stored())?;
        }
        Ok(())
    }

    /// Everything that a sidecar gives out, with nothing held back.
    pub fn finish(mut self) -> Fallible {
        self.now = self.now.saturating_add(SECOND);
        self.pipeline.release_all();
        self.export()?;
        let mut page = Page::default();
        for (key, watched) in &mut self.pipeline.targets {
            page.add(*key, &watched.engine.snapshot(Layout::Server, self.now));
            // What is saved must pass the checks of a restart.
            watched.engine.restore(watched.engine.save())?;
        }
        exported::check_prometheus(&page.next_chunk(&mut Cursor::default(), usize::MAX));
        Ok(serde_json::to_writer(io::sink(), &self.pipeline.status(self.now))?)
    }

    fn deliver(&mut self) -> Vec<Payload> {
        let mut sent = Vec::new();
        for route in self.pipeline.exporters.routes() {
            loop {
                while self.worker.as_mut().is_some_and(Worker::step) {}
                let Next::Send(attempt) = self.pipeline.exporters.next(route) else { break };
                self.pipeline.on_response(&attempt, &Outcome::Accepted, self.now);
                sent.push(attempt.payload);
            }
        }
        sent
    }
}

struct Files(BTreeMap<String, Vec<u8>>);

impl Disk for Files {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        Ok(self.0.get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.insert(name.into(), bytes.into());
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let file = self.0.remove(from).ok_or(io::ErrorKind::NotFound)?;
        self.0.insert(to.into(), file);
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.remove(name);
        Ok(())
    }
}
