//! Runs the scrape loop for each target that discovery names, and keeps its view up to date.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{Instant, sleep_until};

use super::target_view::{TargetView, TargetViews};
use crate::config::Url;
use crate::engine::PageError;
use crate::engine::setup::Setup;
use crate::model::{Nanos, clock};
use crate::scrape::discovery::{self, Source, Update};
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

/// Gives the key of each view that has changed, and closes when every watcher has ended.
pub type Updates = mpsc::Receiver<u64>;

/// `has_answered` is set once any target has given metrics.
pub fn start(
    mut setup: Setup,
    options: Options,
    views: &TargetViews,
    has_answered: &Rc<Cell<bool>>,
) -> Updates {
    setup.settings.scrape.interval = options.interval;
    let (sender, updates) = mpsc::channel(1);
    let sources = discovery::sources(&setup.settings);
    let context =
        Rc::new(Context { setup, options, views: views.clone(), has_answered: has_answered.clone(), sender });
    for (index, source) in sources.into_iter().enumerate() {
        spawn_local(follow(context.clone(), source, index as u64));
    }
    updates
}

struct Context {
    setup: Setup,
    options: Options,
    views: TargetViews,
    has_answered: Rc<Cell<bool>>,
    sender: mpsc::Sender<u64>,
}

/// Keeps a view for each of a source's targets, and one under `own_key` while it has a problem or finds none.
/// A run with a `count` must end, so it keeps to the targets of the first update.
async fn follow(context: Rc<Context>, mut source: Source, own_key: u64) {
    let is_fixed = matches!(source, Source::Fixed(_));
    let mut watchers: BTreeMap<u64, (Url, AbortHandle)> = BTreeMap::new();
    let mut shown_problem = None;
    loop {
        if let Update::Found { mut targets, .. } = source.next().await {
            let urls: BTreeMap<_, _> =
                targets.iter().map(|target| (target.key, &target.settings.url)).collect();
            watchers.retain(|key, (url, task)| {
                let stays = urls.get(key) == Some(&&*url);
                if !stays {
                    task.abort();
                    context.views.borrow_mut().retain(|view| view.key != *key);
                }
                stays
            });
            if !is_fixed {
                targets.sort_by_cached_key(|target| TargetView::of(target, Duration::ZERO).place);
            }
            for target in targets {
                watchers
                    .entry(target.key)
                    .or_insert_with(|| (target.settings.url.clone(), watch(&context, &target)));
            }
        }
        let problem = match source.problems().first() {
            Some(problem) => Some(format!("fails: {problem}")),
            None if watchers.is_empty() && !is_fixed => {
                Some("finds no target; infertap doctor tells why".to_owned())
            }
            None => None,
        };
        if std::mem::replace(&mut shown_problem, problem.clone()) != problem {
            context.views.borrow_mut().retain(|view| view.key != own_key);
            if problem.is_some() {
                let mut view = TargetView::new(own_key, "discovery".to_owned(), context.options.window);
                view.problem = problem;
                context.views.borrow_mut().push(view);
            }
            context.sender.send(own_key).await.ok();
        }
        if is_fixed || context.options.count.is_some() {
            return;
        }
    }
}

fn watch(context: &Rc<Context>, description: &Description) -> AbortHandle {
    let Context { setup, options, views, .. } = &**context;
    views.borrow_mut().push(TargetView::of(description, options.window));
    let now = clock::now();
    let mut scraper = Scraper::new(&setup.settings, description);
    let mut watcher = Watcher {
        target: Target::new(description, setup, Cadence::Live, setup.engine(&description.settings, now)),
        tracker: IntervalTracker::new(now, now),
        context: context.clone(),
        key: description.key,
        has_update: false,
        has_served_metrics: false,
        updates_left: options.count.unwrap_or(u64::MAX),
    };
    spawn_local(async move { scraper.run(&mut watcher).await }).abort_handle()
}

struct Watcher {
    target: Target,
    tracker: IntervalTracker,
    context: Rc<Context>,
    key: u64,
    /// The display has yet to be told of the latest scrape.
    has_update: bool,
    has_served_metrics: bool,
    updates_left: u64,
}

impl Observer for Watcher {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
        let has_baseline = self.has_served_metrics && self.target.failure.is_none();
        let next = self.target.handle_scrape(scrape, now);
        let mut views = self.context.views.borrow_mut();
        let view = views.iter_mut().find(|view| view.key == self.key)?;
        match &next.outcome {
            Ok(_) => {
                let engine = &mut self.target.engine;
                let interval = self.tracker.read(engine, now);
                view.handle_scrape(engine.recognition(), has_baseline.then_some(interval));
                engine.after_export(now);
                self.has_served_metrics = true;
                self.context.has_answered.set(true);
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
            if self.context.sender.send(self.key).await.is_err() || self.updates_left == 0 {
                return ControlFlow::Break(());
            }
        }
        sleep_until(due.max(Instant::now() + MIN_PAUSE)).await;
        ControlFlow::Continue(())
    }
}
