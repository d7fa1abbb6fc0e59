//! When to scrape next. A scrape costs the server far more than it costs us.

use std::time::Duration;

use super::ScrapeError;
use crate::config::Settings;
use crate::engine::PageError;

/// How many pages in a row make a state believable.
const STREAK: u32 = 3;
/// The longest that a target is left alone for answering with something else than metrics.
const LONGEST_NEGLECT: Duration = Duration::from_secs(600);

/// What a good page says about the next.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub busy: bool,
    pub stats_off: bool,
    /// Some histogram gains from scrapes between exports.
    pub refines: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// From the start of the last scrape to the start of the next.
    Every(Duration),
    /// Shortly before the next export.
    BeforeExport,
}

#[derive(Debug, Default)]
pub struct Pace {
    quiet: u32,
    stats_off: u32,
    failed: u32,
    foreign: u32,
    has_served_metrics: bool,
}

impl Pace {
    pub fn after_page(&mut self, reading: Reading, took: Duration, settings: &Settings) -> Next {
        let (scrape, export) = (&settings.scrape, settings.export.interval);
        (self.failed, self.foreign, self.has_served_metrics) = (0, 0, true);
        self.quiet = streak(self.quiet, !reading.busy);
        self.stats_off = streak(self.stats_off, reading.stats_off);
        let wanted = match (self.stats_off >= STREAK, self.quiet >= STREAK) {
            (true, _) => scrape.stats_off_interval.max(scrape.interval),
            (false, true) => scrape.idle_interval.max(scrape.interval),
            (false, false) => scrape.interval,
        };
        if !reading.refines && !reading.stats_off && wanted < export {
            return Next::BeforeExport;
        }
        Next::Every(wanted.max(fair_period(took, settings).min(export)))
    }

    pub fn after_failure(&mut self, error: &ScrapeError, took: Duration, settings: &Settings) -> Next {
        let scrape = &settings.scrape;
        let is_foreign = matches!(error, ScrapeError::Page(PageError::Foreign("JSON" | "HTML")));
        (self.quiet, self.stats_off) = (0, 0);
        (self.failed, self.foreign) = (streak(self.failed, true), streak(self.foreign, is_foreign));
        if self.is_left_alone() {
            let first = scrape.stats_off_interval.max(scrape.idle_interval);
            let doublings = self.foreign - self.tolerated() - 1;
            return Next::Every(doubled(first, doublings).min(LONGEST_NEGLECT).max(first));
        }
        let backoff = doubled(scrape.interval, self.failed.saturating_sub(STREAK));
        Next::Every(backoff.max(fair_period(took, settings)).min(took + scrape.idle_interval))
    }

    /// Reading such a page may consume it, so not even a flush does.
    pub fn is_left_alone(&self) -> bool {
        self.foreign > self.tolerated()
    }

    /// Where metrics have been served, a stray page is more likely a proxy's.
    fn tolerated(&self) -> u32 {
        if self.has_served_metrics { STREAK } else { 0 }
    }
}

fn streak(so_far: u32, goes_on: bool) -> u32 {
    if goes_on { so_far.saturating_add(1) } else { 0 }
}

fn doubled(duration: Duration, times: u32) -> Duration {
    duration.saturating_mul(1 << times.min(20))
}

/// The period at which answers this slow keep to the server's share.
fn fair_period(took: Duration, settings: &Settings) -> Duration {
    Duration::try_from_secs_f64(took.as_secs_f64() / settings.scrape.max_server_share)
        .unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net;

    const BUSY: Reading = Reading { busy: true, stats_off: false, refines: true };
    const QUIET: Reading = Reading { busy: false, ..BUSY };
    const STATS_OFF: Reading = Reading { busy: false, stats_off: true, refines: false };
    const JSON: ScrapeError = ScrapeError::Page(PageError::Foreign("JSON"));
    const REFUSED: ScrapeError = ScrapeError::Net(net::Error::Refused);

    /// The period in seconds after each outcome, under the default settings.
    fn periods(outcomes: &[Result<Reading, ScrapeError>], took: f64) -> Vec<f64> {
        let (mut pace, settings, took) =
            (Pace::default(), Settings::default(), Duration::from_secs_f64(took));
        let each = outcomes.iter().map(|outcome| match outcome {
            Ok(reading) => pace.after_page(*reading, took, &settings),
            Err(error) => pace.after_failure(error, took, &settings),
        });
        each.map(|next| if let Next::Every(period) = next { period.as_secs_f64() } else { 10.0 }).collect()
    }

    #[test]
    fn slows_down_when_nothing_moves_and_returns_at_once() {
        let pages = [BUSY, QUIET, QUIET, QUIET, QUIET, BUSY].map(Ok);
        assert_eq!(periods(&pages, 0.01), [1.0, 1.0, 1.0, 5.0, 5.0, 1.0]);
    }

    #[test]
    fn looks_rarely_at_a_server_without_stats_and_resumes_unaided() {
        let pages = [STATS_OFF, STATS_OFF, STATS_OFF, STATS_OFF, BUSY].map(Ok);
        assert_eq!(periods(&pages, 0.01), [1.0, 1.0, 30.0, 30.0, 1.0]);
    }

    #[test]
    fn slow_answers_stretch_the_interval_but_not_beyond_the_export() {
        assert_eq!([0.1, 0.5, 4.0].map(|took| periods(&[Ok(BUSY)], took)[0]), [1.0, 2.5, 10.0]);
    }

    #[test]
    fn with_nothing_to_refine_scrapes_once_for_each_export() {
        let plain = Reading { refines: false, ..BUSY };
        assert_eq!(
            Pace::default().after_page(plain, Duration::ZERO, &Settings::default()),
            Next::BeforeExport
        );
    }

    #[test]
    fn a_failed_scrape_is_tried_again_within_the_idle_interval() {
        assert_eq!(periods(&[REFUSED; 7].map(Err), 0.0), [1.0, 1.0, 1.0, 2.0, 4.0, 5.0, 5.0]);
        assert_eq!(periods(&[Err(net::Error::Timeout.into())], 5.0), [10.0]);
    }

    #[test]
    fn a_json_page_is_left_nearly_alone_unless_metrics_came_before() {
        assert_eq!(periods(&[JSON; 7].map(Err), 0.0), [30.0, 60.0, 120.0, 240.0, 480.0, 600.0, 600.0]);
        let stray = [Ok(BUSY), Err(JSON), Err(JSON), Err(JSON), Err(JSON), Ok(BUSY)];
        assert_eq!(periods(&stray, 0.0), [1.0, 1.0, 1.0, 1.0, 30.0, 1.0]);
    }
}
