//! The headers that let us in. Their files are read for every request, so a rotation is never missed.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::Error;
use crate::config::{Access, Url};
use crate::model::text::Printable;

/// Room for the largest bundle of certificates.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Anything shorter is no secret, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;

pub fn add(headers: &mut HeaderMap, url: &Url, access: &Access) -> Result<(), Error> {
    if let Some((user, password)) = user_and_password(url) {
        let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
        insert(headers, AUTHORIZATION.as_str(), &format!("Basic {}", BASE64_STANDARD.encode(pair)))?;
    }
    for (name, value) in &access.headers {
        insert(headers, name, value)?;
    }
    for (name, path) in &access.header_files {
        insert(headers, name, &read_secret("header_files", path)?)?;
    }
    if let Some(path) = &access.bearer_token_file {
        let token = read_secret("bearer_token_file", path)?;
        insert(headers, AUTHORIZATION.as_str(), &format!("Bearer {token}"))?;
    }
    Ok(())
}

/// Hides whatever a server's message repeats of the credentials.
pub fn redact(text: &str, url: &Url, access: &Access) -> String {
    let mut headers = HeaderMap::new();
    if add(&mut headers, url, access).is_err() {
        return String::new();
    }
    let values = headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let query = url.expose().query().unwrap_or_default().split('&');
    let in_url = query
        .filter_map(|pair| pair.splitn(2, '=').last())
        .chain(user_and_password(url).into_iter().flat_map(<[&str; 2]>::from))
        .flat_map(|part| [part.into(), percent_decode_str(part).decode_utf8_lossy()]);
    let values: Vec<_> = values.chain(in_url).collect();
    let mut words: Vec<&str> = values.iter().flat_map(|value| value.split(' ')).collect();
    words.retain(|word| word.len() >= MIN_SECRET_BYTES);
    // One secret may contain another.
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    words.into_iter().fold(text.to_owned(), |text, word| text.replace(word, "***"))
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block the only thread.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("not a regular file of at most 1 MiB"));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn user_and_password(url: &Url) -> Option<(&str, &str)> {
    let (both, _) = url.expose().authority()?.as_str().rsplit_once('@')?;
    Some(both.split_once(':').unwrap_or((both, "")))
}

fn read_secret(setting: &str, path: &Path) -> Result<String, Error> {
    let fault = |why: &dyn std::fmt::Display| {
        Error::Credentials(format!("cannot use {} ({why}); check {setting}", path.display()))
    };
    let bytes = read_file(path).map_err(|error| fault(&error))?;
    match String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim() {
        "" => Err(fault(&"it is empty")),
        secret => Ok(secret.to_owned()),
    }
}

fn insert(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Error> {
    let Ok(name) = HeaderName::try_from(name) else {
        let remedy = "a header's name is not legal; use letters, digits and dashes";
        return Err(Error::Credentials(remedy.to_owned()));
    };
    let fault = |why| Error::Credentials(format!("the header {} {why}", Printable(name.as_str())));
    let mut value = HeaderValue::try_from(value).map_err(|_| fault("must be one line of plain text"))?;
    value.set_sensitive(true);
    headers.try_insert(&name, value).map_err(|_| fault("is one too many"))?;
    Ok(())
}
