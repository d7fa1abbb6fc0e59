//! Credentials that are fetched and renewed: those of the clouds, and OAuth2's.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use smart_default::SmartDefault;

use super::access::Tls;
use crate::config::auth::Issuer;
use crate::config::notation::{Endpoint, HeaderValue, InputPath, Notation};
use crate::config::url::{HIDDEN, Url};

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auth {
    /// The client credentials grant.
    pub oauth2: Option<OAuth2>,
    /// SigV4, with keys from the environment, IRSA or Pod Identity.
    pub aws: Option<Aws>,
    /// The metadata server, or a service account's key. `{}` is enough.
    pub google: Option<Google>,
    /// Workload identity. `{}` is enough.
    pub azure: Option<Azure>,
    /// What loading made of these keys and the cloud's own variables.
    #[serde(skip)]
    #[default(Issuer::Unusable("auth names no method".to_owned()))]
    pub issuer: Issuer,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OAuth2 {
    /// Where tokens are issued.
    #[serde(with = "Endpoint")]
    pub token_url: Url,
    /// The client's name.
    pub client_id: String,
    /// The client's secret, read again for each token.
    #[schemars(with = "InputPath")]
    pub client_secret_file: PathBuf,
    /// The scopes to ask for.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// Whether the id and the secret go in basic authentication or in the form.
    #[serde(default)]
    pub client_auth: ClientAuth,
    /// More fields for the form, such as `audience`. The values are never shown.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, HeaderValue>")]
    pub parameters: BTreeMap<String, Secret>,
    /// For `token_url`. If unset, the endpoint's where both are on one host.
    #[serde(default)]
    pub tls: Tls,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    #[default]
    Basic,
    Form,
}

// Loading fills in what is empty.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Aws {
    /// If unset, the endpoint's, or `AWS_REGION`.
    #[schemars(extend("default" = null))]
    pub region: String,
    /// If unset, the endpoint's; else `monitoring`, and for spans `xray`.
    #[schemars(extend("default" = null))]
    pub service: String,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Google {
    /// A service account's key. If unset, `GOOGLE_APPLICATION_CREDENTIALS`, or else the metadata server.
    #[schemars(with = "InputPath")]
    pub credentials_file: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Azure {
    /// If unset, `AZURE_TENANT_ID`.
    pub tenant_id: Option<String>,
    /// If unset, `AZURE_CLIENT_ID`.
    pub client_id: Option<String>,
    /// What the token is for. Sovereign clouds have their own.
    #[default("https://monitor.azure.com/.default")]
    pub scope: String,
}

/// Text that neither `Debug` nor `Serialize` shows.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(HIDDEN)
    }
}
