use std::collections::BTreeMap;

use super::backend::{Backend, Takes};
use super::disk::MemoryDisk;
use super::server::{Server, TOKENS_PER_REQUEST};
use crate::config::{self, Environment, Overrides};
use crate::engine::setup::Setup;
use crate::export::transport::Outcome;
use crate::export::{Attempt, Next, Route};
use crate::model::time::SECOND;
use crate::model::{Nanos, names};
use crate::net;
use crate::scrape::{Description, Scrape};
use crate::sidecar::pipeline::Pipeline;
use crate::state::{Store, Worker, Writer};

const EPOCH: Nanos = 1_800_000_000 * SECOND;

/// A cumulative exporter and a delta one, and then `more`.
pub fn setup(more: &[&str]) -> Setup {
    let both = "exporters=[{endpoint: 'cumulative:1'}, {endpoint: 'delta:1', temporality: delta}]";
    let set = [&[both, "exporters.0.compression=none", "exporters.1.compression=none"], more].concat();
    let overrides = Overrides { set: set.into_iter().map(String::from).collect(), ..Overrides::default() };
    Setup::of(config::load(&overrides, &Environment::default()).unwrap()).unwrap()
}

/// What becomes of an attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reply {
    Accept,
    /// The backend is down, or says "later".
    Unavailable,
    /// The backend takes the request, and its answer is lost.
    Lose,
    /// The backend takes the request, and the sidecar dies before the answer.
    Die,
    /// The backend takes the request, and answers in place of the exporter's next attempt.
    Delay,
    /// The backend refuses the request for good.
    Reject,
    /// The backend refuses some of its points for good.
    Partial,
}

/// A pipeline, with the servers, the disk and the backends around it.
pub struct World {
    pub setup: Setup,
    pub pipeline: Pipeline,
    pub disk: MemoryDisk,
    /// Stands in for the thread that writes the state folder.
    pub worker: Option<Worker>,
    /// Changes then wait for [`Self::write`]. Otherwise each step makes its own.
    pub disk_is_slow: bool,
    /// By the endpoint's host.
    pub backends: BTreeMap<String, Backend>,
    /// With their targets' keys, in the order of the first settings.
    pub servers: Vec<(u64, Server)>,
    pub now: Nanos,
    in_flight: BTreeMap<Route, Box<Attempt>>,
    /// Since the sidecar started.
    refused_points: u64,
}

impl World {
    /// A sidecar that has taken its baselines from servers that were already busy.
    pub fn new(setup: &Setup) -> Self {
        let mut servers = Vec::new();
        for (index, target) in setup.settings.targets.iter().enumerate() {
            let server = Server::new(format!("model-{index}"), EPOCH - 3600 * SECOND);
            servers.push((Description::fixed(target).key, server));
        }
        let mut world = Self {
            setup: setup.clone(),
            pipeline: Pipeline::new(setup.clone()),
            disk: MemoryDisk::default(),
            worker: None,
            disk_is_slow: false,
            backends: BTreeMap::new(),
            servers,
            now: EPOCH,
            in_flight: BTreeMap::new(),
            refused_points: 0,
        };
        world.restart_sidecar();
        world.scrape();
        world
    }

    fn tick(&mut self) -> Nanos {
        self.now += SECOND;
        self.now
    }

    /// As after SIGKILL: changes that wait for the disk are lost. The new process may die as it starts, too.
    pub fn restart_sidecar(&mut self) {
        let now = self.tick();
        if std::mem::take(&mut self.disk.contents().has_died) {
            self.disk.contents().kill_after = None;
        }
        self.in_flight.clear();
        self.refused_points = 0;
        let (store, stored) = Store::open(Box::new(self.disk.clone())).unwrap();
        let (writer, worker) = Writer::new(store);
        self.worker = Some(worker);
        self.pipeline = Pipeline::new(Setup::idle(None));
        self.pipeline.restore(writer, stored, &self.setup.settings.exporters, now);
        self.pipeline.reload(self.setup.clone(), now);
        self.end_step();
    }

    /// As the running sidecar does it: an export under the old settings, then the new ones.
    pub fn reload(&mut self, setup: &Setup) {
        let now = self.tick();
        self.setup = setup.clone();
        self.pipeline.export(now);
        self.pipeline.reload(setup.clone(), now);
        self.end_step();
    }

    fn end_step(&mut self) {
        self.write(if self.disk_is_slow { 0 } else { usize::MAX });
    }

    /// Makes up to this many of the waiting changes, and restarts the sidecar if it died in one.
    pub fn write(&mut self, changes: usize) {
        if let Some(worker) = &mut self.worker {
            for _ in 0..changes {
                if !worker.step() {
                    break;
                }
            }
            if self.disk.contents().has_died {
                self.restart_sidecar();
            }
        }
    }

    /// Lets the disk catch up, with no kill.
    pub fn write_all(&mut self) {
        self.disk.contents().kill_after = None;
        self.write(usize::MAX);
    }

    /// On each server.
    pub fn serve(&mut self, requests: u64) {
        for (_, server) in &mut self.servers {
            server.serve(requests);
        }
    }

    pub fn is_watched(&self, server: usize) -> bool {
        self.pipeline.targets.get(&self.servers[server].0).is_some_and(|target| target.retired.is_none())
    }

    /// What a server does between its last scrape and its end, no one can know. So it is scraped first,
    /// and only the checkpoint rule carries that scrape through a kill.
    pub fn restart_server(&mut self, server: usize) {
        if self.is_watched(server) {
            self.disk.contents().kill_after = None;
            self.scrape_one(server);
            self.write_all();
            let now = self.tick();
            self.servers[server].1.restart(now);
        }
    }

    pub fn scrape(&mut self) {
        for server in 0..self.servers.len() {
            self.scrape_one(server);
        }
    }

    pub fn scrape_one(&mut self, server: usize) {
        let page = self.servers[server].1.page();
        self.handle_scrape(server, Scrape::of_page(page.as_bytes(), "text/plain"));
    }

    pub fn fail_scrape(&mut self, server: usize) {
        self.handle_scrape(server, Scrape { page: Err(net::Error::Timeout), ..Scrape::of_page(b"", "") });
    }

    fn handle_scrape(&mut self, server: usize, scrape: Scrape) {
        if self.is_watched(server) {
            let now = self.tick();
            let has_page = scrape.page.is_ok();
            let next = self.pipeline.handle_scrape(self.servers[server].0, scrape, now).unwrap();
            assert_eq!(next.outcome.is_ok(), has_page);
            self.end_step();
        }
    }

    pub fn export(&mut self) {
        let now = self.tick();
        self.pipeline.export(now);
        self.end_step();
    }

    /// Serves, scrapes and exports.
    pub fn round(&mut self, requests: u64) {
        self.serve(requests);
        self.scrape();
        self.export();
    }

    /// Returns whether the exporter had anything that it could send.
    pub fn attempt(&mut self, exporter: usize, reply: Reply) -> bool {
        let route = self.pipeline.exporters.routes()[exporter];
        if let Some(attempt) = self.in_flight.remove(&route) {
            self.respond(&attempt, &Outcome::Accepted);
            return true;
        }
        let mut next = self.pipeline.exporters.next(route);
        if matches!(next, Next::WaitForDisk { .. }) {
            // Choosing a request can remove files, which the writer's thread would see to.
            self.end_step();
            next = self.pipeline.exporters.next(route);
        }
        let Next::Send(attempt) = next else { return false };
        let mut refused = 0;
        if reply != Reply::Unavailable {
            let takes = match reply {
                Reply::Reject => Takes::Nothing,
                Reply::Partial => Takes::EveryOther,
                _ => Takes::All,
            };
            let backend = self.backends.entry(attempt.destination.endpoint.host().to_owned()).or_default();
            refused = backend.receive(&attempt.payload, takes);
        }
        self.refused_points += refused;
        match reply {
            Reply::Accept => self.respond(&attempt, &Outcome::Accepted),
            Reply::Lose => {
                self.respond(&attempt, &Outcome::Unconfirmed { cause: "lost".into(), after: None })
            }
            Reply::Unavailable => {
                self.respond(&attempt, &Outcome::Retry { cause: "down".into(), after: None });
            }
            Reply::Die => self.restart_sidecar(),
            Reply::Delay => {
                self.in_flight.insert(route, attempt);
            }
            Reply::Reject => self.respond(&attempt, &Outcome::Rejected { cause: "no".into() }),
            Reply::Partial => {
                self.respond(&attempt, &Outcome::Partial { rejected: refused, message: "some".into() });
            }
        }
        true
    }

    fn respond(&mut self, attempt: &Attempt, outcome: &Outcome) {
        let now = self.tick();
        self.pipeline.on_response(attempt, outcome, now);
        let counted = self.pipeline.exporters.dropped().by_name().get("rejected").copied();
        assert_eq!(counted.unwrap_or_default(), self.refused_points, "refused points are counted");
        self.end_step();
    }

    pub fn deliver(&mut self) {
        for exporter in 0..self.setup.settings.exporters.len() {
            while self.attempt(exporter, Reply::Accept) {}
        }
    }

    /// Ends all faults and lets everything arrive.
    pub fn heal(&mut self) {
        self.disk_is_slow = false;
        self.write_all();
        self.round(0);
        self.deliver();
    }

    /// Every backend has each server's tokens, requests, and count and sum of durations.
    #[track_caller]
    pub fn assert_exact(&self, context: &str) {
        assert!(!self.backends.is_empty());
        for (name, backend) in &self.backends {
            for (_, Server { model, truth, .. }) in &self.servers {
                let totals = [names::TOKENS, names::FINISHED, names::DURATION]
                    .map(|metric| backend.total(metric, model));
                assert_eq!(
                    totals.map(|total| total.value),
                    [TOKENS_PER_REQUEST, 1, 1].map(|each| (truth.requests * each) as f64),
                    "{name}, {model}: {context}"
                );
                let sum = totals[2].sum;
                assert!(
                    (sum - truth.seconds).abs() < 1e-9,
                    "{name}, {model}: {sum} s for {}: {context}",
                    truth.seconds
                );
            }
        }
    }

    pub fn dropped(&self, reason: &str) -> u64 {
        self.pipeline.status(self.now).dropped.get(reason).copied().unwrap_or_default()
    }

    /// By exporter.
    pub fn queued_bytes(&self) -> Vec<usize> {
        self.pipeline.exporters.status(self.now).iter().map(|exporter| exporter.queued_bytes).collect()
    }
}
