//! The key file of a Google service account.

use std::fmt::Display;
use std::path::Path;

use serde_json::Value;

use crate::config::{Secret, Url, files};

const USUAL_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

pub struct GoogleKey {
    pub client_email: String,
    pub private_key_id: Option<String>,
    /// In PEM.
    pub private_key: Secret,
    /// As the file has it, which is how a signed request for a token must name it.
    pub token_uri: String,
    pub token_url: Url,
}

impl GoogleKey {
    /// The error repeats nothing of the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let unusable = |cause: &dyn Display| {
            format!(
                "cannot use {} ({cause}); give a service account's JSON key in auth.google.credentials_file \
                 or GOOGLE_APPLICATION_CREDENTIALS",
                files::shown(path)
            )
        };
        let text = files::read_text(path).map_err(|error| unusable(&error))?;
        let key: Value = serde_json::from_str(&text).map_err(|_| unusable(&"it is not JSON"))?;
        if key.get("type").is_some_and(|kind| kind != "service_account") {
            return Err(unusable(&"its type is not service_account"));
        }
        let field = |name: &str| key[name].as_str().map(str::to_owned);
        let required = |name: &str| field(name).ok_or_else(|| unusable(&format!("it has no {name}")));
        let token_uri = field("token_uri").unwrap_or_else(|| USUAL_TOKEN_URI.to_owned());
        Ok(Self {
            client_email: required("client_email")?,
            private_key_id: field("private_key_id"),
            private_key: Secret(required("private_key")?),
            token_url: token_uri.parse().map_err(|_| unusable(&"its token_uri is not a URL"))?,
            token_uri,
        })
    }
}
