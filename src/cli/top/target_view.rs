//! What is known of one target: its state, and each model's recent figures.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::columns::ModelRow;
use crate::model::text::Printable;
use crate::schema::{Recognition, StatsState};
use crate::scrape::{Description, ScrapeError};
use crate::summary::Interval;

/// Long enough to steady the rates, and short enough to show a change.
pub const RATE_SECONDS: f64 = 5.0;
/// Scrapes are merged into about this many slices of the window, so a short interval costs no memory.
const SLICES: f64 = 120.0;
/// Enough history for a sparkline on a very wide terminal.
const MAX_HISTORY: usize = 400;

/// One for each target, shared between the tasks that scrape and the display.
pub type TargetViews = Rc<RefCell<Vec<TargetView>>>;

/// Control characters in its texts are already escaped.
pub struct TargetView {
    /// Stays the same while other views come and go.
    pub key: u64,
    /// The URL, with any discovered pod or address.
    pub label: String,
    /// What tells its rows from another target's.
    pub place: String,
    pub window: Duration,
    /// Such as `vllm 0.10.2`.
    pub server: String,
    /// Continues a sentence that begins with the label.
    pub problem: Option<String>,
    /// Oldest first.
    pub models: BTreeMap<String, VecDeque<ModelRow>>,
    slices: VecDeque<Interval>,
}

impl TargetView {
    pub fn of(description: &Description, window: Duration) -> Self {
        let location = description.location();
        let host = description.pod.as_ref().map_or(&*location.address, |pod| &pod.name);
        let label = match description.address {
            Some(_) => description.label(),
            None => description.settings.url.to_string(),
        };
        Self {
            place: format!("{}:{}", Printable(host), location.port),
            ..Self::new(description.key, label, window)
        }
    }

    pub fn new(key: u64, label: String, window: Duration) -> Self {
        Self {
            key,
            label,
            place: String::new(),
            window,
            server: String::new(),
            problem: None,
            models: BTreeMap::new(),
            slices: VecDeque::new(),
        }
    }

    /// Clears the figures, since those from before an outage would look current.
    pub fn handle_failure(&mut self, error: &ScrapeError) {
        let state = if matches!(error, ScrapeError::Net(_)) { "is down" } else { "gives no metrics" };
        self.problem = Some(format!("{state}: {error}"));
        self.slices.clear();
        self.models.clear();
    }

    /// `interval` is `None` for a scrape that is only a baseline.
    pub fn handle_scrape(&mut self, recognition: &Recognition, interval: Option<Interval>) {
        let server = recognition.server().unwrap_or("unknown server");
        let server = format!("{server} {}", recognition.server_version().unwrap_or_default());
        self.server = Printable(server.trim_end()).to_string();
        self.problem = problem(recognition, interval.as_ref()).map(|text| Printable(&text).to_string());
        match interval {
            Some(interval) if recognition.stats() != StatsState::Off => self.add(interval),
            _ => self.models.clear(),
        }
    }

    fn add(&mut self, interval: Interval) {
        let window = self.window.as_secs_f64();
        let present = Vec::from_iter(interval.models.keys().cloned());
        match self.slices.back_mut().filter(|slice| slice.seconds() < window.max(RATE_SECONDS) / SLICES) {
            Some(slice) => slice.extend(&interval),
            None => self.slices.push_back(interval),
        }
        self.slices.drain(..self.start_of_last(window.max(RATE_SECONDS)));
        let recent = self.sum_of_last(RATE_SECONDS);
        let whole = self.sum_of_last(window);
        let mut before = std::mem::take(&mut self.models);
        for model in present {
            let name = Printable(model.as_deref().unwrap_or("(unnamed)")).to_string();
            let mut rows = before.remove(&name).unwrap_or_default();
            rows.extend(ModelRow::of(&model, &recent, &whole));
            rows.drain(..rows.len().saturating_sub(MAX_HISTORY));
            self.models.insert(name, rows);
        }
    }

    /// The index from which the slices cover the last `seconds`, to the nearest slice.
    fn start_of_last(&self, seconds: f64) -> usize {
        let mut covered = 0.0;
        let is_enough = |slice: &Interval| {
            covered += slice.seconds();
            covered + slice.seconds() / 2.0 >= seconds
        };
        self.slices.iter().rposition(is_enough).unwrap_or(0)
    }

    fn sum_of_last(&self, seconds: f64) -> Interval {
        let mut sum = Interval::default();
        for slice in self.slices.iter().skip(self.start_of_last(seconds)) {
            sum.extend(slice);
        }
        sum
    }
}

fn problem(recognition: &Recognition, interval: Option<&Interval>) -> Option<String> {
    let advice: Vec<&str> = recognition.stats_advice().collect();
    match recognition.stats() {
        StatsState::Off => Some(format!("has its stats off. {}", advice.join(" "))),
        StatsState::PartlyOff => Some(format!("has some stats off. {}", advice.first()?)),
        StatsState::On if interval?.models.is_empty() => {
            Some("shows no requests or tokens; infertap doctor tells why".to_owned())
        }
        StatsState::On => None,
    }
}
