//! Keeps a scrape task running for each target that a source of discovery names.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tokio::time::Instant;
use tracing::info;

use super::scrape;
use super::shared::Shared;
use super::task::{Task, spawn};
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::scrape::discovery::{Source, Update};
use crate::scrape::{Description, Scraper};

pub async fn run(shared: Rc<Shared>, mut source: Source) {
    let mut fleet = Fleet { shared, members: BTreeMap::new() };
    loop {
        fleet.update(source.next().await);
    }
}

/// One source's targets.
struct Fleet {
    shared: Rc<Shared>,
    /// By the target's key.
    members: BTreeMap<u64, Member>,
}

struct Member {
    description: Description,
    _scraping: Task,
}

impl Fleet {
    fn update(&mut self, update: Update) {
        match update {
            Update::Found { targets, left_out } => {
                self.shared.count_drop(DropReason::TooManyAddresses, left_out);
                self.keep_only(&targets.iter().map(|target| target.key).collect());
                self.add_new(targets);
            }
            // The cause may be DNS itself or a Service without pods, so targets that answer are kept.
            Update::Failed => self.keep_only(&self.answering()),
        }
    }

    fn keep_only(&mut self, keys: &BTreeSet<u64>) {
        for (gone, Member { description, .. }) in &self.members {
            if !keys.contains(gone) {
                if let Some(ip) = description.address {
                    info!("{} no longer leads to {ip}", description.settings.url);
                }
                self.shared.pipeline.borrow_mut().retire(|key| key == *gone, clock::now());
            }
        }
        self.members.retain(|key, _| keys.contains(key));
    }

    fn add_new(&mut self, targets: Vec<Description>) {
        let mut pipeline = self.shared.pipeline.borrow_mut();
        let start = Instant::now();
        let count = targets.len();
        for (index, description) in targets.into_iter().enumerate() {
            let key = description.key;
            if self.members.contains_key(&key) {
                continue;
            }
            // A fixed target has been there since the reload.
            if pipeline.targets.get(&key).is_none_or(|target| target.retired.is_some()) {
                pipeline.watch(&description, clock::now());
            }
            let mut scraper = Scraper::new(pipeline.settings(), &description);
            scraper.stagger(start, pipeline.settings().scrape.interval, index, count);
            let task = spawn(scrape::run(self.shared.clone(), key, scraper));
            self.members.insert(key, Member { description, _scraping: task });
        }
    }

    fn answering(&self) -> BTreeSet<u64> {
        let pipeline = self.shared.pipeline.borrow();
        let answers = |key: &u64| pipeline.targets.get(key).is_some_and(|target| target.failure.is_none());
        self.members.keys().copied().filter(answers).collect()
    }
}
