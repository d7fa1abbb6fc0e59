//! Finds who issues an exporter's credentials, by the variables that each cloud's own libraries read.

use std::path::PathBuf;

use super::GoogleKey;
use crate::config::{Aws, Azure, Environment, Google, OAuth2, Secret, Url, files};

const GOOGLE_METADATA_HOST: &str = "metadata.google.internal";
const GOOGLE_TOKEN_PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/token";
const AZURE_AUTHORITY: &str = "https://login.microsoftonline.com";
const ECS_AGENT: &str = "http://169.254.170.2";

/// Destinations with equal issuers share their credentials.
#[derive(Debug, Clone, PartialEq)]
pub enum Issuer {
    OAuth2(OAuth2),
    GoogleMetadata {
        url: Url,
    },
    GoogleKey {
        file: PathBuf,
        /// Whose key the file held when the settings were loaded.
        account: Option<String>,
    },
    Azure {
        url: Url,
        client_id: String,
        token_file: PathBuf,
        scope: String,
    },
    AwsEnvironment(AwsKeys),
    /// IRSA.
    AwsWebIdentity {
        url: Url,
        role_arn: String,
        session_name: String,
        token_file: PathBuf,
    },
    /// EKS Pod Identity, or an ECS task's role.
    AwsContainer {
        url: Url,
        token_file: Option<PathBuf>,
        token: Option<Secret>,
    },
    /// Why there is none. The settings are valid all the same, since they may be checked outside the pod.
    Unusable(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct AwsKeys {
    pub id: Secret,
    pub secret: Secret,
    pub session_token: Option<Secret>,
}

impl Issuer {
    pub(super) fn google(google: &Google, env: &Environment) -> Result<Self, String> {
        let named = env.text("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        if let Some(file) = google.credentials_file.clone().or(named) {
            let account = GoogleKey::read(&file).ok().map(|key| key.client_email);
            return Ok(Self::GoogleKey { file, account });
        }
        let host = env.text("GCE_METADATA_HOST").unwrap_or(GOOGLE_METADATA_HOST);
        Ok(Self::GoogleMetadata { url: url_from("GCE_METADATA_HOST", host, GOOGLE_TOKEN_PATH)? })
    }

    pub(super) fn azure(azure: &Azure, env: &Environment) -> Result<Self, String> {
        let required = |setting: Option<&String>, variable: &str| {
            setting.map(String::as_str).or(env.text(variable)).map(str::to_owned).ok_or_else(|| {
                format!(
                    "{variable} is not set; give the pod the label azure.workload.identity/use: \"true\", and \
                     its service account the annotation azure.workload.identity/client-id"
                )
            })
        };
        let client_id = required(azure.client_id.as_ref(), "AZURE_CLIENT_ID")?;
        let tenant_id = required(azure.tenant_id.as_ref(), "AZURE_TENANT_ID")?;
        let authority = env.text("AZURE_AUTHORITY_HOST").unwrap_or(AZURE_AUTHORITY);
        let scheme = if authority.contains("://") { "" } else { "https://" };
        let path = format!("/{tenant_id}/oauth2/v2.0/token");
        Ok(Self::Azure {
            url: url_from("AZURE_AUTHORITY_HOST or the tenant's id", &format!("{scheme}{authority}"), &path)?,
            client_id,
            token_file: required(None, "AZURE_FEDERATED_TOKEN_FILE")?.into(),
            scope: azure.scope.clone(),
        })
    }

    /// In the order of AWS's SDKs. A node's own role is never used: a pod should not borrow it.
    pub(super) fn aws(aws: &Aws, env: &Environment) -> Result<Self, String> {
        let secret = |name| env.text(name).map(|text| Secret(text.to_owned()));
        if let (Some(id), Some(key)) = (secret("AWS_ACCESS_KEY_ID"), secret("AWS_SECRET_ACCESS_KEY")) {
            let session_token = secret("AWS_SESSION_TOKEN");
            return Ok(Self::AwsEnvironment(AwsKeys { id, secret: key, session_token }));
        }
        if let (Some(role), Some(file)) = (env.text("AWS_ROLE_ARN"), env.text("AWS_WEB_IDENTITY_TOKEN_FILE"))
        {
            return Ok(Self::AwsWebIdentity {
                url: sts_url(env.text("AWS_REGION").unwrap_or(&aws.region), env)?,
                role_arn: role.to_owned(),
                session_name: env.text("AWS_ROLE_SESSION_NAME").unwrap_or("infertap").to_owned(),
                token_file: file.into(),
            });
        }
        let url = if let Some(path) = env.text("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            url_from("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", ECS_AGENT, path)?
        } else if let Some(whole) = env.text("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
            url_from("AWS_CONTAINER_CREDENTIALS_FULL_URI", whole, "")?
        } else {
            return Err(
                "no AWS credentials are in the environment; give the pod's service account a role, by \
                        IRSA or Pod Identity, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    .to_owned(),
            );
        };
        Ok(Self::AwsContainer {
            url,
            token_file: env.text("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(PathBuf::from),
            token: secret("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
        })
    }

    /// The client, account or role that the credentials stand for, if that is known before they are fetched.
    pub fn principal(&self) -> Option<&str> {
        match self {
            Self::OAuth2(OAuth2 { client_id, .. }) | Self::Azure { client_id, .. } => Some(client_id),
            Self::GoogleKey { account, .. } => account.as_deref(),
            Self::AwsWebIdentity { role_arn, .. } => Some(role_arn),
            _ => None,
        }
    }

    /// Where the credentials come from: a URL without its secrets, a file or the environment.
    pub fn origin(&self) -> String {
        match self {
            Self::OAuth2(OAuth2 { token_url: url, .. })
            | Self::GoogleMetadata { url }
            | Self::Azure { url, .. }
            | Self::AwsWebIdentity { url, .. }
            | Self::AwsContainer { url, .. } => url.to_string(),
            Self::GoogleKey { file, .. } => format!("the key in {}", files::shown(file)),
            Self::AwsEnvironment(_) | Self::Unusable(_) => "the environment".to_owned(),
        }
    }
}

fn sts_url(region: &str, env: &Environment) -> Result<Url, String> {
    for variable in ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"] {
        if let Some(url) = env.text(variable) {
            return url_from(variable, url, "");
        }
    }
    let china = if region.starts_with("cn-") { ".cn" } else { "" };
    url_from("AWS_REGION", &format!("https://sts.{region}.amazonaws.com{china}"), "")
}

/// `source` is what to blame if `base` and `path` make no URL.
fn url_from(source: &str, base: &str, path: &str) -> Result<Url, String> {
    let base = if path.is_empty() { base } else { base.trim_end_matches('/') };
    format!("{base}{path}").parse().map_err(|problem| format!("the URL made from {source} {problem}"))
}
