//! Authentication: the last step before a request is sent.
//!
//! Credentials come from the URL's user and password, from `headers`, and from files. The files are
//! read for every request, so a rotation is never missed. Those of `auth` come from an issuer: `issuers`
//! asks for them, `lease` keeps and renews them, and `fetched` puts them on a request.

mod exchange;
mod fetched;
mod issuers;
mod jwt;
mod lease;
mod sigv4;

use std::borrow::Cow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use self::fetched::Fetched;
use super::{Body, Error, Reply};
use crate::config::{Access, Auth, Url, files};
use crate::model::text::Printable;

/// Anything shorter is no secret, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;

/// Authenticates the requests to one server.
pub struct Authenticator {
    url: Url,
    access: Access,
    fetched: Option<Box<Fetched>>,
}

/// The headers that one request was authenticated with.
#[derive(PartialEq)]
pub struct Credentials(HeaderMap);

impl Authenticator {
    pub fn new(url: &Url, access: &Access) -> Self {
        Self { url: url.clone(), access: access.clone(), fetched: None }
    }

    pub fn fetch_by(&mut self, auth: &Auth, patience: Duration) {
        self.fetched = Some(Box::new(Fetched::new(auth, patience)));
    }

    /// Adds credentials to a request that is otherwise complete, with its absolute URL and its body.
    pub async fn authenticate(&mut self, request: &mut Request<Body>) -> Result<Credentials, Error> {
        let credentials = self.load()?;
        credentials.add_to(request)?;
        // Last, since a signature covers the other headers.
        if let Some(fetched) = &mut self.fetched {
            let mut more = Credentials(HeaderMap::new());
            // The futures are boxed, so that they are not part of every target's.
            for (name, value) in Box::pin(fetched.headers(request)).await? {
                more.set(name, &value)?;
            }
            more.add_to(request)?;
        }
        Ok(credentials)
    }

    /// To be called with every answer, once it has been read.
    pub fn note_answer(&self, reply: &Reply) {
        if let Some(fetched) = &self.fetched {
            fetched.note_answer(reply);
        }
    }

    /// Returns whether the server has refused the credentials and there are others now, as when a token
    /// was rotated during the request, so that a second attempt may succeed.
    pub async fn renew_if_refused(&self, reply: &Reply, sent: &Credentials) -> Result<bool, Error> {
        if reply.is_unauthenticated() && self.load().is_ok_and(|current| current != *sent) {
            return Ok(true);
        }
        match &self.fetched {
            Some(fetched) => Box::pin(fetched.renew_if_refused(reply)).await,
            None => Ok(false),
        }
    }

    /// Hides whatever a server's message repeats of the credentials.
    pub fn redact(&self, text: &str) -> String {
        let Ok(Credentials(headers)) = self.load() else {
            // Without the secrets to look for, no part of the text is known to be safe.
            return String::new();
        };
        let mut secrets: Vec<Cow<str>> =
            headers.values().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        secrets.extend(self.fetched.iter().flat_map(|fetched| fetched.secrets()).map(Cow::from));
        for part in secret_parts(&self.url) {
            secrets.push(part.into());
            secrets.push(percent_decode_str(part).decode_utf8_lossy());
        }
        let mut words: Vec<&str> = secrets.iter().flat_map(|secret| secret.split(' ')).collect();
        words.retain(|word| word.len() >= MIN_SECRET_BYTES);
        // The longest first, since one secret may contain another.
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words.into_iter().fold(text.to_owned(), |text, word| text.replace(word, "***"))
    }

    /// Where two sources set the same header, the later one wins.
    fn load(&self) -> Result<Credentials, Error> {
        let mut credentials = Credentials(HeaderMap::new());
        if let Some((user, password)) = user_and_password(&self.url) {
            let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
            credentials.set(AUTHORIZATION.as_str(), &format!("Basic {}", BASE64_STANDARD.encode(pair)))?;
        }
        for (name, value) in &self.access.headers {
            credentials.set(name, value)?;
        }
        for (name, path) in &self.access.header_files {
            credentials.set(name, &read_secret("header_files", path)?)?;
        }
        if let Some(path) = &self.access.bearer_token_file {
            let token = read_secret("bearer_token_file", path)?;
            credentials.set(AUTHORIZATION.as_str(), &format!("Bearer {token}"))?;
        }
        Ok(credentials)
    }
}

impl Credentials {
    fn add_to(&self, request: &mut Request<Body>) -> Result<(), Error> {
        self.0.iter().try_for_each(|(name, value)| insert(request.headers_mut(), name, value.clone()))
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let Ok(name) = HeaderName::try_from(name) else {
            let remedy = "a header's name is not legal; use letters, digits and dashes";
            return Err(Error::Credentials(remedy.to_owned()));
        };
        let Ok(mut value) = HeaderValue::try_from(value) else {
            return Err(header_error(&name, "must be one line of plain text"));
        };
        value.set_sensitive(true);
        insert(&mut self.0, &name, value)
    }
}

fn insert(headers: &mut HeaderMap, name: &HeaderName, value: HeaderValue) -> Result<(), Error> {
    headers.try_insert(name, value).map_err(|_| header_error(name, "is one too many"))?;
    Ok(())
}

fn header_error(name: &HeaderName, cause: &str) -> Error {
    Error::Credentials(format!("the header {} {cause}", Printable(name.as_str())))
}

fn user_and_password(url: &Url) -> Option<(&str, &str)> {
    let (user_info, _) = url.expose().authority()?.as_str().rsplit_once('@')?;
    Some(user_info.split_once(':').unwrap_or((user_info, "")))
}

/// The user, the password and each value in the query, still percent-encoded.
fn secret_parts(url: &Url) -> Vec<&str> {
    let parameters = url.expose().query().unwrap_or_default().split('&');
    let mut parts: Vec<&str> =
        parameters.map(|parameter| parameter.split_once('=').map_or(parameter, |(_, value)| value)).collect();
    if let Some((user, password)) = user_and_password(url) {
        parts.extend([user, password]);
    }
    parts
}

fn read_secret(setting: &str, path: &Path) -> Result<String, Error> {
    files::read_text(path).map_err(|cause| {
        Error::Credentials(format!("cannot use {} ({cause}); check {setting}", files::shown(path)))
    })
}

/// All but the unreserved characters of RFC 3986, which suits queries, forms and signatures.
pub fn percent_encoded(text: impl AsRef<[u8]>) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encode(text.as_ref(), RESERVED).to_string()
}

/// The system's time, and not our steadied one, since an issuer compares it with its own.
fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
