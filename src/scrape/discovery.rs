//! Finds the targets. Each source yields a stream of updates, and each update lists all its targets.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use super::description::Description;
use super::kubernetes::{Pods, Watches};
use crate::config::{self, Discover, Settings};

/// For one name in DNS, or one watch of pods.
pub(super) const MAX_TARGETS: usize = 4096;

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
    Kubernetes(Pods),
}

/// The targets that the settings name one by one, and that are therefore known without asking.
pub fn fixed(settings: &Settings) -> Vec<Description> {
    let targets = settings.targets.iter().filter(|target| target.discover == Discover::None);
    targets.map(Description::fixed).collect()
}

/// One source for the fixed targets, one for each name in DNS, and one for all pods. Needs a `LocalSet`.
pub fn sources(settings: &Settings) -> Vec<Source> {
    sources_keeping(settings, &mut Watches::default())
}

/// The same, carrying on with those of the earlier settings' `watches` that are still needed.
pub fn sources_keeping(settings: &Settings, watches: &mut Watches) -> Vec<Source> {
    let mut sources = vec![Source::Fixed(Some(fixed(settings)))];
    for target in &settings.targets {
        match target.discover {
            Discover::None | Discover::Kubernetes => {}
            Discover::Dns => sources.push(Source::Dns(Dns {
                target: Rc::new(target.clone()),
                interval: settings.scrape.discover_interval,
                has_looked: false,
                problem: None,
            })),
        }
    }
    sources.extend(watches.source(settings).map(Source::Kubernetes));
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
            Self::Kubernetes(pods) => pods.next().await,
        }
    }

    /// Why the latest update may be out of date. Each reads "cause; remedy".
    pub fn problems(&self) -> Vec<String> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Dns(dns) => Vec::from_iter(dns.problem.clone()),
            Self::Kubernetes(pods) => pods.problems(),
        }
    }
}

/// A target for each address behind a host name.
pub struct Dns {
    target: Rc<config::Target>,
    interval: Duration,
    has_looked: bool,
    problem: Option<String>,
}

impl Dns {
    async fn next(&mut self) -> Update {
        if std::mem::replace(&mut self.has_looked, true) {
            tokio::time::sleep(self.interval).await;
        }
        let url = &self.target.url;
        match tokio::net::lookup_host((url.host().to_owned(), url.port())).await {
            Ok(addresses) => {
                self.problem = None;
                describe(&self.target, addresses.map(|address| address.ip()).collect())
            }
            Err(error) => {
                self.problem = Some(format!(
                    "{url}: the name has no addresses ({error}); check it, and that its Service has ready pods"
                ));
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
    let kept = addresses.iter().take(MAX_TARGETS);
    Update::Found {
        targets: kept.map(|ip| Description::new(target.clone(), Some(*ip))).collect(),
        left_out: addresses.len().saturating_sub(MAX_TARGETS) as u64,
    }
}
