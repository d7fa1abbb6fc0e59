//! Scrapes each target and keeps its board up to date.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::target_view::TargetViews;
use crate::config::Target;
use crate::engine::PageError;
use crate::engine::setup::Setup;
use crate::model::clock;
use crate::scrape::{ScrapeError, Scraper};
use crate::summary::IntervalTracker;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// Rates need two scrapes, and nobody should wait a long interval for the first of them.
const FIRST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub interval: Duration,
    /// How far back the percentiles reach.
    pub window: Duration,
    /// Each target ends after this many updates.
    pub count: Option<u64>,
}

/// Gives the index of each board that has news, and closes when every watcher has ended.
pub type Updates = mpsc::Receiver<usize>;

pub fn start(setup: Setup, pace: Pace, boards: &TargetViews) -> Updates {
    let (setup, (sender, updates)) = (Rc::new(setup), mpsc::channel(1));
    for (index, target) in setup.settings.targets.iter().enumerate() {
        let watcher = Watcher { setup: setup.clone(), boards: boards.clone(), index, sender: sender.clone() };
        tokio::task::spawn_local(watcher.run(target.clone(), pace));
    }
    updates
}

struct Watcher {
    setup: Rc<Setup>,
    boards: TargetViews,
    index: usize,
    sender: mpsc::Sender<usize>,
}

impl Watcher {
    async fn run(self, target: Target, pace: Pace) {
        let (settings, since) = (&self.setup.settings, clock::now());
        let (mut engine, mut meter) = (self.setup.engine(&target, since), IntervalTracker::new(since, since));
        let (mut scraper, mut body) = (Scraper::new(settings, &target, None), Vec::new());
        let (mut updates, mut has_baseline) = (0, false);
        loop {
            let started = Instant::now();
            let scraped = scraper.scrape(&mut engine, &mut body).await;
            let is_baseline = !std::mem::replace(&mut has_baseline, scraped.is_ok()) && scraped.is_ok();
            if let Some(board) = self.boards.borrow_mut().get_mut(self.index) {
                match &scraped {
                    Ok(_) => {
                        let interval = meter.read(&engine, clock::now());
                        board.handle_scrape(engine.recognition(), (!is_baseline).then_some(interval));
                        engine.after_export(clock::now());
                    }
                    Err(error) => board.handle_failure(error),
                }
            }
            updates += u64::from(!is_baseline);
            let is_heard = is_baseline || self.sender.send(self.index).await.is_ok();
            // Reading some servers' JSON empties it.
            let is_foreign = matches!(scraped, Err(ScrapeError::Page(PageError::Foreign(_))));
            if !is_heard || is_foreign || Some(updates) == pace.count {
                return;
            }
            let (took, share) = (started.elapsed(), settings.scrape.max_server_share);
            let interval = if is_baseline { pace.interval.min(FIRST_PAUSE) } else { pace.interval };
            let gentle = Duration::try_from_secs_f64(took.as_secs_f64() / share).unwrap_or(interval);
            let period = interval.max(gentle.min(settings.scrape.idle_interval));
            sleep(period.saturating_sub(took).max(SHORTEST_PAUSE)).await;
        }
    }
}
