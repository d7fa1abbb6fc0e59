//! One request to an issuer of credentials.
//!
//! An issuer's answer may repeat the secret that it was sent, in any encoding. So an error quotes nothing of it
//! but a code that is known to be one.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};

use super::percent_encoded;
use crate::config::{Access, Tls, Url};
use crate::net::{Body, Error, Peer, Proxy};

const MAX_ANSWER_BYTES: usize = 256 << 10;

/// Those of RFC 6749 and RFC 8707, then those of STS.
const ERROR_CODES: &[&str] = &[
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
    "temporarily_unavailable",
    "AccessDenied",
    "ExpiredToken",
    "IDPCommunicationError",
    "IDPRejectedClaim",
    "InvalidIdentityToken",
    "RegionDisabled",
    "Throttling",
    "ValidationError",
];
/// Entra's finer codes are this and up to seven digits.
const ENTRA_PREFIX: &str = "AADSTS";

pub struct Exchange<'a> {
    url: &'a Url,
    access: Access,
    proxy: Option<Proxy>,
    form: Option<String>,
    /// For an issuer that refuses.
    remedy: &'static str,
}

impl<'a> Exchange<'a> {
    /// A POST, through the proxy that the environment names.
    pub fn form(url: &'a Url, fields: &[(&str, &str)], remedy: &'static str) -> Self {
        let field =
            |(name, value): &(&str, &str)| format!("{}={}", percent_encoded(name), percent_encoded(value));
        Self {
            proxy: Proxy::choose(url, false, |name| std::env::var(name).ok()),
            form: Some(fields.iter().map(field).collect::<Vec<_>>().join("&")),
            ..Self::local(url, remedy)
        }
    }

    /// A GET from the node's own agent. A proxy would ask its node's instead.
    pub fn local(url: &'a Url, remedy: &'static str) -> Self {
        Self { url, access: Access::default(), proxy: None, form: None, remedy }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.access.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn tls(mut self, tls: &Tls) -> Self {
        self.access.tls = tls.clone();
        self
    }

    /// `read` finds the credentials in a successful answer. Redirects are not followed.
    pub async fn ask<T>(self, read: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        let Self { url, access, proxy, form, remedy } = self;
        let failure = |cause: String| Error::Credentials(format!("no credentials came from {url}: {cause}"));
        let is_local = form.is_none();
        let unanswered = |error: Error| match error {
            Error::TooLarge => failure("the answer is too large; check the URL".to_owned()),
            // Most likely this is not the platform that has such an agent.
            _ if is_local => failure(format!("it is out of reach ({}); {remedy}", error.reason())),
            _ => failure(error.to_string()),
        };
        let mut peer = Peer::new(url, &access).via(proxy);
        let sent = match form {
            Some(form) => {
                let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"))];
                peer.send(Method::POST, None, &headers, Body::new(form)).await
            }
            None => peer.send(Method::GET, None, &[], Body::default()).await,
        };
        let mut reply = sent.map_err(unanswered)?;
        let mut body = Vec::new();
        reply.read(&mut body, MAX_ANSWER_BYTES).await.map_err(unanswered)?;
        let answer = String::from_utf8_lossy(&body);
        let status = reply.status.as_u16();
        match status {
            200..=299 => read(answer.trim_start_matches('\u{feff}'))
                .ok_or_else(|| failure("the answer holds none; check the URL".to_owned())),
            429 | 500.. => Err(failure(format!("HTTP status {status}{}; it is tried again", codes(&answer)))),
            _ => Err(failure(format!("HTTP status {status}{}; {remedy}", codes(&answer)))),
        }
    }
}

/// Each after a comma.
fn codes(answer: &str) -> String {
    let known = ERROR_CODES.iter().find(|code| answer.contains(**code)).map(|code| format!(", {code}"));
    let entra = answer.split_once(ENTRA_PREFIX).map(|(_, rest)| {
        let digits: String = rest.chars().take_while(char::is_ascii_digit).take(7).collect();
        format!(", {ENTRA_PREFIX}{digits}")
    });
    known.into_iter().chain(entra).collect()
}
