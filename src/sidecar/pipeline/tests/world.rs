use std::collections::BTreeMap;

use super::backend::Backend;
use super::disk::MemoryDisk;
use crate::config::{self, Environment, Overrides};
use crate::engine::ScrapeFailure;
use crate::engine::setup::Setup;
use crate::export::transport::Outcome;
use crate::model::Nanos;
use crate::model::time::{SECOND, seconds};
use crate::scrape::Scrape;
use crate::sidecar::pipeline::Pipeline;
use crate::state::Store;

const EPOCH: Nanos = 1_800_000_000 * SECOND;

/// A cumulative exporter and a delta one, and then `more`.
pub fn setup(more: &[&str]) -> Setup {
    let both = "exporters=[{endpoint: 'cumulative:1'}, {endpoint: 'delta:1', temporality: delta}]";
    let set = [&[both, "exporters.0.compression=none", "exporters.1.compression=none"], more].concat();
    let overrides = Overrides { set: set.into_iter().map(String::from).collect(), ..Overrides::default() };
    Setup::of(config::load(&overrides, &Environment::default()).unwrap()).unwrap()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reply {
    Accept,
    /// The backend is down, or says "later".
    Refuse,
    /// The backend takes the request, and its answer is lost.
    Lose,
    /// The backend takes the request, and the sidecar dies before the answer.
    Die,
}

pub struct World {
    pub setup: Setup,
    pub pipeline: Pipeline,
    pub disk: MemoryDisk,
    /// By the endpoint's host.
    pub backends: BTreeMap<String, Backend>,
    pub now: Nanos,
    /// Requests since the server started, and when that was. Each has 7 output tokens.
    server: (u64, Nanos),
    pub served: u64,
}

impl World {
    /// A sidecar that has taken its baseline from a server that was already busy.
    pub fn new(setup: &Setup) -> Self {
        let mut world = Self::on(MemoryDisk::default(), setup, 1000, EPOCH);
        world.scrape();
        world
    }

    pub fn on(disk: MemoryDisk, setup: &Setup, requests_so_far: u64, now: Nanos) -> Self {
        let (pipeline, server) = (Pipeline::new(setup.clone()), (requests_so_far, EPOCH - 3600 * SECOND));
        let mut world =
            Self { setup: setup.clone(), pipeline, disk, backends: BTreeMap::new(), now, server, served: 0 };
        world.restart_sidecar();
        world
    }

    fn tick(&mut self) -> Nanos {
        self.now += SECOND;
        self.now
    }

    /// As after SIGKILL. The new process may die while it starts, too.
    pub fn restart_sidecar(&mut self) {
        let now = self.tick();
        if std::mem::take(&mut self.disk.0.borrow_mut().has_died) {
            self.disk.0.borrow_mut().fuse = None;
        }
        let (store, stored) = Store::open(Box::new(self.disk.clone())).unwrap();
        self.pipeline = Pipeline::new(Setup::idle(None));
        self.pipeline.restore(store, stored, &self.setup.settings.exporters, now);
        self.reload(&self.setup.clone());
    }

    pub fn reload(&mut self, setup: &Setup) {
        self.setup = setup.clone();
        self.pipeline.reload(setup.clone(), self.now);
        self.survive();
    }

    fn survive(&mut self) {
        if self.disk.0.borrow().has_died {
            self.restart_sidecar();
        }
    }

    pub fn serve(&mut self, requests: u64) {
        self.server.0 += requests;
        self.served += requests;
    }

    /// What a server does between its last scrape and its end, no one can know. So it is flushed first.
    pub fn restart_server(&mut self) {
        self.disk.0.borrow_mut().fuse = None;
        self.scrape();
        self.server = (0, self.tick());
    }

    pub fn scrape(&mut self) {
        let ((requests, started), now) = (self.server, self.tick());
        let page = format!(
            "process_start_time_seconds {}\n\
             vllm:generation_tokens_total{{model_name=\"m\"}} {}\n\
             vllm:request_success_total{{model_name=\"m\",finished_reason=\"stop\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_bucket{{model_name=\"m\",le=\"1\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_bucket{{model_name=\"m\",le=\"+Inf\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_count{{model_name=\"m\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_sum{{model_name=\"m\"}} {}\n",
            seconds(started),
            requests * 7,
            requests as f64 * 0.5,
        );
        let live = self.pipeline.targets.iter().filter(|(_, it)| it.retired.is_none());
        for key in live.map(|(key, _)| *key).collect::<Vec<_>>() {
            let scrape = Scrape::of_page(page.as_bytes(), "text/plain");
            self.pipeline.handle_scrape(key, scrape, now).unwrap().outcome.unwrap();
        }
        self.survive();
    }

    pub fn miss(&mut self) {
        self.pipeline
            .targets
            .values_mut()
            .for_each(|watched| watched.engine.handle_failure(ScrapeFailure::Inconclusive));
    }

    pub fn export(&mut self) {
        let now = self.tick();
        self.pipeline.export(now);
        self.survive();
    }

    /// Serves, scrapes and exports.
    pub fn round(&mut self, requests: u64) {
        self.serve(requests);
        self.scrape();
        self.export();
    }

    /// Returns whether the exporter had anything to send.
    pub fn attempt(&mut self, exporter: usize, reply: Reply) -> bool {
        let now = self.tick();
        let outbox = &mut self.pipeline.outboxes[exporter];
        let (slot, host) = (outbox.slot, outbox.settings.destination.endpoint.host().to_owned());
        let Some(attempt) = outbox.next_attempt() else { return false };
        if reply != Reply::Refuse {
            self.backends.entry(host).or_default().receive(&attempt.payload);
        }
        let retry = Outcome::Retry { cause: "down".into(), after: None };
        match reply {
            Reply::Die => self.restart_sidecar(),
            Reply::Accept => self.pipeline.settle(slot, &attempt, &Outcome::Accepted, now),
            Reply::Refuse | Reply::Lose => self.pipeline.settle(slot, &attempt, &retry, now),
        }
        self.survive();
        true
    }

    pub fn deliver(&mut self) {
        (0..self.pipeline.outboxes.len()).for_each(|exporter| while self.attempt(exporter, Reply::Accept) {});
    }

    /// Ends all faults and lets everything arrive.
    pub fn heal(&mut self) {
        self.disk.0.borrow_mut().fuse = None;
        self.round(0);
        self.deliver();
    }

    #[track_caller]
    pub fn assert_exact(&self, context: &str) {
        assert!(!self.backends.is_empty());
        for (name, backend) in &self.backends {
            assert_eq!(
                backend.totals(),
                [7, 1, 1].map(|each| (self.served * each) as f64),
                "{name}: {context}"
            );
        }
    }

    pub fn dropped(&self, reason: &str) -> u64 {
        self.pipeline.status(self.now).dropped.get(reason).copied().unwrap_or_default()
    }
}
