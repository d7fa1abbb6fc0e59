//! One server: how to reach it, how to get in, and the connection that is kept to it.

use std::net::SocketAddr;

use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode, Uri};

use super::connection::{Connection, Idle};
use super::{Body, Error, Proxy, Reply, credentials, dial, proxy, tls};
use crate::config::{Access, Url};

const AGENT: &str = concat!("infertap/", env!("CARGO_PKG_VERSION"));

pub struct Peer {
    pub(super) url: Url,
    pub(super) access: Access,
    pub(super) address: Option<SocketAddr>,
    proxy: Option<Box<Proxy>>,
    http2: bool,
    /// An exchange takes this and hands it back when complete, so one that is cancelled leaves nothing.
    idle: Option<Idle>,
}

impl Peer {
    pub fn new(url: &Url, access: &Access) -> Self {
        Self {
            url: url.clone(),
            access: access.clone(),
            address: None,
            proxy: None,
            http2: false,
            idle: None,
        }
    }

    pub fn http2(self, http2: bool) -> Self {
        Self { http2, ..self }
    }

    pub fn via(self, proxy: Option<Proxy>) -> Self {
        Self { proxy: proxy.map(Box::new), ..self }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// `text` without anything that it repeats of this peer's credentials.
    pub fn redact(&self, text: &str) -> String {
        credentials::redact(text, &self.url, &self.access)
    }

    /// Sends a request to `path`, or to the URL's own, and waits for the head of the answer.
    pub async fn send(
        &mut self,
        method: Method,
        path: Option<&str>,
        headers: &[(HeaderName, HeaderValue)],
        body: Body,
    ) -> Result<Reply, Error> {
        if let Some(idle) = self.idle.take()
            && let Some(mut connection) = idle.resume().await
        {
            match connection.send(self.request(&method, path, headers, body.clone())?).await {
                Ok(response) => return self.admit(Reply::new(response, connection)),
                // Otherwise the server closed the connection just as we took it up again.
                Err(failure) if failure.sent && method != Method::GET => return Err(failure.error),
                Err(_) => {}
            }
        }
        // Boxed, so that a handshake's state is not part of every target's future.
        Box::pin(async {
            let request = self.request(&method, path, headers, body)?;
            let mut connection = self.connect().await?;
            let response = connection.send(request).await.map_err(|failure| failure.error)?;
            self.admit(Reply::new(response, connection))
        })
        .await
    }

    /// Keeps the reply's connection for the next request, if the reply was read to its end.
    pub fn keep(&mut self, reply: Reply) {
        self.idle = reply.into_connection().and_then(Connection::rest);
    }

    /// The proxy, where it is given whole requests rather than asked for a tunnel.
    fn forwarder(&self) -> Option<&Proxy> {
        self.proxy.as_deref().filter(|_| !self.http2 && !self.url.is_tls())
    }

    fn admit(&self, reply: Reply) -> Result<Reply, Error> {
        if reply.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED && self.forwarder().is_some() {
            return Err(proxy::refusal(reply.status.as_u16()));
        }
        Ok(reply)
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let mut stream = match (self.forwarder(), &self.proxy, self.address) {
            (Some(proxy), _, _) => proxy.connect().await?,
            (_, Some(proxy), _) => proxy.tunnel(&self.url).await?,
            (_, _, Some(address)) => dial::address(address).await?,
            _ => dial::host(self.url.host(), self.url.port()).await?,
        };
        if self.url.is_tls() {
            stream = tls::secure(stream, self.url.host(), &self.access.tls, self.http2).await?;
        }
        if self.http2 { Connection::http2(stream).await } else { Connection::http1(stream).await }
    }

    fn request(
        &self,
        method: &Method,
        path: Option<&str>,
        extra: &[(HeaderName, HeaderValue)],
        body: Body,
    ) -> Result<Request<Body>, Error> {
        let illegal = || Error::Connect("the URL has characters that HTTP does not allow".to_owned());
        let url = self.url.expose();
        let authority = url.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        let mut target = match (path, url.query()) {
            (Some(path), _) => Uri::try_from(path),
            (None, None) => Uri::try_from(url.path()),
            (None, Some(query)) => Uri::try_from(format!("{}?{query}", url.path())),
        };
        if self.http2 || self.forwarder().is_some() {
            let scheme = url.scheme_str().unwrap_or("http");
            target = target.and_then(|path| Uri::try_from(format!("{scheme}://{authority}{path}")));
        }

        let mut request = Request::new(body);
        *request.method_mut() = method.clone();
        *request.uri_mut() = target.map_err(|_| illegal())?;
        let headers = request.headers_mut();
        if !self.http2 {
            headers.insert(HOST, HeaderValue::from_str(authority).map_err(|_| illegal())?);
        }
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if let Some(authorization) = self.forwarder().and_then(Proxy::authorization) {
            headers.insert(PROXY_AUTHORIZATION, authorization.clone());
        }
        for (name, value) in extra {
            headers.insert(name, value.clone());
        }
        credentials::add(headers, &self.url, &self.access)?;
        Ok(request)
    }
}
