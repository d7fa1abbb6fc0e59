//! Finds the active window: the time from the server's first work to its last, less pauses that stand out.
//!
//! A benchmark divides by the time from its first request to its last answer. So the gaps between its requests
//! belong to the window, while the client's start-up and the pause after a warm-up do not.

use std::collections::BTreeMap;

use super::summarise::Key;
use crate::model::{Snapshot, Totals, names};
use crate::summary::GaugeSamples;

/// A shorter pause, in seconds, is always part of the load.
const MIN_PAUSE: f64 = 5.0;
/// So is one that is shorter than this many mean gaps between requests. Poisson arrivals leave such a gap
/// once in 500 million requests.
const MIN_PAUSE_IN_GAPS: f64 = 20.0;
/// Pauses between this many bursts are the load's own rhythm. Fewer requests are a probe, not a burst.
const RHYTHM_BURSTS: usize = 4;
const MIN_BURST_REQUESTS: f64 = 5.0;
/// Beyond this many bursts, the two that are closest together become one.
const MAX_BURSTS: usize = 64;

pub type Gauges = BTreeMap<Key, GaugeSamples>;

/// What one scrape says of the server's work so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// Seconds since the first scrape.
    time: f64,
    output_tokens: f64,
    calls: f64,
    finished: Option<f64>,
    /// These two lag while spans are awaited.
    ttfts: Totals,
    durations: Totals,
    /// The share of slots in use. It can be above 0 on an idle server, so only a change shows work.
    slots: f64,
    is_busy: bool,
    /// Whether a gauge shows the requests in progress.
    shows_running: bool,
}

impl Reading {
    /// `None` if the page has nothing to tell work by.
    pub fn of(snapshot: &Snapshot, time: f64) -> Option<Self> {
        let mut reading = None::<Self>;
        for point in &snapshot.points {
            let mut next = reading.unwrap_or(Self { time, ..Self::default() });
            let number = point.value.number().unwrap_or_default();
            match (point.metric.name.as_str(), point.value.totals()) {
                (names::FINISHED, _) => *next.finished.get_or_insert(0.0) += number,
                (names::HANDLED, _) => next.calls += number,
                (names::TOKENS, _) if point.attributes.get(names::TOKEN_TYPE) == Some("output") => {
                    next.output_tokens += number
                }
                (names::TTFT, Some(totals)) => next.ttfts.add(totals),
                (names::DURATION, Some(totals)) => next.durations.add(totals),
                (names::SLOTS, _) => next.slots += number,
                (name @ (names::RUNNING | names::WAITING), _) => {
                    next.is_busy |= number > 0.0;
                    next.shows_running |= name == names::RUNNING;
                }
                _ => continue,
            }
            reading = Some(next);
        }
        reading
    }

    fn requests(self) -> f64 {
        self.finished.unwrap_or(self.durations.count as f64)
    }

    /// Only its growth has a meaning.
    fn work(self) -> f64 {
        self.output_tokens + self.calls + self.requests()
    }
}

/// The time between two good scrapes.
#[derive(Debug, Clone, Copy)]
struct Step {
    from: Reading,
    to: Reading,
}

impl Step {
    fn seconds(self) -> f64 {
        self.to.time - self.from.time
    }

    fn work(self) -> f64 {
        self.to.work() - self.from.work()
    }

    fn is_active(self) -> bool {
        self.work() > 0.0 || self.from.slots != self.to.slots || self.from.is_busy || self.to.is_busy
    }

    /// How long the requests that were timed in this step had been under way, on average.
    fn mean_wait(self) -> f64 {
        let mean = |from: Totals, to: Totals| {
            let count = to.count.checked_sub(from.count).filter(|count| *count > 0)?;
            Some((to.sum()? - from.sum()?) / count as f64)
        };
        let means = [mean(self.from.ttfts, self.to.ttfts), mean(self.from.durations, self.to.durations)];
        means.into_iter().flatten().fold(0.0, f64::max)
    }

    /// How much of a burst's first or last step was worked, by the work in the step beside it. Throughput is
    /// taken to rise or fall evenly, so the work goes as the square of the time.
    fn worked_seconds(self, beside: Self) -> f64 {
        let ratio = (self.work() / self.seconds()) / (beside.work() / beside.seconds());
        self.seconds() * if ratio > 0.0 && ratio.is_finite() { ratio.sqrt().min(1.0) } else { 0.5 }
    }
}

#[derive(Debug)]
struct Burst {
    start: f64,
    end: f64,
    requests: f64,
    /// The samples from between the burst before and this one.
    pause: Gauges,
}

pub struct ActiveWindow {
    /// Each stretch's start and end, in seconds since the first scrape. None if the server did no work.
    pub stretches: Vec<[f64; 2]>,
    pub gauges: Gauges,
}

impl ActiveWindow {
    pub fn seconds(&self) -> f64 {
        self.stretches.iter().fold(0.0, |seconds, [start, end]| seconds + (end - start))
    }
}

#[derive(Debug, Default)]
pub struct Activity {
    latest: Reading,
    can_tell: bool,
    /// The first two and the last two steps of the burst in progress.
    steps: Vec<Step>,
    bursts: Vec<Burst>,
    active: Gauges,
    /// Samples since the last active step, which are active only if another follows.
    undecided: Gauges,
    /// The samples from before the burst in progress.
    pause: Gauges,
}

fn merge(into: &mut Gauges, more: Gauges) {
    for (key, samples) in more {
        into.entry(key).or_default().merge(&samples);
    }
}

impl Activity {
    /// Takes a good scrape, and returns whether the server worked since the one before.
    pub fn add(&mut self, time: f64, reading: Option<Reading>, gauges: &BTreeMap<Key, f64>) -> bool {
        self.can_tell |= reading.is_some();
        let to = reading.unwrap_or(Reading { time, is_busy: false, ..self.latest });
        let step = Step { from: std::mem::replace(&mut self.latest, to), to };
        let is_active = step.seconds() > 0.0 && step.is_active();
        if is_active {
            let undecided = std::mem::take(&mut self.undecided);
            if self.steps.is_empty() && !step.from.is_busy {
                self.pause = undecided;
            } else {
                merge(&mut self.active, undecided);
            }
            self.steps.push(step);
            if self.steps.len() > 4 {
                self.steps.remove(2);
            }
        } else {
            self.close_burst();
        }
        for (key, value) in gauges {
            self.undecided.entry(key.clone()).or_default().add(*value);
        }
        is_active
    }

    fn close_burst(&mut self) {
        let steps = std::mem::take(&mut self.steps);
        let (Some(&first), Some(&last)) = (steps.first(), steps.last()) else { return };
        let (mut start, mut end) = (first.from.time, last.to.time);
        if let ([_, second, ..], [.., last_but_one, _]) = (&steps[..], &steps[..]) {
            if !first.from.is_busy {
                start = first.to.time - first.worked_seconds(*second);
            }
            if !last.to.is_busy {
                end = last.from.time + last.worked_seconds(*last_but_one);
            }
        }
        // The first requests arrived one latency before they were timed. That is earlier than any sign of them
        // if the engine hung, or if the server has no gauge of running requests.
        let timed = if first.to.shows_running { first.to.time } else { start };
        start = start.min(timed - first.mean_wait());
        self.bursts.push(Burst {
            start: start.max(self.bursts.last().map_or(0.0, |before| before.end)),
            end,
            requests: (last.to.requests() - first.from.requests()).max(1.0),
            pause: std::mem::take(&mut self.pause),
        });
        let shortest =
            (1..self.bursts.len()).min_by(|a, b| self.pause_before(*a).total_cmp(&self.pause_before(*b)));
        if let Some(index) = shortest
            && (self.pause_before(index) < MIN_PAUSE || self.bursts.len() > MAX_BURSTS)
        {
            self.join_to_previous(index);
        }
    }

    fn pause_before(&self, index: usize) -> f64 {
        self.bursts[index].start - self.bursts[index - 1].end
    }

    fn join_to_previous(&mut self, index: usize) {
        let burst = self.bursts.remove(index);
        self.bursts[index - 1].end = burst.end;
        self.bursts[index - 1].requests += burst.requests;
        merge(&mut self.active, burst.pause);
    }

    /// `None` if no page had anything to tell work by.
    pub fn finish(mut self) -> Option<ActiveWindow> {
        if self.latest.is_busy {
            merge(&mut self.active, std::mem::take(&mut self.undecided));
        }
        self.close_burst();
        let requests: f64 = self.bursts.iter().map(|burst| burst.requests).sum();
        let whole =
            self.bursts.last().zip(self.bursts.first()).map_or(0.0, |(last, first)| last.end - first.start);
        for index in (1..self.bursts.len()).rev() {
            let pause = self.pause_before(index);
            if pause < MIN_PAUSE_IN_GAPS * (whole - pause) / requests {
                self.join_to_previous(index);
            }
        }
        if self.bursts.iter().filter(|burst| burst.requests >= MIN_BURST_REQUESTS).count() >= RHYTHM_BURSTS {
            (1..self.bursts.len()).rev().for_each(|index| self.join_to_previous(index));
        }
        let stretches = self.bursts.iter().map(|burst| [burst.start, burst.end]).collect();
        self.can_tell.then_some(ActiveWindow { stretches, gauges: self.active })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is a second: a digit is that many requests, which start and end within it.
    fn stretches(load: &str) -> Vec<[f64; 2]> {
        let mut activity = Activity::default();
        let mut reading = Reading { shows_running: true, ..Reading::default() };
        for second in load.chars() {
            reading.time += 1.0;
            reading.calls += f64::from(second.to_digit(10).unwrap_or(0));
            reading.finished = Some(reading.calls);
            activity.add(reading.time, Some(reading), &BTreeMap::new());
        }
        activity.finish().unwrap().stretches
    }

    #[test]
    fn idle_ends_are_left_out_and_an_edge_counts_by_its_work() {
        assert_eq!(stretches("...4444.."), [[3.0, 7.0]]);
        assert_eq!(stretches("...14441.."), [[3.5, 7.5]]);
        assert_eq!(stretches("..9.."), [[2.0, 3.0]]);
        assert_eq!(stretches("....").len(), 0);
    }

    #[test]
    fn the_pause_after_a_warm_up_is_left_out() {
        assert_eq!(stretches(".1........99999999."), [[1.0, 2.0], [10.0, 18.0]]);
    }

    #[test]
    fn the_gaps_of_a_sparse_or_bursty_load_belong_to_it() {
        assert_eq!(stretches("..1......1..1...........1.1.......1.."), [[2.0, 35.0]]);
        assert_eq!(stretches(&"99999999........".repeat(5)), [[0.0, 72.0]]);
        assert_eq!(stretches(&"1......".repeat(200)), [[0.0, 1394.0]]);
    }
}
