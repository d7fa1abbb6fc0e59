//! Fetches pages from one target.

use std::net::SocketAddr;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method};

use super::body::Body;
use super::descriptors::{self, Descriptor};
use super::dial::is_loopback;
use super::error::Error;
use super::headers::header;
use super::page_buffers;
use super::peer::Peer;
use crate::config::{Access, Tls, Url};

const MAX_REDIRECTS: usize = 5;
/// An unwanted body up to this size is read, to keep its connection.
const MAX_SKIPPED_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fetched {
    pub content_type: String,
}

/// Never goes through a proxy.
pub struct Client {
    origin: Peer,
    is_loopback: bool,
    /// Held while a connection is open. There is never more than one.
    descriptor: Option<Descriptor>,
    /// The size of the latest page at the URL's own path.
    page_bytes: usize,
}

impl Client {
    pub fn new(url: &Url, access: &Access) -> Self {
        Self {
            origin: Peer::new(url, access),
            is_loopback: is_loopback(url),
            descriptor: None,
            page_bytes: 0,
        }
    }

    /// Connects here, whatever the URL's host resolves to. TLS and the `Host` header keep the name.
    pub fn connect_to(mut self, address: SocketAddr) -> Self {
        self.origin.address = Some(address);
        self.is_loopback = address.ip().to_canonical().is_loopback();
        self
    }

    /// Replaces `body` with the page at `path`, or at the URL's own. A `body` that has no memory yet is given
    /// one of the [`page_buffers`]. Safe to cancel.
    pub async fn get(
        &mut self,
        path: Option<&str>,
        accept: &'static str,
        body: &mut Vec<u8>,
        max_bytes: usize,
        timeout: Duration,
    ) -> Result<Fetched, Error> {
        body.clear();
        let fetch = async {
            if self.descriptor.is_none() {
                self.descriptor = descriptors::acquire().await;
            }
            self.fetch(path, accept, body, max_bytes).await
        };
        let result = tokio::time::timeout(timeout, fetch).await;
        if self.descriptor.is_none() {
            return Err(Error::Descriptors);
        }
        if path.is_none() {
            self.page_bytes = body.len();
        }
        if !self.origin.is_connected() || !descriptors::can_keep_one() {
            self.origin.close();
            self.descriptor = None;
        }
        result.unwrap_or(Err(Error::Timeout))
    }

    async fn fetch(
        &mut self,
        path: Option<&str>,
        accept: &'static str,
        body: &mut Vec<u8>,
        max_bytes: usize,
    ) -> Result<Fetched, Error> {
        // Compressing costs the server more than it saves on loopback.
        let encoding = if self.is_loopback { "identity" } else { "gzip" };
        let headers = [
            (ACCEPT, HeaderValue::from_static(accept)),
            (ACCEPT_ENCODING, HeaderValue::from_static(encoding)),
        ];
        let expected_bytes = if path.is_none() { self.page_bytes } else { 0 };
        let mut redirected: Option<Box<(Url, String)>> = None;
        for _ in 0..=MAX_REDIRECTS {
            let mut other_origin = None;
            let (peer, path) = match redirected.as_deref() {
                Some((url, path)) if self.is_same_origin(url) => (&mut self.origin, Some(path.as_str())),
                Some((url, path)) => (&mut **other_origin.insert(self.leave_for(url)), Some(path.as_str())),
                None => (&mut self.origin, path),
            };
            let mut reply = peer.send(Method::GET, path, &headers, Body::default()).await?;
            if reply.status.is_success() {
                let content_type = header(&reply.headers, CONTENT_TYPE).to_owned();
                if body.capacity() == 0 {
                    *body = page_buffers::take();
                }
                reply.read_page(body, max_bytes, expected_bytes).await?;
                peer.keep(reply);
                return Ok(Fetched { content_type });
            }
            let next = match reply.status.as_u16() {
                301..=303 | 307 | 308 => {
                    resolve_redirect(&peer.url, path, header(&reply.headers, "location"))
                }
                status => Err(Error::Status(status)),
            };
            if reply.length().is_some() && reply.read(&mut Vec::new(), MAX_SKIPPED_BYTES).await.is_ok() {
                peer.keep(reply);
            }
            redirected = Some(Box::new(next?));
        }
        Err(Error::Redirect("leads to ever more redirects"))
    }

    fn is_same_origin(&self, url: &Url) -> bool {
        self.origin.url.is_tls() == url.is_tls() && self.origin.url.port() == url.port()
    }

    /// A peer at another port or scheme of the same host, for one request. It gets none of our credentials.
    fn leave_for(&mut self, url: &Url) -> Box<Peer> {
        self.origin.close();
        let tls = Tls { cert_file: None, key_file: None, ..self.origin.tls.clone() };
        let mut peer = Peer::new(url, &Access { tls, ..Access::default() });
        peer.address = self.origin.address.map(|address| SocketAddr::new(address.ip(), url.port()));
        Box::new(peer)
    }
}

/// Resolves the `Location` header of an answer to a request for `path` at `from` (RFC 3986, section 5).
/// Returns the new origin, and the new path with its query.
fn resolve_redirect(from: &Url, path: Option<&str>, location: &str) -> Result<(Url, String), Error> {
    let unreadable = Error::Redirect("names no usable address");
    let location = location.split('#').next().unwrap_or_default();
    let scheme = from.expose().scheme_str().unwrap_or("http");
    let origin = format!("{scheme}://{}:{}", from.expose().host().unwrap_or_default(), from.port());
    let path = path.and_then(|path| path.split('?').next()).unwrap_or(from.expose().path());
    let absolute = match location.as_bytes() {
        [] => return Err(unreadable),
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{origin}{location}"),
        [b'?', ..] => format!("{origin}{path}{location}"),
        _ if location.split(['/', '?']).next().is_some_and(|first| first.contains(':')) => {
            location.to_owned()
        }
        _ => format!("{origin}{}/{location}", path.rsplit_once('/').unwrap_or_default().0),
    };
    let to = match absolute.parse::<Url>() {
        Ok(to) if matches!(to.expose().scheme_str(), Some("http" | "https")) => to,
        _ => return Err(unreadable),
    };
    if !to.host().eq_ignore_ascii_case(from.host()) {
        return Err(Error::Redirect("leads to another host"));
    }
    if from.is_tls() && !to.is_tls() {
        return Err(Error::Redirect("leads from https to http"));
    }
    let query = to.expose().query().map(|query| format!("?{query}")).unwrap_or_default();
    let path = format!("{}{query}", to.expose().path());
    Ok((to, path))
}
