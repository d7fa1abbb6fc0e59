//! How each kind of bearer token is asked for.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

use super::{Files, Issuer, SECRET, assert_form, form, token_number, with_auth};
use crate::support::backend::{Backend, FINISHED, points};
use crate::support::mock::{Answer, Mock};
use crate::support::server::Server;
use crate::support::sidecar::{Sidecar, call};
use crate::support::spans::just_finished;
use crate::support::{finish, infertap};

/// Made for these tests, in PKCS #8. It opens nothing.
const RSA_KEY: &[u8] = include_bytes!("../../../fixtures/test-rsa-key.der");

/// Runs a sidecar until it has delivered three requests' counts, all with the first token.
fn deliver(auth: &str, variables: &[(&str, &str)]) {
    let (server, backend) = (Server::busy(), Backend::start());
    let sidecar =
        Sidecar::watching(with_auth(&server, &backend.url(), auth, &[]).envs(variables.iter().copied()));
    server.serve(3);
    assert!(!sidecar.stop().stderr.contains(SECRET));
    backend.assert_counted(3);
    assert!(backend.mock.requests().iter().all(|request| token_number(request) == 1));
}

#[test]
fn metrics_events_and_spans_share_one_token_over_http_and_grpc() {
    for protocol in ["http/protobuf", "grpc"] {
        let (server, issuer, files) = (Server::busy(), Issuer::start(), Files::new());
        let accept = |_: &_| Answer::new(200, "");
        let backend = if protocol == "grpc" { Mock::grpc(accept) } else { Mock::start(accept) };
        let auth = issuer.oauth2(&files, "scopes: [metrics, logs]");
        let set = [
            &format!("exporters.0.protocol={protocol}"),
            "exporters.0.events=true",
            "exporters.0.max_request_points=2",
            "spans.listen=127.0.0.1:0",
            &format!("spans.forward={{endpoint: '{}', protocol: {protocol}, auth: {auth}}}", backend.url()),
        ];
        let sidecar = Sidecar::watching(&mut with_auth(&server, &backend.url(), &auth, &set));
        assert_eq!(call(&sidecar.address("spans.listen"), "POST /v1/traces", &just_finished()).0, 200);
        sidecar.stop();

        let sent = backend.requests();
        assert_eq!(sent.iter().map(|request| &request.path).collect::<BTreeSet<_>>().len(), 3);
        assert!(sent.iter().all(|request| token_number(request) == 1));
        let [asked] = &issuer.mock.requests()[..] else { panic!("not one request for a token") };
        assert_form(asked, &[("grant_type", "client_credentials"), ("scope", "metrics logs")]);
        let login = BASE64_STANDARD.encode("a%3Ab:hunter2%20%26%3D");
        assert_eq!(asked.header("authorization"), Some(&*format!("Basic {login}")));
    }
}

#[test]
fn a_client_may_put_its_secret_and_more_in_the_form() {
    let (issuer, files) = (Issuer::start(), Files::new());
    deliver(&issuer.oauth2(&files, "client_auth: form, parameters: {audience: 'https://a/b'}"), &[]);
    let asked = issuer.mock.requests().remove(0);
    assert_eq!(asked.header("authorization"), None);
    let client = [("client_id", "a:b"), ("client_secret", "hunter2 &=")];
    assert_form(
        &asked,
        &[[("grant_type", "client_credentials"), ("audience", "https://a/b")], client].concat(),
    );
}

#[test]
fn azure_trades_the_federated_token() {
    let (issuer, files) = (Issuer::start(), Files::new());
    let variables = [
        ("AZURE_AUTHORITY_HOST", &*format!("{}/", issuer.mock.url())),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_FEDERATED_TOKEN_FILE", &files.write("federated", "hunter2.jwt\n")),
    ];
    deliver("{azure: {}}", &variables);
    let asked = issuer.mock.requests().remove(0);
    assert_eq!(asked.path, "/tenant/oauth2/v2.0/token");
    let expected = [
        ("grant_type", "client_credentials"),
        ("client_id", "client"),
        ("scope", "https://monitor.azure.com/.default"),
        ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
        ("client_assertion", "hunter2.jwt"),
    ];
    assert_form(&asked, &expected);
}

#[test]
fn a_google_key_signs_its_request_for_a_token() {
    let (issuer, files) = (Issuer::start(), Files::new());
    let token_uri = format!("{}/token", issuer.mock.url());
    let pem = format!(
        "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n",
        "PRIVATE KEY",
        BASE64_STANDARD.encode(RSA_KEY)
    );
    let key = json!({
        "type": "service_account",
        "client_email": "writer@project.invalid",
        "private_key_id": "key-1",
        "private_key": pem,
        "token_uri": token_uri,
    });
    deliver(
        "{google: {}}",
        &[("GOOGLE_APPLICATION_CREDENTIALS", &files.write("key.json", &format!("\u{feff}{key}")))],
    );

    let asked = form(&issuer.mock.requests()[0]);
    assert_eq!(asked["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let (message, signature) = asked["assertion"].rsplit_once('.').unwrap();
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let pair = RsaKeyPair::from_pkcs8(RSA_KEY).unwrap();
    let public_key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public_key());
    public_key.verify(message.as_bytes(), &decode(signature)).unwrap();
    let parts: Vec<Value> =
        message.split('.').map(|part| serde_json::from_slice(&decode(part)).unwrap()).collect();
    assert_eq!(parts[0], json!({"alg": "RS256", "typ": "JWT", "kid": "key-1"}));
    let issued_at = parts[1]["iat"].as_u64().unwrap();
    assert!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - issued_at < 600);
    let claims = json!({
        "iss": "writer@project.invalid",
        "scope": "https://www.googleapis.com/auth/cloud-platform",
        "aud": token_uri,
        "iat": issued_at,
        "exp": issued_at + 3600,
    });
    assert_eq!(parts[1], claims);
}

#[test]
fn google_gets_the_metadata_servers_token_and_few_points_well_spaced() {
    let (server, backend, metadata) = (Server::busy(), Backend::start(), Issuer::start());
    let series =
        |model| format!("vllm:request_success_total{{model_name=\"m{model}\",finished_reason=\"stop\"}} 1\n");
    server.state().other_page = Some((0..250).map(series).collect());
    let mut command = with_auth(&server, &backend.url(), "{google: {}}", &[]);
    let sidecar =
        Sidecar::watching(command.env("GCE_METADATA_HOST", format!("127.0.0.1:{}", metadata.mock.port)));
    sidecar.flush();
    sidecar.stop();

    let [asked] = &metadata.mock.requests()[..] else { panic!("not one request for a token") };
    assert_eq!(asked.path, "/computeMetadata/v1/instance/service-accounts/default/token");
    assert_eq!(asked.header("metadata-flavor"), Some("Google"));
    assert_eq!(backend.mock.requests().iter().map(|request| points(&request.body).len()).max(), Some(200));
    let times: Vec<u64> =
        backend.named(FINISHED).iter().map(|point| point.time).collect::<BTreeSet<_>>().into_iter().collect();
    assert!(times.len() >= 2 && times.windows(2).all(|pair| pair[1] - pair[0] >= 5_000_000_000), "{times:?}");
}

#[test]
fn config_check_asks_no_one_and_doctor_tries_the_credentials() {
    let (server, backend, metadata) = (Server::busy(), Backend::start(), Issuer::start());
    let run = |command: &[&str], resource: &str| {
        let mut command = infertap(command);
        command.args(["--target", &server.url(), "--otlp-endpoint", &backend.url()]);
        command.args([
            "--set",
            "exporters.0.auth.google={}",
            "--set",
            "scrape.interval=20ms",
            "--set",
            resource,
        ]);
        finish(command.env("GCE_METADATA_HOST", format!("127.0.0.1:{}", metadata.mock.port)))
    };
    let (unplaced, placed) =
        ("resource.gcp.project_id=p", "resource=gcp.project_id=p,cloud.region=us-central1");
    let checked = run(&["config", "check"], unplaced);
    assert!(checked.code == Some(0) && checked.stderr.contains("has no location"), "{checked:?}");
    assert!(metadata.mock.requests().is_empty() && backend.mock.requests().is_empty());

    let diagnosis = run(&["doctor"], unplaced).stdout;
    assert!(
        diagnosis.lines().any(|line| line.contains("PROBLEM") && line.contains("no location")),
        "{diagnosis}"
    );
    let diagnosis = run(&["doctor"], placed).stdout;
    assert!(
        diagnosis.contains("credentials from http://127.0.0.1") && !diagnosis.contains("location"),
        "{diagnosis}"
    );
    assert!(!diagnosis.contains(SECRET));
    metadata.state().failure = Some(Answer::new(404, SECRET));
    let failed = run(&["doctor"], placed);
    assert!(failed.code == Some(1) && failed.stdout.contains("Workload Identity"), "{failed:?}");
    assert!(!failed.stdout.contains(SECRET));
}
