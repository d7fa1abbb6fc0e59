//! The JSON Web Token with which a Google service account asks for an access token.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::config::GoogleKey;
use crate::net::{Error, tls};

/// It covers metrics, logs and traces. The account's roles say what is allowed.
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The longest that Google takes.
const LIFETIME_SECONDS: u64 = 3600;

/// `now` counts from 1970.
pub fn assertion(key: &GoogleKey, now: Duration) -> Result<String, Error> {
    let mut header = json!({"alg": "RS256", "typ": "JWT"});
    if let Some(id) = &key.private_key_id {
        header["kid"] = json!(id);
    }
    let claims = json!({
        "iss": key.client_email,
        "scope": SCOPE,
        "aud": key.token_uri,
        "iat": now.as_secs(),
        "exp": now.as_secs() + LIFETIME_SECONDS,
    });
    let message =
        [header, claims].map(|part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = sign_rs256(&key.private_key.0, message.as_bytes()).ok_or_else(|| {
        let problem = "the private_key of the service account is not an RSA key of 2048 bits or more, in PEM; \
                       download a new key";
        Error::Credentials(problem.to_owned())
    })?;
    Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

/// The parser's own errors may quote the key.
fn sign_rs256(pem: &str, message: &[u8]) -> Option<Vec<u8>> {
    let key = tls::provider()
        .key_provider
        .load_private_key(PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?)
        .ok()?;
    key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?.sign(message).ok()
}
