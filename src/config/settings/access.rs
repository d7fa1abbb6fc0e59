//! The credentials and TLS settings of a target or a backend.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::config::notation::{HeaderValue, InputPath};
use crate::config::url::HIDDEN;

/// In a settings file these keys stand directly in the target or exporter. Header names are in lower case.
#[derive(Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Access {
    /// Sent with each request. The values are never shown.
    #[serde(serialize_with = "serialize_hidden")]
    #[schemars(with = "BTreeMap<String, HeaderValue>", extend("x-names" = "headers"))]
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are in files, read again when they rotate.
    #[schemars(with = "BTreeMap<String, InputPath>", extend("x-names" = "headers"))]
    pub header_files: BTreeMap<String, PathBuf>,
    /// A token to send as `Authorization: Bearer`, read again when it rotates.
    #[schemars(with = "InputPath")]
    pub bearer_token_file: Option<PathBuf>,
    /// For `https` URLs.
    pub tls: Tls,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    #[schemars(with = "InputPath")]
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate; needs `key_file`.
    #[schemars(with = "InputPath")]
    pub cert_file: Option<PathBuf>,
    /// The client certificate's PEM key.
    #[schemars(with = "InputPath")]
    pub key_file: Option<PathBuf>,
    /// The name to expect in the server's certificate, if not the URL's host.
    pub server_name: Option<String>,
}

fn hide(headers: &BTreeMap<String, String>) -> BTreeMap<&str, &str> {
    headers.keys().map(|name| (name.as_str(), HIDDEN)).collect()
}

fn serialize_hidden<S: Serializer>(headers: &BTreeMap<String, String>, output: S) -> Result<S::Ok, S::Error> {
    hide(headers).serialize(output)
}

impl fmt::Debug for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { headers, header_files, bearer_token_file, tls } = self;
        formatter
            .debug_struct("Access")
            .field("headers", &hide(headers))
            .field("header_files", header_files)
            .field("bearer_token_file", bearer_token_file)
            .field("tls", tls)
            .finish()
    }
}
