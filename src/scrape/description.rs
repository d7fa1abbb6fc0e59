//! What discovery says about a target, in the same form for every source.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use crate::model::StableHash;
use crate::{config, net};

#[derive(Debug, Clone)]
pub struct Description {
    /// Identifies the target across reloads and restarts, and names its files in the state folder.
    pub key: u64,
    /// Where to connect, in place of the URL's host.
    pub address: Option<IpAddr>,
    /// The URL, the credentials and the attributes. A source that knows more attributes adds them here.
    pub settings: Rc<config::Target>,
}

/// The attributes that tell one target's health metrics from another's.
#[derive(Debug, Clone, Default)]
pub struct Location {
    pub address: Arc<str>,
    pub port: u16,
    pub path: Arc<str>,
}

impl Description {
    /// A target that is scraped at its URL, as the settings give it.
    pub fn fixed(settings: &config::Target) -> Self {
        Self::new(Rc::new(settings.clone()), None)
    }

    pub fn new(settings: Rc<config::Target>, address: Option<IpAddr>) -> Self {
        let address_text = address.map(|ip| ip.to_string()).unwrap_or_default();
        let key = StableHash::of(&settings.url.to_string()).and(&address_text).finish();
        Self { key, address, settings }
    }

    /// The target's name in logs and `/status`: its URL without secrets, and any discovered address.
    pub fn label(&self) -> String {
        match self.address {
            Some(ip) => format!("{} at {ip}", self.settings.url),
            None => self.settings.url.to_string(),
        }
    }

    pub(super) fn socket_address(&self) -> Option<SocketAddr> {
        self.address.map(|ip| SocketAddr::new(ip, self.settings.url.port()))
    }

    pub(super) fn is_loopback(&self) -> bool {
        match self.address {
            Some(ip) => ip.is_loopback(),
            None => net::is_loopback(&self.settings.url),
        }
    }

    pub(super) fn location(&self) -> Location {
        let url = &self.settings.url;
        // The path comes from the displayed URL, which hides the secrets in a query.
        let displayed = url.to_string();
        let path = displayed.splitn(4, '/').nth(3).unwrap_or_default();
        Location {
            address: self.address.map_or_else(|| url.host().into(), |ip| ip.to_string().into()),
            port: url.port(),
            path: format!("/{path}").into(),
        }
    }
}
