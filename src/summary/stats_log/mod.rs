//! A periodic summary that needs no backend: a log line, and a JSON Lines file. See `docs/tools.md`.

mod file;
mod records;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use file::RotatingFile;
use records::{Extremes, Request, Summary};

use crate::config;
use crate::engine::Engine;
use crate::model::{Nanos, RequestRecord};
use crate::summary::{Interval, Meter};

/// Spans name their model, and anyone can send spans.
const MAX_SPAN_MODELS: usize = 1024;

pub struct StatsLog {
    logs_line: bool,
    file: Option<RotatingFile>,
    since: Nanos,
    last_tick: Nanos,
    targets: BTreeMap<String, Watched>,
}

struct Watched {
    meter: Meter,
    pending: Interval,
    /// The output lengths in the spans that came since the last summary, by model.
    extremes: BTreeMap<Option<String>, Extremes>,
}

impl StatsLog {
    /// `None` when it is off. Make it before the engines: what an older engine has counted when it
    /// is first observed is taken for history, as totals from the state folder are.
    pub fn new(settings: &config::StatsLog) -> Option<Self> {
        Self::starting_at(settings, crate::model::clock::now())
    }

    fn starting_at(settings: &config::StatsLog, now: Nanos) -> Option<Self> {
        let file = settings.file.as_deref();
        (settings.line || file.is_some()).then(|| Self {
            logs_line: settings.line,
            file: file.map(|path| RotatingFile::new(path, settings.max_file_bytes, settings.keep_files)),
            since: now,
            last_tick: now,
            targets: BTreeMap::new(),
        })
    }

    /// To be called after each good scrape.
    pub fn observe(&mut self, target: &str, engine: &Engine, now: Nanos) {
        let watched = self.watched(target);
        watched.pending.extend(&watched.meter.read(engine, now));
    }

    pub fn request(&mut self, target: &str, request: &RequestRecord) {
        if let Some(file) = &mut self.file {
            file.append(&Request::new(target, request));
        }
        let extremes = &mut self.watched(target).extremes;
        if let Some(tokens) = request.output_tokens
            && (extremes.len() < MAX_SPAN_MODELS || extremes.contains_key(&request.model))
        {
            extremes.entry(request.model.clone()).or_default().add(tokens);
        }
    }

    /// Sums up each target that was scraped since the last call. To be called at each interval and
    /// at shutdown.
    pub fn tick(&mut self, now: Nanos) {
        self.last_tick = now;
        for (target, watched) in &mut self.targets {
            watched.sum_up(target, self.logs_line, self.file.as_mut());
        }
        self.file.iter_mut().for_each(RotatingFile::close);
    }

    /// Sums up what is left of a target that is gone.
    pub fn forget(&mut self, target: &str) {
        if let Some(mut watched) = self.targets.remove(target) {
            watched.sum_up(target, self.logs_line, self.file.as_mut());
        }
    }

    /// How many lines could not be written since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        self.file.as_mut().map_or(0, RotatingFile::take_dropped)
    }

    fn watched(&mut self, target: &str) -> &mut Watched {
        self.targets.entry(target.to_owned()).or_insert_with(|| Watched {
            meter: Meter::new(self.since, self.last_tick),
            pending: Interval::default(),
            extremes: BTreeMap::new(),
        })
    }
}

impl Watched {
    fn sum_up(&mut self, target: &str, logs_line: bool, mut file: Option<&mut RotatingFile>) {
        if self.pending.scrapes == 0 {
            return;
        }
        let (interval, extremes) = (std::mem::take(&mut self.pending), std::mem::take(&mut self.extremes));
        for (model, figures) in &interval.models {
            // Spans may name no model, or name it otherwise than the page does.
            let spans = match interval.models.len() {
                1 => extremes.values().copied().reduce(Extremes::and),
                _ => extremes.get(model).copied(),
            };
            let summary = Summary::new(target, model.as_deref(), &interval, figures, spans);
            if logs_line {
                tracing::info!("{summary}");
            }
            file.iter_mut().for_each(|file| file.append(&summary));
        }
    }
}
