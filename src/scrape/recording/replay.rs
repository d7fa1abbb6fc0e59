//! Drives an engine from a recording, as `run` would have from the server.

use std::path::Path;
use std::sync::Arc;

use super::{Content, Event, Problem, Recording};
use crate::engine::setup::Setup;
use crate::engine::{Engine, Identity, PageError, ScrapeFailure};
use crate::model::time::nanos;
use crate::model::{Nanos, RequestRecord};
use crate::spans::assemble::Assembler;
use crate::spans::port;

/// Stands for the host's name in `service.instance.id`, so that a replay is the same anywhere.
const HOST_NAME: &str = "recording";

/// What the engine has just been given.
#[derive(Debug)]
pub enum Step<'a> {
    /// A good page.
    Scraped,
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
    mut hook: impl FnMut(&Engine, Step),
) -> Result<Replayed, Problem> {
    let (settings, mut policy) = (&setup.settings, setup.policy());
    if recording.traces.peek().is_some() {
        policy = policy.holding_for_spans(nanos(settings.spans.hold));
    }
    let target = settings.targets.first().cloned().unwrap_or_default();
    let identity = Identity::new(settings, &target, HOST_NAME, None);
    let mut engine = Engine::new(Arc::new(policy), identity, 0).counting_from_zero();
    engine.report_version(recording.version().map(str::to_owned));

    let assembler = port::assembler(&setup.catalog, &settings.limits);
    let mut player = Player { engine, assembler, now: 0, strays: 0, has_scraped: false, last_problem: None };
    let place = recording.folder.clone().unwrap_or_default();
    for event in recording {
        if let Err(problem) = event.and_then(|event| player.play(event, &mut hook)) {
            // The last one waits, since it is the error if no good scrape follows.
            player.flush_problem(&mut hook);
            player.last_problem = Some(problem);
        }
    }
    if !player.has_scraped {
        let nothing = || Problem::at(&place, "holds no scrape; record again while the server answers");
        return Err(player.last_problem.unwrap_or_else(nothing));
    }
    player.flush_problem(&mut hook);
    let unpartnered = player.assembler.expire(Nanos::MAX);
    player.add_requests(&unpartnered, &mut hook);
    let strays = (player.strays > 0).then_some(("no such model was scraped", player.strays));
    for (reason, spans) in player.assembler.take_dropped().by_name().into_iter().chain(strays) {
        let what = format!("{spans} spans are left out ({reason}); any counts from scrapes are not affected");
        hook(&player.engine, Step::Skipped(&Problem::at(&place.join("traces"), what)));
    }
    player.engine.release_all();
    Ok(Replayed { engine: player.engine, end: player.now })
}

struct Player {
    engine: Engine,
    assembler: Assembler,
    now: Nanos,
    /// Requests whose server or model the page did not show.
    strays: u64,
    has_scraped: bool,
    last_problem: Option<Problem>,
}

impl Player {
    fn play(&mut self, event: Event, hook: &mut impl FnMut(&Engine, Step)) -> Result<(), Problem> {
        self.now = event.time;
        match event.content {
            Content::Scrape { path, content_type, body } => {
                if !self.has_scraped {
                    self.engine.resume(self.now);
                }
                let overdue = self.assembler.expire(self.now);
                self.add_requests(&overdue, hook);
                self.engine.ingest(&body, &content_type, self.now).map_err(|error| bad_page(&path, error))?;
                self.has_scraped = true;
                hook(&self.engine, Step::Scraped);
            }
            Content::Miss(problem) => {
                self.engine.handle_failure(ScrapeFailure::Inconclusive);
                return problem.map_or(Ok(()), Err);
            }
            Content::Traces(request) => {
                let requests = self.assembler.push(&request, self.now);
                self.add_requests(&requests, hook);
            }
        }
        Ok(())
    }

    fn add_requests(&mut self, requests: &[RequestRecord], hook: &mut impl FnMut(&Engine, Step)) {
        for request in requests {
            if self.engine.serves(request) {
                self.engine.add_request(request, self.now);
                hook(&self.engine, Step::Request(request));
            } else {
                self.strays += 1;
            }
        }
    }

    fn flush_problem(&mut self, hook: &mut impl FnMut(&Engine, Step)) {
        if let Some(problem) = self.last_problem.take() {
            hook(&self.engine, Step::Skipped(&problem));
        }
    }
}

/// The engine's own remedies are for a live URL.
fn bad_page(path: &Path, error: PageError) -> Problem {
    let what = match error {
        PageError::Empty => "has no samples".to_owned(),
        PageError::Truncated => "is cut short, so none of it is used".to_owned(),
        PageError::Foreign(format) => format!("is {format}, not Prometheus text"),
    };
    Problem::at(
        path,
        format_args!("{what}; save the server's whole metrics page, as with `curl -o FILE URL`"),
    )
}
