//! A simulated server and an engine that scrapes it, for the tests of `summary` and `top`.

use crate::config::{Loaded, Settings};
use crate::engine::Engine;
use crate::engine::setup::Setup;
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::sim::{Flavor, Server, Workload};

pub const START: Nanos = 1_800_000_000 * SECOND;

pub fn engine(now: Nanos) -> Engine {
    let setup = Setup::of(Loaded { settings: Settings::default(), warnings: Vec::new() }).unwrap();
    setup.engine(&setup.settings.targets[0], now)
}

pub struct ScrapedServer {
    pub server: Server,
    pub engine: Engine,
    pub now: Nanos,
}

impl ScrapedServer {
    /// Its first scrape, before any request, has been taken.
    pub fn new(flavor: Flavor, workload: Workload) -> Self {
        let mut scraped =
            Self { server: Server::new(flavor, workload, 7, START), engine: engine(START), now: START };
        scraped.scrape_after(0);
        scraped
    }

    pub fn scrape_after(&mut self, pause: Nanos) {
        self.now += pause;
        self.server.advance_to(self.now);
        self.engine.ingest(self.server.page().as_bytes(), "text/plain", self.now).unwrap();
    }
}
