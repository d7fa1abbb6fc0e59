//! Where AWS's keys come from, and that each request is signed as it is sent.

use std::time::{Duration, SystemTime};

use ring::{digest, hmac};
use serde_json::json;

use super::{Files, SECRET, assert_form, with_auth};
use crate::support::backend::Backend;
use crate::support::eventually;
use crate::support::mock::{Answer, Mock, Request};
use crate::support::server::Server;
use crate::support::sidecar::Sidecar;

const AUTH: &str = "{aws: {region: eu-west-1}}";
const KEY: &str = "hunter2/key+";
const SESSION: &str = "hunter2/session=";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Checks a request without a query as AWS does, from what arrived.
fn assert_signed(request: &Request) {
    let sha256 = |bytes: &[u8]| hex(digest::digest(&digest::SHA256, bytes).as_ref());
    let time = request.header("x-amz-date").unwrap();
    let scope = format!("{}/eu-west-1/monitoring/aws4_request", &time[..8]);
    let names = "content-encoding;content-type;host;x-amz-date;x-amz-security-token";
    let headers: String =
        names.split(';').map(|name| format!("{name}:{}\n", request.header(name).unwrap())).collect();
    let canonical = format!("POST\n{}\n\n{headers}\n{names}\n{}", request.path, sha256(&request.sent));
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let signature = scope.split('/').chain([&*text]).fold(format!("AWS4{KEY}").into_bytes(), |key, part| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    });
    let expected = format!(
        "AWS4-HMAC-SHA256 Credential=ASIA1/{scope}, SignedHeaders={names}, Signature={}",
        hex(&signature)
    );
    assert_eq!(request.header("authorization"), Some(&*expected));
    assert_eq!(request.header("x-amz-security-token"), Some(SESSION));
}

/// Runs a sidecar with a delta exporter, whose backend gives `refusal` at first.
fn deliver(variables: &[(&str, &str)], refusal: Answer) {
    let (server, backend) = (Server::busy(), Backend::answering(Some(refusal)));
    let mut command =
        with_auth(&server, &backend.url(), AUTH, &["exporters.0.temporality=delta", "export.interval=50ms"]);
    let sidecar = Sidecar::watching(command.envs(variables.iter().copied()));
    server.serve(3);
    server.await_scrapes(2);
    eventually("some refusals", || backend.mock.requests().len() >= 3);
    backend.answer(Some(Answer::new(200, "")));
    assert_eq!(sidecar.status()["dropped"], json!({}));
    assert!(!sidecar.stop().stderr.contains(SECRET));
    backend.assert_counted(3);
    backend.mock.requests().iter().for_each(assert_signed);
}

fn in_an_hour() -> String {
    humantime::format_rfc3339_millis(SystemTime::now() + Duration::from_secs(3600)).to_string()
}

#[test]
fn keys_from_the_environment_sign_and_throttling_loses_nothing() {
    let variables =
        [("AWS_ACCESS_KEY_ID", "ASIA1"), ("AWS_SECRET_ACCESS_KEY", KEY), ("AWS_SESSION_TOKEN", SESSION)];
    deliver(&variables, Answer::new(400, SESSION).with("x-amzn-errortype: ThrottlingException"));
}

#[test]
fn irsa_assumes_its_role_again_after_a_403() {
    let sts = Mock::start(|_| {
        let keys = format!(
            "<AccessKeyId>ASIA1</AccessKeyId>\n<SecretAccessKey>{KEY}</SecretAccessKey>\n\
             <SessionToken>\n  {SESSION}\n</SessionToken><Expiration>{}</Expiration>",
            in_an_hour()
        );
        Answer::new(200, format!("<Response><Result><Credentials>{keys}</Credentials></Result></Response>"))
    });
    let (files, role) = (Files::new(), "arn:aws:iam::123456789012:role/writer");
    let token_file = files.write("token", "hunter2.jwt");
    let variables = [
        ("AWS_ENDPOINT_URL_STS", &*sts.url()),
        ("AWS_ROLE_ARN", role),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &token_file),
    ];
    deliver(&variables, Answer::new(403, SESSION));
    let expected = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", "infertap"),
        ("WebIdentityToken", "hunter2.jwt"),
    ];
    assert_form(&sts.requests()[1], &expected);
}

#[test]
fn pod_identity_asks_its_agent_again_when_the_keys_have_expired() {
    let agent = Mock::start(|_| {
        let keys = json!({"AccessKeyId": "ASIA1", "SecretAccessKey": KEY, "Token": SESSION, "Expiration": in_an_hour()});
        Answer::new(200, keys.to_string())
    });
    let files = Files::new();
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*format!("{}/v1/credentials", agent.url())),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &files.write("token", "hunter2.jwt\n")),
    ];
    deliver(&variables, Answer::new(400, "").with("x-amzn-errortype: ExpiredTokenException"));
    let asked = agent.requests().remove(1);
    assert_eq!((&*asked.path, asked.header("authorization")), ("/v1/credentials", Some("hunter2.jwt")));
}
