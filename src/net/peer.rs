//! One server: how to reach it, how to authenticate to it, and the connection that is kept open to it.

use std::net::SocketAddr;
use std::time::Duration;

use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode, Uri};

use super::auth::{Authenticator, Credentials};
use super::body::Body;
use super::connection::{Connection, IdleConnection};
use super::error::Error;
use super::proxy::Proxy;
use super::reply::Reply;
use super::tls::InlineTls;
use super::{dial, tls};
use crate::config::{Access, Auth, Tls, Url};

const AGENT: &str = concat!("infertap/", env!("CARGO_PKG_VERSION"));

pub struct Peer {
    pub(super) url: Url,
    pub(super) tls: Tls,
    inline_tls: Option<Box<InlineTls>>,
    /// Where to connect, in place of what the URL's host resolves to.
    pub(super) address: Option<SocketAddr>,
    authenticator: Authenticator,
    proxy: Option<Box<Proxy>>,
    http2: bool,
    /// That of the URL's own path, kept from the first request.
    usual_target: Option<Box<RequestTarget>>,
    /// A request takes the connection from here, and only [`Self::keep`] returns it. So a cancelled
    /// request closes its connection, and its answer cannot be taken for that of the next.
    idle: Option<IdleConnection>,
}

/// What the caller wants sent. Each attempt makes a new request from it.
struct Call<'a> {
    method: Method,
    path: Option<&'a str>,
    headers: &'a [(HeaderName, HeaderValue)],
    body: Body,
}

/// What a request names, less any user and password.
#[derive(Clone)]
struct RequestTarget {
    absolute: Uri,
    host: HeaderValue,
}

impl RequestTarget {
    fn new(url: &Url, path: Option<&str>) -> Result<Self, Error> {
        let illegal = || Error::Connect("the URL has characters that HTTP does not allow".to_owned());
        let url = url.expose();
        let scheme = url.scheme_str().unwrap_or("http");
        let host = url.authority().and_then(|whole| whole.as_str().rsplit('@').next()).unwrap_or_default();
        let absolute = match (path, url.query()) {
            (Some(path), _) => [scheme, "://", host, path].concat(),
            (None, None) => [scheme, "://", host, url.path()].concat(),
            (None, Some(query)) => [scheme, "://", host, url.path(), "?", query].concat(),
        };
        Ok(Self {
            absolute: Uri::try_from(absolute).map_err(|_| illegal())?,
            host: HeaderValue::from_str(host).map_err(|_| illegal())?,
        })
    }
}

impl Peer {
    pub fn new(url: &Url, access: &Access) -> Self {
        Self {
            url: url.clone(),
            tls: access.tls.clone(),
            inline_tls: None,
            address: None,
            authenticator: Authenticator::new(url, access),
            proxy: None,
            http2: false,
            usual_target: None,
            idle: None,
        }
    }

    pub fn http2(self, http2: bool) -> Self {
        Self { http2, ..self }
    }

    /// A request waits up to `patience` for the credentials of `auth`. Needs a `LocalSet`.
    pub fn with_auth(mut self, auth: Option<&Auth>, patience: Duration) -> Self {
        if let Some(auth) = auth {
            self.authenticator.fetch_by(auth, patience);
        }
        self
    }

    pub fn via(self, proxy: Option<Proxy>) -> Self {
        Self { proxy: proxy.map(Box::new), ..self }
    }

    pub fn with_inline_tls(self, tls: InlineTls) -> Self {
        Self { inline_tls: Some(Box::new(tls)), ..self }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// `text` without anything that it repeats of this peer's credentials.
    pub fn redact(&self, text: &str) -> String {
        self.authenticator.redact(text)
    }

    /// Sends a request to `path`, or to the URL's own, and waits for the head of the answer.
    ///
    /// If the server refuses the credentials and they can be renewed, the request is sent once more.
    /// That is safe for any method, since a server does not act on an unauthenticated request.
    pub async fn send(
        &mut self,
        method: Method,
        path: Option<&str>,
        headers: &[(HeaderName, HeaderValue)],
        body: Body,
    ) -> Result<Reply, Error> {
        let call = Call { method, path, headers, body };
        let mut is_renewed = false;
        loop {
            let (reply, credentials) = self.attempt(&call).await?;
            if matches!(reply.status, StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::FORBIDDEN)
                && let Some(proxy) = self.forward_proxy()
            {
                return Err(proxy.refused_request(reply.status));
            }
            if is_renewed || !self.authenticator.renew_if_refused(&reply, &credentials).await? {
                return Ok(reply);
            }
            is_renewed = true;
        }
    }

    /// Keeps the reply's connection for the next request, if the reply was read to its end. Only now are its
    /// trailers known, which may refuse the credentials.
    pub fn keep(&mut self, reply: Reply) {
        self.authenticator.note_answer(&reply);
        self.idle = reply.into_connection().and_then(Connection::into_idle);
    }

    pub(super) fn is_connected(&self) -> bool {
        self.idle.is_some()
    }

    pub(super) fn close(&mut self) {
        self.idle = None;
    }

    /// Uses the idle connection if it is still open, and otherwise a new one.
    async fn attempt(&mut self, call: &Call<'_>) -> Result<(Reply, Credentials), Error> {
        if let Some(idle) = self.idle.take()
            && let Some(mut connection) = idle.resume().await
        {
            let (request, credentials) = self.authenticated_request(call).await?;
            match connection.send(request).await {
                Ok(response) => return Ok((Reply::new(response, connection), credentials)),
                // The server may have acted on it, and only a GET is safe to repeat.
                Err(failure) if failure.may_have_arrived && call.method != Method::GET => {
                    return Err(failure.error);
                }
                // The server closed the idle connection just as we used it.
                Err(_) => {}
            }
        }
        // Boxed, so that a handshake's state is not part of every target's future.
        Box::pin(async {
            let (request, credentials) = self.authenticated_request(call).await?;
            let mut connection = self.connect().await?;
            let response = connection.send(request).await.map_err(|failure| failure.error)?;
            Ok((Reply::new(response, connection), credentials))
        })
        .await
    }

    /// The proxy, if it is sent whole requests. TLS and HTTP/2 go through a `CONNECT` tunnel instead.
    fn forward_proxy(&self) -> Option<&Proxy> {
        if self.http2 || self.url.is_tls() { None } else { self.proxy.as_deref() }
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let mut stream = if let Some(proxy) = self.forward_proxy() {
            proxy.connect().await?
        } else if let Some(proxy) = &self.proxy {
            proxy.tunnel(&self.url).await?
        } else if let Some(address) = self.address {
            dial::address(address).await?
        } else {
            dial::host(self.url.host(), self.url.port()).await?
        };
        if self.url.is_tls() {
            let protocol = if self.http2 { tls::ALPN_HTTP2 } else { tls::ALPN_HTTP1 };
            stream = tls::handshake(stream, self.url.host(), &self.tls, self.inline_tls.as_deref(), protocol)
                .await?;
        }
        if self.http2 { Connection::http2(stream).await } else { Connection::http1(stream).await }
    }

    async fn authenticated_request(
        &mut self,
        call: &Call<'_>,
    ) -> Result<(Request<Body>, Credentials), Error> {
        let mut request = self.request(call)?;
        let credentials = self.authenticator.authenticate(&mut request).await?;
        // An HTTP/1 server gets only the path and query: the "origin form" of RFC 9112.
        if !self.http2
            && self.forward_proxy().is_none()
            && let Some(path) = request.uri().path_and_query().cloned()
        {
            *request.uri_mut() = path.into();
        }
        Ok((request, credentials))
    }

    /// With an absolute URL.
    fn request(&mut self, call: &Call<'_>) -> Result<Request<Body>, Error> {
        let RequestTarget { absolute, host } = match (call.path, &mut self.usual_target) {
            (Some(path), _) => RequestTarget::new(&self.url, Some(path))?,
            (None, Some(usual)) => (**usual).clone(),
            (None, unset) => (**unset.insert(Box::new(RequestTarget::new(&self.url, None)?))).clone(),
        };
        let mut request = Request::new(call.body.clone());
        *request.method_mut() = call.method.clone();
        *request.uri_mut() = absolute;
        let headers = request.headers_mut();
        if !self.http2 {
            headers.insert(HOST, host);
        }
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if let Some(authorization) = self.forward_proxy().and_then(Proxy::authorization) {
            headers.insert(PROXY_AUTHORIZATION, authorization.clone());
        }
        for (name, value) in call.headers {
            headers.insert(name, value.clone());
        }
        Ok(request)
    }
}
