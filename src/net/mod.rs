//! Connections: the HTTP client, TLS and listeners.

mod body;
mod client;
mod connection;
mod credentials;
mod dial;
mod error;
mod peer;
mod proxy;
mod reply;
mod server;
mod tasks;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tls;

pub use body::{Body, respond};
pub use client::{Client, Fetched};
pub use error::Error;
pub use peer::Peer;
pub use proxy::Proxy;
pub use reply::Reply;
pub use server::{bind, serve};

use std::net::IpAddr;

use crate::config::Url;

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host();
    dial::is_localhost(host) || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// A header's value, or nothing when it is absent or not text.
pub fn header<'a>(headers: &'a http::HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
