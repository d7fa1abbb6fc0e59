//! Takes in a watch or a recording, one page or batch of spans at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

use super::activity::{Activity, Gauges, Reading};
use super::document::{Coverage, Report};
use super::objective::Objective;
use super::requests::{Questions, Requests};
use super::summarise::{Collected, Key};
use super::timeline::Timeline;
use crate::config::{self, Layout};
use crate::engine::setup::Setup;
use crate::engine::{Engine, PageError, Policy, Repair};
use crate::model::text::Printable;
use crate::model::time::{nanos, seconds};
use crate::model::{Nanos, Snapshot, Value, names};
use crate::schema::StatsState;
use crate::scrape::recording::{Playback, Problem, Recording, play};
use crate::scrape::session::Sink;
use crate::scrape::{Cadence, Description, Next, Page, Scrape, ScrapeError, Target};
use crate::spans::assemble::Assembler;
use crate::spans::port::{self, Arrival};
use crate::summary::merge_gauge;

const MAX_LISTED_PROBLEMS: usize = 5;
/// Gauges that say nothing in a report. A peak is of the time since an export, and here there is none.
const UNREPORTED: [&str; 4] =
    [names::TARGET_INFO, names::WAITING_PEAK, names::KV_CACHE_PEAK, names::SLO_TARGET];

/// A line for each cause.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct NoGoodScrape(Vec<String>);

pub struct Collector {
    target: Target,
    questions: Questions,
    coverage: Coverage,
    /// The times of the first and the latest page.
    window: Option<(Nanos, Nanos)>,
    scrapes: u64,
    failed_scrapes: u64,
    gauges: Gauges,
    /// At the baseline.
    first_gauges: BTreeMap<Key, f64>,
    activity: Activity,
    timeline: Timeline,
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
        target: &config::Target,
        questions: Questions,
        coverage: Coverage,
        spans: bool,
    ) -> Self {
        let mut settings = setup.settings.clone();
        settings.metrics.refine = vec!["*".to_owned()];
        settings.spans.listen = None;
        settings.objectives.extend(Objective::joint(&questions.objectives));
        let policy = Policy::new(&settings, setup.catalog.clone());
        let policy = if spans { policy.holding_for_spans(nanos(settings.spans.hold)) } else { policy };
        // A server that started after the watch began would count whole. No start time is later than
        // `Nanos::MAX`, so the first page is always a baseline.
        let mut engine = Engine::new(Arc::new(policy), setup.identity(target, None), Nanos::MAX);
        if coverage == Coverage::SinceServerStart {
            engine.count_new_series_whole();
        }
        Self {
            target: Target::new(&Description::fixed(target), setup, Cadence::Steady, engine),
            questions,
            coverage,
            window: None,
            scrapes: 0,
            failed_scrapes: 0,
            gauges: Gauges::new(),
            first_gauges: BTreeMap::new(),
            activity: Activity::default(),
            timeline: Timeline::new(0),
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

    fn count_failure(&mut self) {
        self.failed_scrapes += 1;
        self.last_scrape_failed = true;
    }

    fn extend_window(&mut self, now: Nanos) {
        // The first page is the baseline, so whatever it lacks had not happened yet.
        self.target.engine.count_new_series_whole();
        if self.window.is_none() {
            self.timeline = Timeline::new(now);
        }
        let first = self.window.map_or(now, |(first, _)| first);
        self.window = Some((first, now));
    }

    /// Notes something that was left out.
    fn add_problem(&mut self, problem: String) {
        if self.warnings.len() >= MAX_LISTED_PROBLEMS {
            self.unlisted_problems += 1;
        } else if !self.warnings.contains(&problem) {
            self.warnings.push(problem);
        }
    }

    pub fn add_recording(&mut self, recording: Recording) {
        let recorded_failures = recording.failed_scrapes();
        play(recording, self);
        self.failed_scrapes = self.failed_scrapes.max(recorded_failures);
    }

    fn admit_requests(&mut self) {
        if let Some(window) = self.window {
            self.requests.admit(window, &mut self.target.engine, &self.questions, self.now);
        }
    }

    /// Engines are merged at each scrape, so that a percentile is one of the whole server.
    fn merged_gauges(&self, snapshot: &Snapshot) -> BTreeMap<Key, f64> {
        let recognition = self.target.engine.recognition();
        let mut readings: BTreeMap<Key, Vec<f64>> = BTreeMap::new();
        for point in snapshot.points.iter().filter(|point| !UNREPORTED.contains(&&*point.metric.name)) {
            if let Value::Gauge(value) = point.value {
                readings.entry(Key::of(point, recognition)).or_default().push(value);
            }
        }
        let merged =
            |(key, values): (Key, _)| merge_gauge(recognition, &key.name, values).map(|value| (key, value));
        readings.into_iter().filter_map(merged).collect()
    }

    /// Notes what a good scrape shows of the course of the run.
    fn sample(&mut self) {
        let snapshot = self.target.engine.snapshot(Layout::Server, self.now);
        let gauges = self.merged_gauges(&snapshot);
        for (key, value) in &gauges {
            self.gauges.entry(key.clone()).or_default().add(*value);
        }
        let elapsed = self.window.map_or(0, |(first, last)| last.saturating_sub(first));
        let is_active =
            self.activity.add(seconds(elapsed), Reading::of(&snapshot, seconds(elapsed)), &gauges);
        self.timeline.add(&self.target.engine, self.now, is_active);
        if elapsed == 0 {
            self.first_gauges = gauges;
        }
    }

    fn finished_requests(&self) -> u64 {
        let snapshot = self.target.engine.snapshot(Layout::Server, self.now);
        snapshot.named(names::FINISHED).filter_map(|point| point.value.number()).sum::<f64>() as u64
    }

    pub fn finish(mut self) -> Result<Report, NoGoodScrape> {
        if self.scrapes == 0 {
            self.warnings
                .push("there is no good scrape to report on; record while the server answers".into());
            let lines = self.warnings.iter().map(|line| Printable(line).to_string());
            return Err(NoGoodScrape(lines.collect()));
        }
        let unpaired = self.assembler.expire(Nanos::MAX);
        self.requests.hold(unpaired, self.now, self.max_held_spans);
        self.admit_requests();
        self.target.engine.finish();
        self.timeline.finish(&self.target.engine);
        let caveats = self.caveats();
        self.warnings.extend(caveats);
        let collected = Collected {
            engine: &self.target.engine,
            gauges: self.gauges,
            first_gauges: self.first_gauges,
            active: self.activity.finish().filter(|_| self.coverage == Coverage::Window),
            timeline: self.timeline,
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
        let recognition = self.target.engine.recognition();
        let whole = self.coverage == Coverage::SinceServerStart;
        let mut caveats = Vec::new();
        let mut say = |applies: bool, text: &str| {
            if applies {
                caveats.push(text.to_owned());
            }
        };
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
            self.target.engine.repairs().of(Repair::Reset) > 0,
            "counters started again from 0; what they gained just before is not counted",
        );
        say(recognition.schema.is_none(), "no schema knows this server; see `infertap schema list`");
        say(
            recognition.stats() == StatsState::Off,
            "the server's statistics seem to be off; `infertap doctor` names the switch",
        );
        say(
            self.expects_spans && self.requests.admitted == 0,
            "no span told of a request in the window, so none is used",
        );
        let dropped = self.requests.dropped;
        say(dropped > 0, &format!("{dropped} spans are left out; raise limits.max_held_spans"));
        caveats.extend(self.target.engine.warnings().map(|warning| warning.advice.to_owned()));
        caveats
    }
}

impl Playback for Collector {
    fn engine(&mut self) -> &mut Engine {
        &mut self.target.engine
    }

    fn handle_page(&mut self, page: Page, now: Nanos) -> Result<(), PageError> {
        match self.handle_scrape(Scrape::of_page(page.body, page.content_type), now).outcome {
            Err(ScrapeError::Page(error)) => Err(error),
            _ => Ok(()),
        }
    }

    fn handle_failure(&mut self, _: Nanos) {
        self.count_failure();
    }

    fn handle_spans(&mut self, spans: &ExportTraceServiceRequest, now: Nanos) {
        self.now = now;
        self.requests.hold(self.assembler.push(spans, now), now, self.max_held_spans);
        self.admit_requests();
    }

    fn handle_problem(&mut self, problem: Problem) {
        self.add_problem(problem.to_string());
    }
}

impl Sink for Collector {
    fn target(&self) -> &Target {
        &self.target
    }

    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Next {
        self.now = now;
        let overdue = self.assembler.expire(now);
        self.requests.hold(overdue, now, self.max_held_spans);
        let next = self.target.handle_scrape(scrape, now);
        match next.outcome {
            Ok(_) => {
                self.scrapes += 1;
                self.last_scrape_failed = false;
                self.extend_window(now);
                self.admit_requests();
                self.sample();
            }
            // A server that has served nothing yet may show an empty page, which is a baseline of zero.
            Err(ScrapeError::Page(PageError::Empty)) if self.window.is_none() => {
                self.extend_window(now);
                self.count_failure();
            }
            Err(_) => self.count_failure(),
        }
        next
    }

    fn handle_version(&mut self, version: Option<String>) {
        self.target.handle_version(version);
    }

    fn handle_arrival(&mut self, arrival: Arrival, now: Nanos) {
        match arrival {
            Arrival::Spans { decoded, .. } => self.handle_spans(&decoded, now),
            Arrival::Refused(refusal) => self.add_problem(format!("spans are refused: {refusal}")),
            Arrival::Displaced => {}
        }
    }

    fn awaits_spans(&self) -> bool {
        self.requests.admitted < self.finished_requests()
    }

    fn progress(&self) -> String {
        format!("{} scrapes, {} requests finished", self.scrapes, self.finished_requests())
    }
}
