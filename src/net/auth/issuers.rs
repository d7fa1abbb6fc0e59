//! Asks each kind of issuer for credentials.

use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::exchange::Exchange;
use super::{jwt, percent_encoded, read_secret};
use crate::config::{AwsKeys, ClientAuth, GoogleKey, Issuer, OAuth2, Secret, Url};
use crate::net::Error;

/// For credentials whose issuer does not say. If they end sooner, the backend's refusal renews them.
const USUAL_LIFETIME: Duration = Duration::from_secs(600);
const MAX_LIFETIME: Duration = Duration::from_secs(86_400);

#[derive(PartialEq)]
pub enum Grant {
    Bearer(Secret),
    Aws(AwsKeys),
}

pub struct Issued {
    pub grant: Grant,
    pub lifetime: Duration,
}

impl Grant {
    pub fn secrets(&self) -> Vec<&str> {
        match self {
            Self::Bearer(token) => vec![&token.0],
            Self::Aws(AwsKeys { id, secret, session_token }) => {
                [id, secret].into_iter().chain(session_token).map(|secret| secret.0.as_str()).collect()
            }
        }
    }
}

/// Files are read each time, since platforms rotate them.
pub async fn ask(issuer: &Issuer) -> Result<Issued, Error> {
    match issuer {
        Issuer::OAuth2(client) => oauth2(client).await,
        Issuer::GoogleMetadata { url } => {
            let remedy = "on GKE, turn on Workload Identity; elsewhere, set auth.google.credentials_file";
            Exchange::local(url, remedy).header("metadata-flavor", "Google").ask(access_token).await
        }
        Issuer::GoogleKey { file, .. } => google_key(file).await,
        Issuer::Azure { url, client_id, token_file, scope } => {
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", client_id),
                ("scope", scope),
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", &read_secret("AZURE_FEDERATED_TOKEN_FILE", token_file)?),
            ];
            let remedy =
                "check the client's id, and that its federated credential names this service account";
            Exchange::form(url, &form, remedy).ask(access_token).await
        }
        Issuer::AwsEnvironment(keys) => {
            Ok(Issued { grant: Grant::Aws(keys.clone()), lifetime: MAX_LIFETIME })
        }
        Issuer::AwsWebIdentity { url, role_arn, session_name, token_file } => {
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("Version", "2011-06-15"),
                ("RoleArn", role_arn),
                ("RoleSessionName", session_name),
                ("WebIdentityToken", &read_secret("AWS_WEB_IDENTITY_TOKEN_FILE", token_file)?),
            ];
            let remedy = "check AWS_ROLE_ARN, and that the role trusts this service account";
            Exchange::form(url, &form, remedy)
                .ask(|xml| aws_keys(|name| element(xml, name), "SessionToken"))
                .await
        }
        Issuer::AwsContainer { url, token_file, token } => {
            aws_container(url, token_file.as_deref(), token.as_ref()).await
        }
        Issuer::Unusable(problem) => Err(Error::Credentials(problem.clone())),
    }
}

/// RFC 6749, section 4.4.
async fn oauth2(client: &OAuth2) -> Result<Issued, Error> {
    let secret = read_secret("auth.oauth2.client_secret_file", &client.client_secret_file)?;
    let scope = client.scopes.join(" ");
    let mut form = vec![("grant_type", "client_credentials")];
    if !scope.is_empty() {
        form.push(("scope", &scope));
    }
    if client.client_auth == ClientAuth::Form {
        form.extend([("client_id", client.client_id.as_str()), ("client_secret", &secret)]);
    }
    form.extend(client.parameters.iter().map(|(name, value)| (name.as_str(), value.0.as_str())));
    let remedy =
        "check the client's id, secret and scopes in auth.oauth2, and whether client_auth should change";
    let mut exchange = Exchange::form(&client.token_url, &form, remedy).tls(&client.tls);
    if client.client_auth == ClientAuth::Basic {
        let login = format!("{}:{}", percent_encoded(&client.client_id), percent_encoded(&secret));
        exchange = exchange.header("authorization", &format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
    exchange.ask(access_token).await
}

/// RFC 7523, section 2.1.
async fn google_key(file: &Path) -> Result<Issued, Error> {
    let key = GoogleKey::read(file).map_err(Error::Credentials)?;
    let assertion = jwt::assertion(&key, super::unix_time())?;
    let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
    Exchange::form(&key.token_url, &form, "check that the key is still enabled, and the clock")
        .ask(access_token)
        .await
}

async fn aws_container(
    url: &Url,
    token_file: Option<&Path>,
    token: Option<&Secret>,
) -> Result<Issued, Error> {
    let mut exchange =
        Exchange::local(url, "check the Pod Identity agent, and the service account's association");
    if let Some(file) = token_file {
        exchange =
            exchange.header("authorization", &read_secret("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file)?);
    } else if let Some(token) = token {
        exchange = exchange.header("authorization", &token.0);
    }
    let read = |json: &str| {
        let answer: Value = serde_json::from_str(json).ok()?;
        aws_keys(|name| answer[name].as_str(), "Token")
    };
    exchange.ask(read).await
}

/// RFC 6749, section 5.1. Some issuers give `expires_in` as text.
fn access_token(json: &str) -> Option<Issued> {
    let answer: Value = serde_json::from_str(json).ok()?;
    let expires_in = &answer["expires_in"];
    let seconds =
        expires_in.as_f64().or_else(|| expires_in.as_str()?.parse().ok()).filter(|seconds| *seconds > 0.0);
    Some(Issued {
        grant: Grant::Bearer(secret(answer["access_token"].as_str()?)?),
        lifetime: seconds.map_or(USUAL_LIFETIME, |seconds| {
            Duration::from_secs_f64(seconds.min(MAX_LIFETIME.as_secs_f64()))
        }),
    })
}

/// STS and the container agents name their fields alike, but for the session's token.
fn aws_keys<'a>(field: impl Fn(&str) -> Option<&'a str>, token_field: &str) -> Option<Issued> {
    let expiry = field("Expiration").and_then(|text| humantime::parse_rfc3339_weak(text).ok());
    let left =
        |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default().min(MAX_LIFETIME);
    let keys = AwsKeys {
        id: secret(field("AccessKeyId")?)?,
        secret: secret(field("SecretAccessKey")?)?,
        session_token: field(token_field).and_then(secret),
    };
    Some(Issued { grant: Grant::Aws(keys), lifetime: expiry.map_or(USUAL_LIFETIME, left) })
}

/// `None` for what a header cannot carry.
fn secret(text: &str) -> Option<Secret> {
    let is_usable = !text.is_empty() && text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    is_usable.then(|| Secret(text.to_owned()))
}

/// The text of an XML element. Those that we read hold base64 or a time, so they have no escapes.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0.trim())
}
