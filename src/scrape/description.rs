//! What discovery says about a target, in the same form for every source.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use crate::model::text::Printable;
use crate::model::{Nanos, StableHash};
use crate::state::record;
use crate::{config, net};

/// Names of this machine that are taken for one another.
const LOCAL_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];

#[derive(Debug, Clone, PartialEq)]
pub struct Description {
    /// Identifies the target across reloads and restarts.
    pub key: u64,
    /// Where to connect, in place of the URL's host.
    pub address: Option<IpAddr>,
    /// The URL, the credentials and the attributes. A source that knows more attributes adds them here.
    pub settings: Rc<config::Target>,
    pub pod: Option<Rc<PodFacts>>,
}

/// What Kubernetes says about a target's pod.
#[derive(Debug, PartialEq)]
pub struct PodFacts {
    pub uid: String,
    /// `NAMESPACE/POD`.
    pub name: String,
    /// When its containers began.
    pub started: Option<Nanos>,
    pub is_unready: bool,
    pub is_terminating: bool,
}

/// The attributes that tell one target's health metrics from another's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Location {
    pub address: Arc<str>,
    pub port: u16,
    pub path: Arc<str>,
}

/// What a target is recognised by when the settings or discovery name it again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TargetKeys {
    /// [`Description::key`].
    pub url: u64,
    /// The same for every spelling of the URL. Release 0.1.0 did not store it.
    pub server: Option<u64>,
    /// It was named by the settings, and not discovered.
    pub is_fixed: bool,
}

impl From<TargetKeys> for record::TargetKeys {
    fn from(TargetKeys { url, server, is_fixed }: TargetKeys) -> Self {
        Self { url, server, is_fixed }
    }
}

impl From<record::TargetKeys> for TargetKeys {
    fn from(record::TargetKeys { url, server, is_fixed }: record::TargetKeys) -> Self {
        Self { url, server, is_fixed }
    }
}

fn key_of(url: &str, address: Option<IpAddr>) -> u64 {
    StableHash::of(url).and(&address.map(|ip| ip.to_string()).unwrap_or_default()).finish()
}

impl Description {
    /// A target that is scraped at its URL, as the settings give it.
    pub fn fixed(settings: &config::Target) -> Self {
        Self::new(Rc::new(settings.clone()), None)
    }

    pub fn new(settings: Rc<config::Target>, address: Option<IpAddr>) -> Self {
        Self { key: key_of(&settings.url.distinct_name(), address), address, settings, pod: None }
    }

    pub fn keys(&self) -> TargetKeys {
        let Location { address, port, path } = self.location();
        let host = address.trim_end_matches('.');
        let host = if LOCAL_HOSTS.contains(&host) { "localhost" } else { host };
        // A pod may get a new address, and its address a new pod.
        let host = self.pod.as_ref().map_or(host, |pod| &pod.uid);
        let (path, query) = path.split_once('?').unwrap_or((&path, ""));
        let server = StableHash::of(host).and(&port.to_string()).and(path.trim_end_matches('/')).and(query);
        TargetKeys { url: self.key, server: Some(server.finish()), is_fixed: self.address.is_none() }
    }

    /// Whether the URLs alone prove that both targets read one server's page.
    pub fn has_server_of(&self, other: TargetKeys) -> bool {
        match other.server {
            Some(_) => other.server == self.keys().server,
            // Release 0.1.0 knew a target by its URL as shown.
            None => other.url == key_of(&self.settings.url.to_string(), self.address),
        }
    }

    /// The target's name in logs and `/status`: its URL without secrets, and any discovered pod or address.
    pub fn label(&self) -> String {
        let url = self.settings.url.distinct_name();
        match (&self.pod, self.address) {
            (Some(pod), _) => format!("{url} of {}", Printable(&pod.name)),
            (None, Some(ip)) => format!("{url} at {ip}"),
            (None, None) => url,
        }
    }

    pub(super) fn socket_address(&self) -> Option<SocketAddr> {
        self.address.map(|ip| SocketAddr::new(ip, self.settings.url.port()))
    }

    /// Whether a refused connection shows that no server listens. Over a network a firewall may be refusing,
    /// unless the kubelet too finds the pod unready.
    pub(super) fn trusts_refusals(&self) -> bool {
        match self.address {
            _ if self.pod.as_ref().is_some_and(|pod| pod.is_unready) => true,
            Some(ip) => ip.is_loopback(),
            None => net::is_loopback(&self.settings.url),
        }
    }

    pub fn location(&self) -> Location {
        let url = &self.settings.url;
        // The path comes from the displayed URL, which hides the secrets in a query.
        let displayed = url.distinct_name();
        let (_, after_scheme) = displayed.split_once("://").unwrap_or_default();
        let path = after_scheme.find(['/', '?']).map_or("", |at| &after_scheme[at..]);
        Location {
            address: self.address.map_or_else(|| url.host().into(), |ip| ip.to_string().into()),
            port: url.port(),
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)).into(),
        }
    }
}
