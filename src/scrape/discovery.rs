//! Finds the targets. Each source yields a stream of updates, and each update lists all its targets.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use tracing::warn;

use super::description::Description;
use crate::config::{self, Discover, Settings};

const MAX_ADDRESSES: usize = 4096;

pub enum Update {
    Found {
        targets: Vec<Description>,
        /// How many more there are, beyond the cap for one source.
        left_out: u64,
    },
    /// The source did not answer, which does not prove that its targets are gone.
    Failed,
}

pub enum Source {
    /// Yields the [`fixed`] targets, once.
    Fixed(Option<Vec<Description>>),
    Dns(Dns),
}

/// The targets that the settings name one by one, and that are therefore known without asking.
pub fn fixed(settings: &Settings) -> Vec<Description> {
    let targets = settings.targets.iter().filter(|target| target.discover == Discover::None);
    targets.map(Description::fixed).collect()
}

/// One source for the fixed targets, and one for each target with `discover`.
pub fn sources(settings: &Settings) -> Vec<Source> {
    let mut sources = vec![Source::Fixed(Some(fixed(settings)))];
    for target in &settings.targets {
        match target.discover {
            Discover::None => {}
            Discover::Dns => sources.push(Source::Dns(Dns {
                target: Rc::new(target.clone()),
                interval: settings.scrape.discover_interval,
                last_lookup: None,
            })),
        }
    }
    sources
}

impl Source {
    /// Waits for the next update, which may never come.
    pub async fn next(&mut self) -> Update {
        match self {
            Self::Fixed(targets) => match targets.take() {
                Some(targets) => Update::Found { targets, left_out: 0 },
                None => std::future::pending().await,
            },
            Self::Dns(dns) => dns.next().await,
        }
    }
}

/// A target for each address behind a host name.
pub struct Dns {
    target: Rc<config::Target>,
    interval: Duration,
    last_lookup: Option<Lookup>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    Answered,
    Failed,
}

impl Dns {
    async fn next(&mut self) -> Update {
        if self.last_lookup.is_some() {
            tokio::time::sleep(self.interval).await;
        }
        let url = &self.target.url;
        match tokio::net::lookup_host((url.host().to_owned(), url.port())).await {
            Ok(addresses) => {
                self.last_lookup = Some(Lookup::Answered);
                describe(&self.target, addresses.map(|address| address.ip()).collect())
            }
            Err(error) => {
                if self.last_lookup != Some(Lookup::Failed) {
                    warn!(
                        "{url}: the name has no addresses ({error}); check it, and that its Service has \
                         ready pods"
                    );
                }
                self.last_lookup = Some(Lookup::Failed);
                Update::Failed
            }
        }
    }
}

fn describe(target: &Rc<config::Target>, mut addresses: BTreeSet<IpAddr>) -> Update {
    // A dual-stack pod has an address in each family, and must count once.
    if addresses.iter().any(IpAddr::is_ipv4) {
        addresses.retain(IpAddr::is_ipv4);
    }
    let kept = addresses.iter().take(MAX_ADDRESSES);
    Update::Found {
        targets: kept.map(|ip| Description::new(target.clone(), Some(*ip))).collect(),
        left_out: addresses.len().saturating_sub(MAX_ADDRESSES) as u64,
    }
}
