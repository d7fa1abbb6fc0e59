//! Runs the scrape loop for each target, and keeps its view up to date.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::target_view::TargetViews;
use crate::engine::PageError;
use crate::engine::setup::Setup;
use crate::model::{Nanos, clock};
use crate::scrape::{Cadence, Description, Next, Observer, Scrape, ScrapeError, Scraper, Target, Timer};
use crate::summary::IntervalTracker;

const MIN_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub interval: Duration,
    /// How far back the percentiles reach.
    pub window: Duration,
    /// Each target ends after this many updates.
    pub count: Option<u64>,
}

/// Gives the index of each view that has changed, and closes when every watcher has ended.
pub type Updates = mpsc::Receiver<usize>;

pub fn start(mut setup: Setup, options: Options, views: &TargetViews) -> Updates {
    setup.settings.scrape.interval = options.interval;
    let (sender, updates) = mpsc::channel(1);
    for (index, settings) in setup.settings.targets.iter().enumerate() {
        let description = Description::fixed(settings);
        let now = clock::now();
        let mut scraper = Scraper::new(&setup.settings, &description);
        let mut watcher = Watcher {
            target: Target::new(&description, &setup, Cadence::Live, setup.engine(settings, now)),
            tracker: IntervalTracker::new(now, now),
            views: views.clone(),
            index,
            sender: sender.clone(),
            has_update: false,
            has_served_metrics: false,
            updates_left: options.count.unwrap_or(u64::MAX),
        };
        tokio::task::spawn_local(async move { scraper.run(&mut watcher).await });
    }
    updates
}

struct Watcher {
    target: Target,
    tracker: IntervalTracker,
    views: TargetViews,
    index: usize,
    sender: mpsc::Sender<usize>,
    /// The display has yet to be told of the latest scrape.
    has_update: bool,
    has_served_metrics: bool,
    updates_left: u64,
}

impl Observer for Watcher {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
        let has_baseline = self.has_served_metrics && self.target.failure.is_none();
        let next = self.target.handle_scrape(scrape, now);
        let mut views = self.views.borrow_mut();
        let view = views.get_mut(self.index)?;
        match &next.outcome {
            Ok(_) => {
                let engine = &mut self.target.engine;
                let interval = self.tracker.read(engine, now);
                view.handle_scrape(engine.recognition(), has_baseline.then_some(interval));
                engine.after_export(now);
                self.has_served_metrics = true;
                self.has_update = has_baseline;
            }
            Err(error) => {
                view.handle_failure(error);
                self.has_update = true;
                // The URL is wrong, so waiting will not help.
                if !self.has_served_metrics && matches!(error, ScrapeError::Page(PageError::Foreign(_))) {
                    self.updates_left = 1;
                }
            }
        }
        Some(next)
    }

    fn handle_version(&mut self, version: Option<String>) {
        self.target.handle_version(version);
    }
}

impl Timer for Watcher {
    async fn wait(&mut self, due: Instant) -> ControlFlow<()> {
        if std::mem::take(&mut self.has_update) {
            self.updates_left = self.updates_left.saturating_sub(1);
            if self.sender.send(self.index).await.is_err() || self.updates_left == 0 {
                return ControlFlow::Break(());
            }
        }
        sleep_until(due.max(Instant::now() + MIN_PAUSE)).await;
        ControlFlow::Continue(())
    }
}
