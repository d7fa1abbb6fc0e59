//! `auth`, against issuers of credentials and backends that are all mocks on loopback.

mod aws;
mod renewal;
mod tokens;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use percent_encoding::percent_decode_str;
use serde_json::json;
use tempfile::TempDir;

use crate::support::mock::{Answer, Mock, Request};
use crate::support::server::Server;
use crate::support::sidecar::between;

/// Every secret that must not be shown has this in it.
const SECRET: &str = "hunter2";

/// Issues `hunter2-token-1`, `hunter2-token-2` and so on.
struct Issuer {
    mock: Mock,
    state: Arc<Mutex<IssuerState>>,
}

struct IssuerState {
    issued: usize,
    expires_in: u64,
    /// Given in place of a token.
    failure: Option<Answer>,
    hangs: bool,
}

impl Issuer {
    fn start() -> Self {
        let state =
            Arc::new(Mutex::new(IssuerState { issued: 0, expires_in: 3600, failure: None, hangs: false }));
        let shared = state.clone();
        let mock = Mock::start(move |_| {
            while shared.lock().unwrap().hangs {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            let mut state = shared.lock().unwrap();
            state.failure.clone().unwrap_or_else(|| {
                state.issued += 1;
                let token = format!("{SECRET}-token-{}", state.issued);
                Answer::new(200, json!({"access_token": token, "expires_in": state.expires_in}).to_string())
            })
        });
        Self { mock, state }
    }

    fn state(&self) -> MutexGuard<'_, IssuerState> {
        self.state.lock().unwrap()
    }

    /// The `auth` of a client of this issuer.
    fn oauth2(&self, files: &Files, more_keys: &str) -> String {
        let (url, file) = (self.mock.url(), files.write("secret", &format!("\u{feff}{SECRET} &=\r\n")));
        format!(
            "{{oauth2: {{token_url: '{url}/token', client_id: 'a:b', client_secret_file: '{file}', {more_keys}}}}}"
        )
    }
}

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Returns the path.
    fn write(&self, name: &str, text: &str) -> String {
        let path = self.0.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    }
}

fn with_auth(server: &Server, endpoint: &str, auth: &str, set: &[&str]) -> Command {
    between(
        &server.url(),
        endpoint,
        &[&[&*format!("exporters.0.auth={auth}"), "log.level=debug"], set].concat(),
    )
}

/// Which of the issuer's tokens a request carries.
fn token_number(request: &Request) -> usize {
    request.header("authorization").unwrap().strip_prefix("Bearer hunter2-token-").unwrap().parse().unwrap()
}

fn form(request: &Request) -> BTreeMap<String, String> {
    assert_eq!(request.header("content-type"), Some("application/x-www-form-urlencoded"));
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8().unwrap().into_owned();
    let fields =
        str::from_utf8(&request.body).unwrap().split('&').map(|field| field.split_once('=').unwrap());
    fields.map(|(name, value)| (decode(name), decode(value))).collect()
}

#[track_caller]
fn assert_form(request: &Request, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    assert_eq!(form(request), expected.collect());
}
