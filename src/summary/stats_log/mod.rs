//! A periodic summary that needs no backend: a log line, and a JSON Lines file. See `docs/tools.md`.

mod file;
mod records;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use file::LogFile;
use records::{Request, SpanLengths, Summary};

use crate::config;
use crate::engine::Engine;
use crate::model::{Nanos, RequestRecord};
use crate::summary::figures::Interval;
use crate::summary::tracker::IntervalTracker;

/// Caps the model names kept from spans, since any sender can make up new ones.
const MAX_SPAN_MODELS: usize = 1024;

pub struct StatsLog {
    logs_line: bool,
    file: Option<LogFile>,
    since: Nanos,
    last_tick: Nanos,
    targets: BTreeMap<String, TargetLog>,
}

struct TargetLog {
    tracker: IntervalTracker,
    pending: Interval,
    /// The output lengths in the spans that came since the last summary, by model.
    span_lengths: BTreeMap<Option<String>, SpanLengths>,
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
            file: file.map(|path| LogFile::new(path, settings.max_file_bytes, settings.keep_files)),
            since: now,
            last_tick: now,
            targets: BTreeMap::new(),
        })
    }

    /// To be called after each good scrape.
    pub fn observe(&mut self, target: &str, engine: &Engine, now: Nanos) {
        let log = self.target_log(target);
        log.pending.extend(&log.tracker.read(engine, now));
    }

    pub fn request(&mut self, target: &str, request: &RequestRecord) {
        if let Some(file) = &mut self.file {
            file.append(&Request::new(target, request));
        }
        let span_lengths = &mut self.target_log(target).span_lengths;
        if let Some(tokens) = request.output_tokens
            && (span_lengths.len() < MAX_SPAN_MODELS || span_lengths.contains_key(&request.model))
        {
            span_lengths.entry(request.model.clone()).or_default().add(tokens);
        }
    }

    /// Writes a summary of each target that was scraped since the last call. To be called at each interval and
    /// at shutdown. `also` is shown each summary, with its target.
    pub fn tick(&mut self, now: Nanos, mut also: impl FnMut(&str, &Summary)) {
        self.last_tick = now;
        for (target, log) in &mut self.targets {
            log.write_summaries(target, self.logs_line, self.file.as_mut(), &mut also);
        }
        if let Some(file) = &mut self.file {
            file.close();
        }
    }

    /// Writes the last summary of a target that is gone.
    pub fn forget(&mut self, target: &str) {
        if let Some(mut log) = self.targets.remove(target) {
            log.write_summaries(target, self.logs_line, self.file.as_mut(), |_, _| {});
        }
    }

    /// Resolves once every line so far is in the file, or has been dropped.
    pub async fn written(&self) {
        if let Some(file) = &self.file {
            file.written().await.ok();
        }
    }

    /// How many lines could not be written since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        self.file.as_mut().map_or(0, LogFile::take_dropped)
    }

    fn target_log(&mut self, target: &str) -> &mut TargetLog {
        self.targets.entry(target.to_owned()).or_insert_with(|| TargetLog {
            tracker: IntervalTracker::new(self.since, self.last_tick),
            pending: Interval::default(),
            span_lengths: BTreeMap::new(),
        })
    }
}

impl TargetLog {
    fn write_summaries(
        &mut self,
        target: &str,
        logs_line: bool,
        mut file: Option<&mut LogFile>,
        mut also: impl FnMut(&str, &Summary),
    ) {
        if self.pending.scrapes == 0 {
            return;
        }
        let (interval, span_lengths) =
            (std::mem::take(&mut self.pending), std::mem::take(&mut self.span_lengths));
        for (model, figures) in &interval.models {
            // Spans may name no model, or name it otherwise than the page does.
            let spans = match interval.models.len() {
                1 => span_lengths.values().copied().reduce(SpanLengths::merge),
                _ => span_lengths.get(model).copied(),
            };
            let summary = Summary::new(target, model.as_deref(), &interval, figures, spans);
            if logs_line {
                tracing::info!("{summary}");
            }
            if let Some(file) = &mut file {
                file.append(&summary);
            }
            also(target, &summary);
        }
    }
}
