//! Reads header fields.

use http::header::{AsHeaderName, HeaderMap};

/// A header's value, or the empty string when it is absent or not text.
pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
