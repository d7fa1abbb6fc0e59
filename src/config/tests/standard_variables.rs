//! The expected values are those of OpenTelemetry's exporter, resource and variable specifications.

use super::*;

fn otlp(options: &[(&str, &str)]) -> Given {
    options
        .iter()
        .fold(nothing(), |given, (name, value)| given.var(&format!("OTEL_EXPORTER_OTLP_{name}"), value))
}

#[test]
fn the_generic_endpoint_always_gains_the_path_and_the_metrics_one_never_does() {
    for (name, given, url) in [
        ("ENDPOINT", "http://c:4318", "http://c:4318/v1/metrics"),
        ("ENDPOINT", "http://c:4318/mine/", "http://c:4318/mine/v1/metrics"),
        ("ENDPOINT", "http://c:4318/v1/metrics", "http://c:4318/v1/metrics/v1/metrics"),
        ("METRICS_ENDPOINT", "http://c:4318", "http://c:4318/"),
        ("METRICS_ENDPOINT", "https://c/mine/", "https://c/mine/"),
        ("METRICS_ENDPOINT", "https://c/v1/metrics/", "https://c/v1/metrics/"),
    ] {
        let given = otlp(&[(name, given)]);
        assert_eq!(given.endpoint(), url);
        assert_eq!(yaml(&given.settings().to_canonical_yaml()).endpoint(), url);
    }
    let overridden = otlp(&[("METRICS_ENDPOINT", "http://c/mine")]).flag("--otlp-endpoint", "http://d:1");
    assert_eq!(overridden.endpoint(), "http://d:1/v1/metrics");
}

#[test]
fn grpc_is_secure_unless_the_scheme_or_insecure_says_otherwise() {
    for (endpoint, insecure, url) in [
        ("c:4317", "", "https://c:4317/"),
        ("c:4317", "TRUE", "http://c:4317/"),
        ("c:4317", "1", "https://c:4317/"),
        ("https://c:4317", "true", "https://c:4317/"),
        ("http://c:4317", "false", "http://c:4317/"),
        ("", "", "http://127.0.0.1:4317/"),
    ] {
        let given = otlp(&[("ENDPOINT", endpoint), ("INSECURE", insecure)]);
        assert_eq!(given.flag("--otlp-protocol", "grpc").endpoint(), url);
    }
}

#[test]
fn every_exporter_option_is_read_in_both_forms() {
    let expected = yaml(
        "exporters: [{protocol: http/json, headers: {a: b}, timeout: 1500ms, compression: none, temporality: delta,
          histograms: exponential, tls: {ca_file: /ca, cert_file: /cert, key_file: /key}}]",
    );
    for form in ["", "METRICS_"] {
        let options = [
            ("PROTOCOL", "HTTP/JSON"),
            ("HEADERS", "a=b"),
            ("TIMEOUT", "1500"),
            ("COMPRESSION", "none"),
            ("CERTIFICATE", "/ca"),
            ("CLIENT_CERTIFICATE", "/cert"),
            ("CLIENT_KEY", "/key"),
            ("TEMPORALITY_PREFERENCE", "Delta"),
            ("DEFAULT_HISTOGRAM_AGGREGATION", "base2_exponential_bucket_histogram"),
        ];
        let variable =
            |given: Given, (name, value)| given.var(&format!("OTEL_EXPORTER_OTLP_{form}{name}"), value);
        assert_eq!(options.into_iter().fold(nothing(), variable).settings(), expected.settings());
    }
    assert_eq!(
        otlp(&[("METRICS_TEMPORALITY_PREFERENCE", "LowMemory")]).exporter().temporality,
        Temporality::Delta
    );
    assert!(otlp(&[("TIMEOUT", "0")]).exporter().destination.timeout.as_secs() > 3600);
}

#[test]
fn the_metrics_form_wins_unless_empty_or_invalid() {
    for (metrics, milliseconds) in [("2", 2), ("", 1), ("2s", 1), ("-2", 1)] {
        let exporter = otlp(&[("TIMEOUT", "1"), ("METRICS_TIMEOUT", metrics)]).exporter();
        assert_eq!(exporter.destination.timeout.as_millis(), milliseconds);
    }
    let headers =
        otlp(&[("HEADERS", "a=1"), ("METRICS_HEADERS", "b=2")]).exporter().destination.access.headers;
    assert!(headers.keys().eq(["b"]));
}

#[test]
fn an_invalid_value_warns_and_changes_nothing() {
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "stdout"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1,b"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1%0Ab"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a b=1"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "both"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "10s"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=1,b=50%"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=1,b=%FF"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=1,=2"),
        ("OTEL_SDK_DISABLED", "yes"),
    ] {
        nothing().var(name, value).warned(name);
        assert_eq!(nothing().var(name, value).settings(), Settings::default());
        assert_eq!(nothing().var(name, "").load(), nothing().load());
    }
}

#[test]
fn an_invalid_endpoint_stops_its_headers_from_going_elsewhere() {
    otlp(&[("ENDPOINT", "htps://vendor.test"), ("HEADERS", "key=k")])
        .refused("(OTEL_EXPORTER_OTLP_ENDPOINT)");
}

#[test]
fn headers_split_at_the_first_equals_sign_and_are_then_decoded() {
    let given = otlp(&[("HEADERS", "Authorization=Basic%20YQ==, x-b = a%2Cb+c ,")]);
    let headers = given.exporter().destination.access.headers;
    assert_eq!(format!("{headers:?}"), r#"{"authorization": "Basic YQ==", "x-b": "a,b+c"}"#);
}

#[test]
fn the_service_name_outranks_the_resource_attributes() {
    let given = yaml("resource: {team: file, zone: a}")
        .var("OTEL_RESOURCE_ATTRIBUTES", "service.name=low,team=x,team=caf%C3%A9")
        .var("OTEL_SERVICE_NAME", "high");
    assert_eq!(
        format!("{:?}", given.settings().resource),
        r#"{"service.name": "high", "team": "café", "zone": "a"}"#
    );
}

#[test]
fn only_true_disables_and_false_has_no_effect() {
    assert!(!nothing().var("OTEL_SDK_DISABLED", "True").settings().enabled);
    assert!(!yaml("enabled: false").var("OTEL_SDK_DISABLED", "false").settings().enabled);
    assert!(nothing().var("OTEL_SDK_DISABLED", "true").set("enabled=true").settings().enabled);
}

#[test]
fn pull_only_stays_so_until_an_endpoint_is_given() {
    let given = yaml("exporters: []").var("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    assert_eq!(given.settings().exporters, []);
    let exporter = given.var("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c:4317").exporter();
    assert_eq!(exporter.destination.protocol, Protocol::Grpc);
}

#[test]
fn the_exporter_none_pushes_nowhere_unless_a_flag_says_otherwise() {
    let given = |word| {
        yaml("exporters: [a:1, b:1]")
            .var("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c:1")
            .var("OTEL_METRICS_EXPORTER", word)
    };
    assert_eq!(given("None").settings().exporters, []);
    assert_eq!(given("otlp").settings().exporters.len(), 2);
    assert_eq!(given("none").flag("--otlp-endpoint", "http://d:1").endpoint(), "http://d:1/v1/metrics");
}
