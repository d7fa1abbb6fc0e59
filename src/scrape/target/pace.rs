//! When to scrape next. A scrape costs the server far more than it costs us.

use std::time::Duration;

use crate::config::Settings;
use crate::engine::PageError;
use crate::scrape::outcome::ScrapeError;

/// How many scrapes in a row must agree before the pace changes.
const STREAK: u32 = 3;
/// The longest that a target is left alone for answering with JSON or HTML.
const MAX_LEFT_ALONE: Duration = Duration::from_secs(600);
/// Rates need two scrapes, and a live view should not wait a long interval for the second.
const MAX_BASELINE_PERIOD: Duration = Duration::from_millis(500);
/// The most that is allowed for timer delays, when a scrape must end before an export.
const MAX_EXPORT_MARGIN: Duration = Duration::from_secs(1);
/// The longest between two scrapes of a pod that is terminating.
const CLOSING_PERIOD: Duration = Duration::from_millis(250);

/// How the period follows the server. In every cadence, a JSON or HTML page is left alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cadence {
    /// For `run`: as seldom as accuracy allows.
    Adaptive {
        /// Whether no exporter wants estimated buckets.
        only_server_layout: bool,
    },
    /// For `run`, once a pod is terminating: often, since any page may be its last.
    Closing,
    /// For `record` and `report`: always `scrape.interval`, so that gauges are sampled evenly.
    Steady,
    /// For `top`: `scrape.interval`, stretched for a slow server.
    Live,
}

/// What a good page says about the need for the next.
#[derive(Debug, Clone, Copy)]
pub struct Activity {
    pub busy: bool,
    pub stats_off: bool,
    /// Some histogram, objective or peak gains from scrapes between exports.
    pub refines: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// From the start of the last scrape to the start of the next.
    Period(Duration),
    /// The same, and not even a flush may come sooner: reading some servers' JSON page empties it.
    LeaveAlone(Duration),
    /// Until `lead` before the next export. Exports are `interval` apart.
    UntilExport { interval: Duration, lead: Duration },
}

impl Wait {
    pub fn period(self) -> Duration {
        match self {
            Self::Period(period) | Self::LeaveAlone(period) => period,
            Self::UntilExport { interval, .. } => interval,
        }
    }
}

#[derive(Debug)]
pub struct Pace {
    cadence: Cadence,
    interval: Duration,
    idle_interval: Duration,
    stats_off_interval: Duration,
    export_interval: Duration,
    max_server_share: f64,
    streaks: Streaks,
    has_served_metrics: bool,
}

/// How many of the latest scrapes in a row were of each kind.
#[derive(Debug, Default)]
struct Streaks {
    quiet: u32,
    stats_off: u32,
    failed: u32,
    json_or_html: u32,
}

impl Pace {
    pub fn new(settings: &Settings, cadence: Cadence) -> Self {
        Self {
            cadence,
            interval: settings.scrape.interval,
            idle_interval: settings.scrape.idle_interval,
            stats_off_interval: settings.scrape.stats_off_interval,
            export_interval: settings.export.interval,
            max_server_share: settings.scrape.max_server_share,
            streaks: Streaks::default(),
            has_served_metrics: false,
        }
    }

    pub fn cadence(&self) -> Cadence {
        self.cadence
    }

    pub fn after_page(&mut self, activity: Activity, took: Duration) -> Wait {
        let is_baseline = !self.has_served_metrics || self.streaks.failed > 0;
        self.has_served_metrics = true;
        self.streaks = Streaks {
            quiet: streak(self.streaks.quiet, !activity.busy),
            stats_off: streak(self.streaks.stats_off, activity.stats_off),
            ..Streaks::default()
        };
        match self.cadence {
            Cadence::Adaptive { .. } => self.adapt(activity, took),
            Cadence::Closing => self.stretch(self.interval.min(CLOSING_PERIOD), took),
            Cadence::Steady => Wait::Period(self.interval),
            Cadence::Live if is_baseline => self.stretch(self.interval.min(MAX_BASELINE_PERIOD), took),
            Cadence::Live => self.stretch(self.interval, took),
        }
    }

    pub fn after_failure(&mut self, error: &ScrapeError, took: Duration) -> Wait {
        let is_json_or_html = matches!(error, ScrapeError::Page(PageError::Foreign("JSON" | "HTML")));
        self.streaks = Streaks {
            failed: self.streaks.failed.saturating_add(1),
            json_or_html: streak(self.streaks.json_or_html, is_json_or_html),
            ..Streaks::default()
        };
        // Where metrics have been served, a stray page is more likely a proxy's.
        let tolerated = if self.has_served_metrics { STREAK } else { 0 };
        if let Some(doublings) = self.streaks.json_or_html.checked_sub(tolerated + 1) {
            let first = self.stats_off_interval.max(self.idle_interval);
            return Wait::LeaveAlone(doubled(first, doublings).min(MAX_LEFT_ALONE).max(first));
        }
        match self.cadence {
            Cadence::Adaptive { .. } | Cadence::Closing => {
                let backoff = doubled(self.interval, self.streaks.failed.saturating_sub(STREAK));
                Wait::Period(backoff.max(self.fair_period(took)).min(took + self.idle_interval))
            }
            Cadence::Steady => Wait::Period(self.interval),
            Cadence::Live => self.stretch(self.interval, took),
        }
    }

    fn adapt(&self, activity: Activity, took: Duration) -> Wait {
        let wanted = if self.streaks.stats_off >= STREAK {
            self.stats_off_interval.max(self.interval)
        } else if self.streaks.quiet >= STREAK {
            self.idle_interval.max(self.interval)
        } else {
            self.interval
        };
        let interval = self.export_interval;
        if !activity.refines && !activity.stats_off && wanted < interval {
            let lead = took * 2 + (interval / 10).min(MAX_EXPORT_MARGIN);
            return Wait::UntilExport { interval, lead: lead.min(interval / 2) };
        }
        Wait::Period(wanted.max(self.fair_period(took).min(interval)))
    }

    fn stretch(&self, period: Duration, took: Duration) -> Wait {
        Wait::Period(period.max(self.fair_period(took).min(self.idle_interval)))
    }

    /// The period at which answers this slow take `scrape.max_server_share` of the server's time.
    fn fair_period(&self, took: Duration) -> Duration {
        Duration::try_from_secs_f64(took.as_secs_f64() / self.max_server_share).unwrap_or(Duration::MAX)
    }
}

fn streak(so_far: u32, continues: bool) -> u32 {
    if continues { so_far.saturating_add(1) } else { 0 }
}

fn doubled(duration: Duration, times: u32) -> Duration {
    duration.saturating_mul(1 << times.min(20))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net;

    const BUSY: Activity = Activity { busy: true, stats_off: false, refines: true };
    const QUIET: Activity = Activity { busy: false, ..BUSY };
    const STATS_OFF: Activity = Activity { busy: false, stats_off: true, refines: false };
    const JSON: ScrapeError = ScrapeError::Page(PageError::Foreign("JSON"));
    const REFUSED: ScrapeError = ScrapeError::Net(net::Error::Refused);

    const ADAPTIVE: Cadence = Cadence::Adaptive { only_server_layout: false };

    /// The period in seconds after each outcome, under the default settings.
    fn periods_at(cadence: Cadence, outcomes: &[Result<Activity, ScrapeError>], took: f64) -> Vec<f64> {
        let mut pace = Pace::new(&Settings::default(), cadence);
        let took = Duration::from_secs_f64(took);
        let waits = outcomes.iter().map(|outcome| match outcome {
            Ok(activity) => pace.after_page(*activity, took),
            Err(error) => pace.after_failure(error, took),
        });
        waits.map(|wait| wait.period().as_secs_f64()).collect()
    }

    fn periods(outcomes: &[Result<Activity, ScrapeError>], took: f64) -> Vec<f64> {
        periods_at(ADAPTIVE, outcomes, took)
    }

    #[test]
    fn commands_keep_their_interval_whatever_the_server_does() {
        let outcomes = [[const { Ok(QUIET) }; 4], [REFUSED; 4].map(Err)].concat();
        assert_eq!(periods_at(Cadence::Steady, &outcomes, 0.5), [1.0; 8]);
        assert_eq!(periods_at(Cadence::Live, &outcomes, 0.0), [0.5, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]);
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
        let plain = Activity { refines: false, ..BUSY };
        assert_eq!(
            Pace::new(&Settings::default(), ADAPTIVE).after_page(plain, Duration::ZERO),
            Wait::UntilExport { interval: Duration::from_secs(10), lead: Duration::from_secs(1) }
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
