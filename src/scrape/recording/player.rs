//! The one player of recordings, for `convert`, `report` and the benchmarks.

use std::path::Path;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

use super::problem::Problem;
use super::reader::{Content, Event, Recording};
use crate::engine::{Engine, PageError, ScrapeFailure};
use crate::model::Nanos;
use crate::scrape::outcome::Page;

/// What a recording is played into.
pub trait Playback {
    fn engine(&mut self) -> &mut Engine;
    fn handle_page(&mut self, page: Page, now: Nanos) -> Result<(), PageError>;
    /// A scrape brought no page. The engine has been told.
    fn handle_failure(&mut self, now: Nanos);
    fn handle_spans(&mut self, spans: &ExportTraceServiceRequest, now: Nanos);
    /// A line or a file is left out, and the recording plays on.
    fn handle_problem(&mut self, problem: Problem);
}

pub fn play(recording: Recording, playback: &mut impl Playback) {
    playback.engine().report_version(recording.version().map(str::to_owned));
    if recording.folder.is_none() {
        playback.engine().disregard_times();
    }
    for event in recording {
        if let Err(problem) = event.and_then(|event| play_event(event, playback)) {
            playback.handle_problem(problem);
        }
    }
}

fn play_event(Event { time, content }: Event, playback: &mut impl Playback) -> Result<(), Problem> {
    match content {
        Content::Scrape { path, content_type, body } => {
            let page = Page { body: &body, content_type: &content_type };
            playback.handle_page(page, time).map_err(|error| bad_page(&path, error))
        }
        Content::Failure(problem) => {
            playback.engine().handle_failure(ScrapeFailure::Inconclusive);
            playback.handle_failure(time);
            problem.map_or(Ok(()), Err)
        }
        Content::Traces(spans) => {
            playback.handle_spans(&spans, time);
            Ok(())
        }
    }
}

/// The engine's own remedies are for a live URL, so a file gets another.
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
