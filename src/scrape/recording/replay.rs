//! Plays a recording into a new engine, to get the totals that `run` would have exported.

use std::path::Path;
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

use super::player::{Playback, play};
use super::problem::Problem;
use super::reader::Recording;
use crate::engine::setup::Setup;
use crate::engine::{Engine, Identity, PageError};
use crate::model::time::nanos;
use crate::model::{Nanos, RequestRecord};
use crate::scrape::outcome::Page;
use crate::spans::assemble::Assembler;
use crate::spans::port;

/// Stands for the host's name in `service.instance.id`, so that a replay is the same anywhere.
const HOST_NAME: &str = "recording";

/// What the engine has just been given.
#[derive(Debug)]
pub enum Step<'a> {
    /// A good page.
    Scraped(&'a [u8]),
    /// A request of this server's, from its spans.
    Request(&'a RequestRecord),
    /// Something was left out, and the replay goes on.
    Skipped(&'a Problem),
}

pub struct Replayed {
    /// It holds nothing back for spans.
    pub engine: Engine,
    /// When the last scrape or span came.
    pub end: Nanos,
}

/// Counts the first scrape whole, as the first target. It fails if no scrape is good.
///
/// Spans are read only from a recording that is [`Recording::with_traces`].
pub fn replay(
    mut recording: Recording,
    setup: &Setup,
    hook: impl FnMut(&Engine, Step),
) -> Result<Replayed, Problem> {
    let settings = &setup.settings;
    let mut policy = setup.policy();
    if recording.yields_spans() {
        policy = policy.holding_for_spans(nanos(settings.spans.hold));
    }
    let target = settings.targets.first().cloned().unwrap_or_default();
    let identity = Identity::new(settings, &target, HOST_NAME, None);
    let engine = Engine::new(Arc::new(policy), identity, 0).counting_from_zero();

    let folder = recording.folder.clone().unwrap_or_default();
    let assembler = port::assembler(&setup.catalog, &settings.limits);
    let mut replay =
        Replay { engine, assembler, hook, now: 0, unmatched: 0, has_scraped: false, last_problem: None };
    play(recording, &mut replay);
    replay.finish(&folder)
}

struct Replay<Hook> {
    engine: Engine,
    assembler: Assembler,
    hook: Hook,
    now: Nanos,
    /// Requests whose server or model the page did not show.
    unmatched: u64,
    has_scraped: bool,
    /// Not yet reported, since it becomes the error if no scrape is good.
    last_problem: Option<Problem>,
}

impl<Hook: FnMut(&Engine, Step)> Playback for Replay<Hook> {
    fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn handle_page(&mut self, page: Page, now: Nanos) -> Result<(), PageError> {
        self.now = now;
        if !self.has_scraped {
            self.engine.resume(now);
        }
        let overdue = self.assembler.expire(now);
        self.add_requests(&overdue);
        self.engine.ingest(page.body, page.content_type, now)?;
        self.has_scraped = true;
        (self.hook)(&self.engine, Step::Scraped(page.body));
        Ok(())
    }

    fn handle_failure(&mut self, now: Nanos) {
        self.now = now;
    }

    fn handle_spans(&mut self, spans: &ExportTraceServiceRequest, now: Nanos) {
        self.now = now;
        let requests = self.assembler.push(spans, now);
        self.add_requests(&requests);
    }

    fn handle_problem(&mut self, problem: Problem) {
        if let Some(earlier) = self.last_problem.replace(problem) {
            (self.hook)(&self.engine, Step::Skipped(&earlier));
        }
    }
}

impl<Hook: FnMut(&Engine, Step)> Replay<Hook> {
    fn add_requests(&mut self, requests: &[RequestRecord]) {
        for request in requests {
            if self.engine.serves(request) {
                self.engine.add_request(request, self.now);
                (self.hook)(&self.engine, Step::Request(request));
            } else {
                self.unmatched += 1;
            }
        }
    }

    fn finish(mut self, folder: &Path) -> Result<Replayed, Problem> {
        if !self.has_scraped {
            let nothing = || Problem::at(folder, "holds no scrape; record again while the server answers");
            return Err(self.last_problem.unwrap_or_else(nothing));
        }
        if let Some(problem) = &self.last_problem {
            (self.hook)(&self.engine, Step::Skipped(problem));
        }
        let unpaired = self.assembler.expire(Nanos::MAX);
        self.add_requests(&unpaired);
        let mut left_out = Vec::from_iter(self.assembler.take_dropped().by_name());
        if self.unmatched > 0 {
            left_out.push(("no such model was scraped", self.unmatched));
        }
        for (reason, spans) in left_out {
            let what =
                format!("{spans} spans are left out ({reason}); any counts from scrapes are not affected");
            (self.hook)(&self.engine, Step::Skipped(&Problem::at(&folder.join("traces"), what)));
        }
        self.engine.finish();
        Ok(Replayed { engine: self.engine, end: self.now })
    }
}
