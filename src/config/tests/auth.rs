//! Loading opens no connection, so the clouds' own addresses may stand here.

use std::time::Duration;

use super::*;

const PLACED: &str = "resource: {location: us-central1, gcp.project_id: p}";
const CLOUDWATCH: &str = "endpoint: 'https://monitoring.eu-west-1.amazonaws.com'";
const CLIENT: &str = "token_url: 'https://id.test/token', client_id: 007, client_secret_file: Cargo.toml";

fn exporter(keys: &str) -> Given {
    yaml(&format!("{PLACED}\nexporters: [{{{keys}}}]"))
}

fn with_aws_keys(given: Given) -> Given {
    given.var("AWS_ACCESS_KEY_ID", "hunter2").var("AWS_SECRET_ACCESS_KEY", "hunter2")
}

fn origin(given: &Given) -> String {
    given.exporter().destination.auth.unwrap().issuer.origin()
}

#[test]
fn one_method_sets_the_header() {
    exporter("auth: {google: {}, azure: {}}").refused("has google and azure; keep one");
    for other in ["bearer_token_file: Cargo.toml", "headers: {Authorization: x}", "endpoint: 'u:p@host'"] {
        exporter(&format!("auth: {{google: {{}}}}, {other}")).refused("sets the Authorization header");
    }
    exporter("auth: {oauth2: {token_url: 'h:1', client_secret_file: f}}").refused("oauth2.client_id");
    exporter("auth: {aws: {region: 'a/b'}}").refused("auth.aws.region");
    exporter("auth: {gcp: {}}").refused("auth.gcp");
    exporter("auth: {google: }").warned("write one like `google: {}`");
    assert_eq!(exporter("auth: {}").exporter(), Exporter::default());
}

#[test]
fn every_method_prints_without_secrets_and_loads_again() {
    let oauth2 = format!("oauth2: {{{CLIENT}, parameters: {{client_assertion: hunter2}}}}");
    for method in [&*oauth2, "aws: {}", "google: {}", "azure: {}"] {
        let settings = with_aws_keys(exporter(&format!("auth: {{{method}}}"))).settings();
        let printed = settings.to_canonical_yaml();
        assert!(!format!("{settings:?} {printed}").contains("hunter2"));
        assert!(settings.exporters[0].destination.auth.is_some());
        assert_eq!(yaml(&printed).settings().to_canonical_yaml(), printed);
    }
}

#[test]
fn each_cloud_has_its_usual_address() {
    assert!(
        origin(&exporter("auth: {google: {}}"))
            .starts_with("http://metadata.google.internal/computeMetadata/")
    );
    let azure =
        exporter("auth: {azure: {tenant_id: t, client_id: c}}").var("AZURE_FEDERATED_TOKEN_FILE", "/f");
    assert_eq!(origin(&azure), "https://login.microsoftonline.com/t/oauth2/v2.0/token");
    let irsa = |region: &str| {
        let given = exporter(&format!("auth: {{aws: {{region: {region}}}}}"));
        given.var("AWS_ROLE_ARN", "r").var("AWS_WEB_IDENTITY_TOKEN_FILE", "/f")
    };
    assert_eq!(origin(&irsa("eu-west-1")), "https://sts.eu-west-1.amazonaws.com");
    assert_eq!(origin(&irsa("cn-north-1")), "https://sts.cn-north-1.amazonaws.com.cn");
    assert_eq!(origin(&with_aws_keys(irsa("eu-west-1"))), "the environment");
}

#[test]
fn credentials_that_only_the_pod_has_are_a_warning() {
    exporter(&format!("{CLOUDWATCH}, auth: {{aws: {{}}}}")).warned("no AWS credentials");
    exporter("auth: {azure: {}}").warned("azure.workload.identity/use");
    exporter("auth: {google: {credentials_file: Cargo.toml}}").warned("it is not JSON");
    let pasted =
        exporter("auth: {google: {}}").var("GOOGLE_APPLICATION_CREDENTIALS", r#"{"key": "hunter2"}"#);
    pasted.warned("cannot use the file (");
}

#[test]
fn aws_signs_each_signal_for_its_own_service() {
    let signed_for = |to: &Destination| {
        to.aws().map(|aws| format!("{} {} {}", to.endpoint, aws.region, aws.service)).unwrap()
    };
    let given = with_aws_keys(exporter(&format!("{CLOUDWATCH}, events: true, auth: {{aws: {{}}}}")))
        .set("spans.forward={endpoint: 'gateway:1', auth: {aws: {}}}")
        .var("AWS_REGION", "us-west-2");
    given.warned("x-aws-log-group");
    let Settings { exporters, spans, .. } = given.settings();
    assert_eq!(
        [&exporters[0].destination, &exporters[0].events_destination().unwrap(), &spans.forward.unwrap()]
            .map(signed_for),
        [
            "https://monitoring.eu-west-1.amazonaws.com/v1/metrics eu-west-1 monitoring",
            "https://logs.eu-west-1.amazonaws.com/v1/logs eu-west-1 logs",
            "http://gateway:1/v1/traces us-west-2 xray",
        ]
    );
}

#[test]
fn limits_are_applied() {
    let google = exporter("auth: {google: {}}");
    assert_eq!(google.warnings(), [""; 0]);
    assert_eq!(
        (google.exporter().max_request_points, google.exporter().min_spacing),
        (200, Some(Duration::from_secs(5)))
    );
    assert_eq!(exporter("auth: {google: {}}, max_request_points: 50").exporter().max_request_points, 50);
    exporter("auth: {google: {}}, max_request_points: 500").warned("so 200 is used");
    exporter("auth: {google: {}}, min_spacing: 1s").warned("so 5s is used");
    let aws = with_aws_keys(exporter(&format!("{CLOUDWATCH}, auth: {{aws: {{}}}}, max_request_bytes: 4MB")));
    assert_eq!(aws.exporter().max_request_bytes, 1_000_000);
}

#[test]
fn what_a_cloud_would_refuse_is_a_conflict() {
    let azure = |keys: &str| {
        exporter(&format!("auth: {{azure: {{tenant_id: t, client_id: c}}}}, {keys}"))
            .var("AZURE_FEDERATED_TOKEN_FILE", "/f")
    };
    for (given, words) in [
        (exporter("auth: {google: {}}").set("resource.location=null"), "no location"),
        (exporter("auth: {google: {}}").set("export.interval=2s"), "less than 5s apart"),
        (exporter("endpoint: 'https://telemetry.googleapis.com', histograms: exponential"), "200 buckets"),
        (with_aws_keys(exporter(&format!("{CLOUDWATCH}, protocol: grpc, auth: {{aws: {{}}}}"))), "no gRPC"),
        (
            with_aws_keys(exporter(&format!("{CLOUDWATCH}, auth: {{aws: {{region: us-east-1}}}}"))),
            "another region",
        ),
        (azure("protocol: http/json"), "only protobuf"),
        (azure("endpoint: 'https://a.ingest.monitor.azure.com/otlp', events: true"), "events_endpoint"),
    ] {
        given.warned(words);
        let [conflict] = &cloud_conflicts(&given.settings())[..] else { panic!("{words}") };
        assert!(given.warnings()[0].ends_with(conflict.problem));
    }
}
