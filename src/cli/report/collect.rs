//! Takes in a watch or a recording, one page or batch of spans at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

use super::document::{Coverage, Report};
use super::requests::{Questions, Requests};
use super::summarise::{Collected, Key};
use crate::config::{Layout, Target};
use crate::engine::setup::Setup;
use crate::engine::{Engine, PageError, Policy, Repair, ScrapeFailure};
use crate::model::text::Printable;
use crate::model::time::nanos;
use crate::model::{Nanos, Value, names};
use crate::scrape::ScrapeError;
use crate::scrape::recording::{Content, Recording};
use crate::scrape::watch::Observer;
use crate::spans::assemble::Assembler;
use crate::spans::port::{self, Arrival};
use crate::summary::{GaugeSamples, merge_gauge};

const MAX_LISTED_PROBLEMS: usize = 5;

pub struct Collector {
    engine: Engine,
    questions: Questions,
    coverage: Coverage,
    /// The times of the first and the latest page.
    window: Option<(Nanos, Nanos)>,
    scrapes: u64,
    failed_scrapes: u64,
    gauges: BTreeMap<Key, GaugeSamples>,
    requests: Requests,
    warnings: Vec<String>,
    assembler: Assembler,
    expects_spans: bool,
    max_held_spans: usize,
    last_scrape_failed: bool,
    unlisted_problems: u64,
    now: Nanos,
}

impl Collector {
    pub fn new(
        setup: &Setup,
        target: &Target,
        questions: Questions,
        coverage: Coverage,
        spans: bool,
    ) -> Self {
        let mut settings = setup.settings.clone();
        settings.metrics.refine = vec!["*".to_owned()];
        settings.spans.listen = None;
        let policy = Policy::new(&settings, setup.catalog.clone());
        let policy = if spans { policy.holding_for_spans(nanos(settings.spans.hold)) } else { policy };
        // Watching "since" the end of time, no start time on the first page can make it count.
        let mut engine = Engine::new(Arc::new(policy), setup.identity(target, None), Nanos::MAX);
        if coverage == Coverage::SinceServerStart {
            engine.count_new_series_whole();
        }
        Self {
            engine,
            questions,
            coverage,
            window: None,
            scrapes: 0,
            failed_scrapes: 0,
            gauges: BTreeMap::new(),
            requests: Requests::default(),
            warnings: Vec::new(),
            assembler: port::assembler(&setup.catalog, &settings.limits),
            expects_spans: spans,
            max_held_spans: settings.limits.max_held_spans,
            last_scrape_failed: false,
            unlisted_problems: 0,
            now: 0,
        }
    }

    fn add_page(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<(), PageError> {
        let overdue = self.assembler.expire(now);
        self.requests.hold(overdue, now, self.max_held_spans);
        let outcome = self.engine.ingest(body, content_type, now).map(drop);
        self.now = now;
        if outcome.is_ok() || (outcome == Err(PageError::Empty) && self.window.is_none()) {
            // The first page is the baseline, so whatever it lacks had not happened yet.
            self.engine.count_new_series_whole();
            self.window = Some((self.window.map_or(now, |window| window.0), now));
        }
        self.last_scrape_failed = outcome.is_err();
        self.failed_scrapes += u64::from(outcome.is_err());
        outcome?;
        self.scrapes += 1;
        self.sample_gauges();
        self.admit_requests();
        Ok(())
    }

    /// Notes a scrape that brought no page.
    fn add_miss(&mut self) {
        self.engine.handle_failure(ScrapeFailure::Inconclusive);
        (self.failed_scrapes, self.last_scrape_failed) = (self.failed_scrapes + 1, true);
    }

    fn add_spans(&mut self, spans: &ExportTraceServiceRequest, now: Nanos) {
        self.now = now;
        self.requests.hold(self.assembler.push(spans, now), now, self.max_held_spans);
        self.admit_requests();
    }

    /// Notes something that was left out.
    fn add_problem(&mut self, problem: String) {
        if self.warnings.len() < MAX_LISTED_PROBLEMS {
            self.warnings.extend(Some(problem).filter(|problem| !self.warnings.contains(problem)));
        } else {
            self.unlisted_problems += 1;
        }
    }

    pub fn add_recording(&mut self, recording: Recording) {
        self.engine.report_version(recording.version().map(str::to_owned));
        let noted_failures = recording.failed_scrapes();
        for event in recording {
            match event.map(|event| (event.content, event.time)) {
                Ok((Content::Scrape { path, content_type, body }, time)) => {
                    if let Err(error) = self.add_page(&body, &content_type, time) {
                        self.add_problem(format!("{}: {error}", path.display()));
                    }
                }
                Ok((Content::Traces(spans), time)) => self.add_spans(&spans, time),
                Ok((Content::Miss(problem), _)) => {
                    self.add_miss();
                    problem.into_iter().for_each(|problem| self.add_problem(problem.to_string()));
                }
                Err(problem) => self.add_problem(problem.to_string()),
            }
        }
        self.failed_scrapes = self.failed_scrapes.max(noted_failures);
    }

    fn admit_requests(&mut self) {
        if let Some(window) = self.window {
            self.requests.admit(window, &mut self.engine, &self.questions, self.now);
        }
    }

    /// Engines are merged at each scrape, so that a percentile is one of the whole server.
    fn sample_gauges(&mut self) {
        let mut readings: BTreeMap<Key, Vec<f64>> = BTreeMap::new();
        for point in &self.engine.snapshot(Layout::Server, self.now).points {
            if let (Value::Gauge(value), false) = (&point.value, point.metric.name == names::TARGET_INFO) {
                readings.entry(Key::of(point)).or_default().push(*value);
            }
        }
        for (key, values) in readings {
            if let Some(merged) = merge_gauge(self.engine.recognition(), &key.name, values) {
                self.gauges.entry(key).or_default().add(merged);
            }
        }
    }

    fn finished_requests(&self) -> u64 {
        let snapshot = self.engine.snapshot(Layout::Server, self.now);
        snapshot.named(names::FINISHED).filter_map(|point| point.value.number()).sum::<f64>() as u64
    }

    /// Fails if no scrape was good, with a line for each cause.
    pub fn finish(mut self) -> Result<Report, String> {
        if self.scrapes == 0 {
            self.warnings
                .push("there is no good scrape to report on; record while the server answers".into());
            let lines = self.warnings.iter().map(|line| Printable(line).to_string());
            return Err(lines.collect::<Vec<_>>().join("\n"));
        }
        let unpartnered = self.assembler.expire(Nanos::MAX);
        self.requests.hold(unpartnered, self.now, self.max_held_spans);
        self.admit_requests();
        self.engine.release_all();
        let caveats = self.caveats();
        self.warnings.extend(caveats);
        let collected = Collected {
            engine: &self.engine,
            gauges: self.gauges,
            spans_by_model: self.requests.by_model,
            questions: self.questions,
            coverage: self.coverage,
            window: self.window,
            scrapes: self.scrapes,
            failed_scrapes: self.failed_scrapes,
            warnings: self.warnings,
        };
        Ok(collected.summarise())
    }

    fn caveats(&self) -> Vec<String> {
        let recognition = self.engine.recognition();
        let whole = self.coverage == Coverage::SinceServerStart;
        let mut caveats = Vec::new();
        let mut say = |holds: bool, text: &str| caveats.extend(holds.then(|| text.to_owned()));
        say(self.unlisted_problems > 0, &format!("and {} more such problems", self.unlisted_problems));
        say(
            whole,
            "a single scrape is counted whole: figures cover all since the server started, there are no rates, \
             and percentiles are rough; `infertap record` gives better ones",
        );
        say(
            self.coverage == Coverage::UntimedWindow,
            "saved scrapes carry no time, so there are no rates; the first is the baseline",
        );
        say(
            self.scrapes == 1 && !whole,
            "there is one good scrape, which is only a baseline; watch for longer, or name its file to count it whole",
        );
        say(
            self.failed_scrapes > 0,
            &format!("{} scrapes failed, and gauges have no samples from them", self.failed_scrapes),
        );
        say(self.last_scrape_failed, "the last scrape failed, so the report ends at the last good one");
        say(
            self.engine.repairs().of(Repair::Reset) > 0,
            "counters started again from 0; what they gained just before is not counted",
        );
        say(recognition.schema.is_none(), "no schema knows this server; see `infertap schema list`");
        say(
            recognition.stats_off,
            "the server's statistics seem to be off; `infertap doctor` names the switch",
        );
        say(
            self.expects_spans && self.requests.admitted == 0,
            "no span told of a request in the window, so none is used",
        );
        let dropped = self.requests.dropped;
        say(dropped > 0, &format!("{dropped} spans are left out; raise limits.max_held_spans"));
        caveats.extend(self.engine.warnings().map(|warning| warning.advice.to_owned()));
        caveats
    }
}

impl Observer for Collector {
    fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn page(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<(), PageError> {
        self.add_page(body, content_type, now)
    }

    fn failure(&mut self, error: &ScrapeError, _: Nanos) {
        if matches!(error, ScrapeError::Net(_)) {
            self.add_miss();
        }
    }

    fn spans(&mut self, arrival: Arrival, now: Nanos) {
        match arrival {
            Arrival::Spans { decoded, .. } => self.add_spans(&decoded, now),
            Arrival::Refused(refusal) => self.add_problem(format!("spans are refused: {refusal}")),
            Arrival::Displaced => {}
        }
    }

    fn awaits_spans(&self) -> bool {
        self.requests.admitted < self.finished_requests()
    }

    fn status(&self) -> String {
        format!("{} scrapes, {} requests finished", self.scrapes, self.finished_requests())
    }
}
