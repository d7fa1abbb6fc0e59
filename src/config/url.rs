//! URLs as people type them, kept in one form and shown without their secrets.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;

use http::Uri;

use super::diagnostics::InvalidValue;

/// Stands where a secret would be shown.
pub const HIDDEN: &str = "***";

/// Query parameters that say what to read. Any other may be a key, whatever it is called.
const PUBLIC_PARAMETERS: &[&str] = &[
    "engine", "format", "instance", "job", "match[]", "model", "module", "name[]", "port", "rank", "target",
];

const QUERY_DIGEST_BYTES: usize = 6;

/// An absolute `http` or `https` URL. It displays without its secrets.
#[derive(Clone)]
pub struct Url(Uri);

impl Url {
    pub(super) fn from_static(canonical: &'static str) -> Self {
        Self(Uri::from_static(canonical))
    }

    /// The whole URL, with any user name and password.
    pub fn expose(&self) -> &Uri {
        &self.0
    }

    /// The host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_tls() { 443 } else { 80 })
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    /// The URL as shown. Where that hides part of the query, a digest follows, so that `?pod=a` and `?pod=b`
    /// have different names and neither holds a secret.
    pub fn distinct_name(&self) -> String {
        let shown = self.to_string();
        match self.0.query() {
            Some(query) if !shown.ends_with(&format!("?{query}")) => {
                let digest = ring::digest::digest(&ring::digest::SHA256, query.as_bytes());
                let bytes = digest.as_ref().iter().take(QUERY_DIGEST_BYTES);
                let short = bytes.fold(0_u64, |number, byte| (number << 8) | u64::from(*byte));
                format!("{shown}#{short:012x}")
            }
            _ => shown,
        }
    }

    /// This URL with its credentials, at another address and perhaps another path. The query stays unless
    /// that path has one. `None` if a URL cannot hold the path.
    pub fn at(&self, is_tls: bool, address: SocketAddr, path: Option<&str>) -> Option<Self> {
        let scheme = if is_tls { "https" } else { "http" };
        let credentials = self.authority().rfind('@').map_or("", |at| &self.authority()[..=at]);
        let path = path.unwrap_or(self.path());
        let query = self.0.query().filter(|_| !path.contains('?')).map(|query| format!("?{query}"));
        let path = path.strip_prefix('/').unwrap_or(path);
        format!("{scheme}://{credentials}{address}/{path}{}", query.unwrap_or_default()).parse().ok()
    }

    pub(super) fn path(&self) -> &str {
        self.0.path()
    }

    pub(super) fn with_path(&self, path: &str) -> Result<Self, InvalidValue> {
        let query = self.0.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}://{}{path}{query}", self.scheme(), self.authority()).parse()
    }

    /// This URL with `tail` added to its path.
    pub(super) fn join(&self, tail: &str) -> Result<Self, InvalidValue> {
        self.with_path(&format!("{}{tail}", self.path().trim_end_matches('/')))
    }

    fn scheme(&self) -> &str {
        self.0.scheme_str().unwrap_or("http")
    }

    fn authority(&self) -> &str {
        self.0.authority().map_or("", |authority| authority.as_str())
    }
}

/// The errors never repeat the text: it may hold a password.
impl FromStr for Url {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (scheme, rest) = split_scheme(text.trim());
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if tail.contains('@') {
            // Most likely the end of a password, which would otherwise be shown as a path.
            return Err(InvalidValue::new(
                "has an @ after the host; write it as %40, and a password's / ? # as %2F %3F %23",
            ));
        }
        let (credentials, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (host, port) = split_address(address)?;
        let host = match host.as_str() {
            "" if port.is_some() => "127.0.0.1",
            "" => return Err(InvalidValue::new("has no host; write it like http://HOST:PORT")),
            host => host,
        };
        let tls = match scheme.map(str::to_ascii_lowercase).as_deref() {
            Some("https") => true,
            Some("http") => false,
            None => port == Some(443),
            Some(_) => {
                return Err(InvalidValue::new(
                    "has an unknown scheme; begin with http:// or https://, for gRPC too",
                ));
            }
        };
        let (scheme, usual_port) = if tls { ("https", 443) } else { ("http", 80) };
        let port = match port {
            Some(port) if port != usual_port => format!(":{port}"),
            _ => String::new(),
        };
        let tail = tail.split('#').next().unwrap_or_default();
        let slash = if tail.starts_with('/') { "" } else { "/" };
        let whole = format!("{scheme}://{credentials}{host}{port}{slash}{tail}");
        match whole.parse() {
            Ok(uri) if whole.is_ascii() => Ok(Self(uri)),
            _ => Err(InvalidValue::new(
                "has a character that a URL cannot hold; percent-encode it (a space is %20)",
            )),
        }
    }
}

pub(super) fn split_scheme(text: &str) -> (Option<&str>, &str) {
    match text.split_once("://") {
        Some((scheme, rest)) if !scheme.contains(['/', '?']) => (Some(scheme), rest),
        _ => (None, text),
    }
}

/// Splits `HOST[:PORT]`. The host comes back in its canonical form, and may be empty.
pub(super) fn split_address(address: &str) -> Result<(String, Option<u16>), InvalidValue> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, Some(port)),
        _ => (address, None),
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let host = if let Some(Ok(address)) = bracketed.map(Ipv6Addr::from_str) {
        format!("[{address}]")
    } else if !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
        return Err(InvalidValue::new(
            "has no valid host; write a name, an IPv4 address, or an IPv6 address in [brackets]",
        ));
    } else if host.parse::<u32>().is_ok() {
        return Err(InvalidValue::new(
            "has a number in place of a host; write HOST:PORT, such as 127.0.0.1:8000",
        ));
    } else {
        host.to_ascii_lowercase()
    };
    let port = port.map(str::parse).transpose();
    let port =
        port.map_err(|_| InvalidValue::new("has no valid port; write a number up to 65535 after the colon"))?;
    Ok((host, port))
}

/// The alternate form, `{:#}`, marks where a user name and password were left out.
impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://", self.scheme())?;
        if formatter.alternate() && self.authority().contains('@') {
            write!(formatter, "{HIDDEN}@")?;
        }
        formatter.write_str(self.authority().rsplit('@').next().unwrap_or_default())?;
        if self.path() != "/" {
            formatter.write_str(self.path())?;
        }
        for (index, parameter) in self.0.query().into_iter().flat_map(|query| query.split('&')).enumerate() {
            formatter.write_str(if index == 0 { "?" } else { "&" })?;
            match parameter.split_once('=') {
                Some((name, value)) if PUBLIC_PARAMETERS.contains(&name) => {
                    write!(formatter, "{name}={value}")?
                }
                // A bare base64 key ends in `=`, and would pass for a name.
                Some((name, value)) if !value.trim_matches('=').is_empty() => {
                    write!(formatter, "{name}={HIDDEN}")?
                }
                _ => formatter.write_str(HIDDEN)?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// `Uri` alone compares passwords without regard to case.
impl PartialEq for Url {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && self.authority() == other.authority()
    }
}

impl Eq for Url {}
