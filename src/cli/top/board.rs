//! What is known of one target: its state, and each model's recent figures.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::figure::Reading;
use crate::config::Url;
use crate::model::text::Printable;
use crate::schema::Recognition;
use crate::scrape::ScrapeError;
use crate::summary::Interval;

/// Long enough to steady the rates, and short enough to show a change.
pub const RATE_SECONDS: f64 = 5.0;
/// Scrapes are merged into about this many slices of the window, so a short interval costs no memory.
const SLICES: f64 = 120.0;
/// A sparkline on a very wide terminal.
const MAX_READINGS: usize = 400;

/// Its texts are printable.
pub struct Board {
    pub url: Url,
    pub window: Duration,
    /// Such as `vllm 0.10.2`.
    pub server: String,
    /// Continues a sentence that begins with the URL.
    pub trouble: Option<String>,
    pub was_read: bool,
    /// Oldest first.
    pub models: BTreeMap<String, VecDeque<Reading>>,
    slices: VecDeque<Interval>,
}

impl Board {
    pub fn new(url: &Url, window: Duration) -> Self {
        let (models, slices) = Default::default();
        Self {
            url: url.clone(),
            window,
            server: String::new(),
            trouble: None,
            was_read: false,
            models,
            slices,
        }
    }

    /// Figures from before an outage would pass for current ones, so they go.
    pub fn fail(&mut self, error: &ScrapeError) {
        let state = if matches!(error, ScrapeError::Net(_)) { "is down" } else { "gives no metrics" };
        self.trouble = Some(format!("{state}: {error}"));
        self.slices.clear();
        self.models.clear();
    }

    /// Takes a good scrape. One that is only a baseline comes without an interval.
    pub fn take(&mut self, recognition: &Recognition, interval: Option<Interval>) {
        let server = recognition.schema.as_ref().map_or("unknown server", |schema| &schema.server);
        let server = format!("{server} {}", recognition.version.as_deref().unwrap_or_default());
        (self.server, self.was_read) = (Printable(server.trim_end()).to_string(), true);
        self.trouble = trouble(recognition, interval.as_ref()).map(|it| Printable(&it).to_string());
        match interval {
            Some(interval) if !recognition.stats_off => self.add(interval),
            _ => self.models.clear(),
        }
    }

    fn add(&mut self, interval: Interval) {
        let (window, present) = (self.window.as_secs_f64(), Vec::from_iter(interval.models.keys().cloned()));
        match self.slices.back_mut().filter(|slice| slice.seconds() < window.max(RATE_SECONDS) / SLICES) {
            Some(slice) => slice.extend(&interval),
            None => self.slices.push_back(interval),
        }
        self.slices.drain(..self.first_of_last(window.max(RATE_SECONDS)));
        let (recent, whole) = (self.last(RATE_SECONDS), self.last(window));
        let mut before = std::mem::take(&mut self.models);
        for model in present {
            let name = Printable(model.as_deref().unwrap_or("(unnamed)")).to_string();
            let mut readings = before.remove(&name).unwrap_or_default();
            readings.extend(Reading::of(&model, &recent, &whole));
            readings.drain(..readings.len().saturating_sub(MAX_READINGS));
            self.models.insert(name, readings);
        }
    }

    /// Where the slices begin that come nearest to covering the last so many seconds.
    fn first_of_last(&self, seconds: f64) -> usize {
        let mut covered = 0.0;
        let is_enough = |slice: &Interval| {
            covered += slice.seconds();
            covered + slice.seconds() / 2.0 >= seconds
        };
        self.slices.iter().rposition(is_enough).unwrap_or(0)
    }

    fn last(&self, seconds: f64) -> Interval {
        let mut sum = Interval::default();
        self.slices.iter().skip(self.first_of_last(seconds)).for_each(|slice| sum.extend(slice));
        sum
    }
}

fn trouble(recognition: &Recognition, interval: Option<&Interval>) -> Option<String> {
    let Recognition { switches, possible_switches, .. } = recognition;
    if recognition.stats_off {
        Some(format!("has its stats off. {}", switches.join(" ")))
    } else if let Some(switch) = switches.iter().find(|switch| !possible_switches.contains(switch)) {
        Some(format!("has some stats off. {switch}"))
    } else {
        let is_blank = interval.is_some_and(|interval| interval.models.is_empty());
        is_blank.then(|| "shows no requests or tokens; infertap doctor tells why".to_owned())
    }
}
