//! What each cloud asks of an exporter. A limit is applied where that costs nothing, and is otherwise a conflict.

use std::time::Duration;

use crate::config::rules::Given;
use crate::config::{Destination, Exporter, Layout, Protocol, Settings, Url};

const GOOGLE_HOST: &str = "telemetry.googleapis.com";
const GOOGLE_MAX_POINTS: usize = 200;
const GOOGLE_SPACING: Duration = Duration::from_secs(5);
const GOOGLE_LOCATIONS: [&str; 3] = ["location", "cloud.availability_zone", "cloud.region"];
const CLOUDWATCH_MAX_POINTS: usize = 1000;
const CLOUDWATCH_MAX_BYTES: usize = 1_000_000;
const CLOUDWATCH_LOG_HEADERS: [&str; 2] = ["x-aws-log-group", "x-aws-log-stream"];

/// A valid setting with which a cloud would refuse data.
pub struct Conflict {
    /// Under the exporter, or under `spans.forward`.
    key: &'static str,
    pub problem: &'static str,
}

/// The parts of `SERVICE.REGION.amazonaws.com`.
#[derive(Clone, Copy)]
pub struct AwsHost<'a> {
    pub service: &'a str,
    pub region: &'a str,
}

pub fn aws_host(url: &Url) -> Option<AwsHost<'_>> {
    let host = url.host();
    let (service, region) =
        host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com")?.split_once('.')?;
    let service = service.strip_suffix("-fips").unwrap_or(service);
    if region.contains('.') { None } else { Some(AwsHost { service, region }) }
}

/// Applies the limits, and warns of each conflict.
pub fn check_cloud_limits(settings: &mut Settings, root: &Given<'_>) {
    let exporters = root.get("exporters").items();
    for (exporter, given) in settings.exporters.iter_mut().zip(&exporters) {
        apply_limits(exporter, given);
    }
    for (exporter, given) in settings.exporters.iter().zip(&exporters) {
        for Conflict { key, problem } in of_exporter(exporter, settings) {
            given.get(key).warn(problem);
        }
        if is_google(&exporter.destination) && !settings.resource.contains_key("gcp.project_id") {
            given.warn("names no project to Google Cloud; set gcp.project_id in resource");
        }
    }
    for Conflict { key, problem } in settings.spans.forward.iter().flat_map(of_destination) {
        root.get("spans").get("forward").get(key).warn(problem);
    }
}

/// Each of them is also among the settings' warnings, at the end of a line.
pub fn cloud_conflicts(settings: &Settings) -> Vec<Conflict> {
    let of_exporters = settings.exporters.iter().flat_map(|exporter| of_exporter(exporter, settings));
    of_exporters.chain(settings.spans.forward.iter().flat_map(of_destination)).collect()
}

fn is_google(to: &Destination) -> bool {
    to.auth.as_ref().is_some_and(|auth| auth.google.is_some()) || to.endpoint.host() == GOOGLE_HOST
}

fn is_cloudwatch(to: &Destination) -> bool {
    to.aws().is_some_and(|aws| ["monitoring", "xray"].contains(&aws.service.as_str()))
}

fn apply_limits(exporter: &mut Exporter, given: &Given<'_>) {
    let lower = |key: &str, value: &mut usize, limit: usize, cloud: &str| {
        if *value > limit && given.get(key).is_set() {
            given.get(key).warn(&format!("is more than {cloud} takes, so {limit} is used; remove it"));
        }
        *value = limit.min(*value);
    };
    if is_google(&exporter.destination) {
        lower("max_request_points", &mut exporter.max_request_points, GOOGLE_MAX_POINTS, "Google Cloud");
        if exporter.min_spacing.is_some_and(|spacing| spacing < GOOGLE_SPACING) {
            given.get("min_spacing").warn("is less than Google Cloud takes, so 5s is used; remove it");
        }
        exporter.min_spacing = exporter.min_spacing.max(Some(GOOGLE_SPACING));
    } else if is_cloudwatch(&exporter.destination) {
        lower("max_request_points", &mut exporter.max_request_points, CLOUDWATCH_MAX_POINTS, "CloudWatch");
        lower("max_request_bytes", &mut exporter.max_request_bytes, CLOUDWATCH_MAX_BYTES, "CloudWatch");
    }
}

fn of_exporter(exporter: &Exporter, settings: &Settings) -> Vec<Conflict> {
    let to = &exporter.destination;
    let has_header =
        |name: &&str| to.access.headers.contains_key(*name) || to.access.header_files.contains_key(*name);
    let has_attribute = |key: &&str| settings.resource.contains_key(*key);
    let sends_to_cloudwatch_logs =
        exporter.events_destination().is_some_and(|to| to.aws().is_some_and(|aws| aws.service == "logs"));
    let mut conflicts = those_that_hold([
        (
            is_google(to) && !GOOGLE_LOCATIONS.iter().any(has_attribute),
            "auth",
            "Google Cloud refuses every point that has no location; set location, cloud.availability_zone or \
             cloud.region in resource",
        ),
        (
            is_google(to) && settings.export.interval < GOOGLE_SPACING,
            "auth",
            "Google Cloud refuses points that are less than 5s apart; set export.interval to 5s or more",
        ),
        (
            is_google(to) && exporter.histograms == Layout::Exponential,
            "histograms",
            "Google Cloud refuses a histogram of over 200 buckets, and these can have 320; use explicit",
        ),
        (
            sends_to_cloudwatch_logs && !CLOUDWATCH_LOG_HEADERS.iter().all(has_header),
            "events",
            "CloudWatch Logs needs a group and a stream; set x-aws-log-group and x-aws-log-stream in headers",
        ),
        (
            exporter.events
                && exporter.events_endpoint.is_none()
                && to.endpoint.host().contains(".monitor.azure."),
            "events",
            "Azure Monitor takes logs at a URL of their own; set events_endpoint to it",
        ),
    ]);
    conflicts.extend(of_destination(to));
    conflicts
}

fn of_destination(to: &Destination) -> Vec<Conflict> {
    let is_azure = to.auth.as_ref().is_some_and(|auth| auth.azure.is_some());
    let is_signed_for_elsewhere = to
        .aws()
        .zip(aws_host(&to.endpoint))
        .is_some_and(|(aws, host)| aws.region != host.region || aws.service != host.service);
    those_that_hold([
        (
            is_cloudwatch(to) && to.protocol == Protocol::Grpc,
            "protocol",
            "CloudWatch takes no gRPC; use http/protobuf",
        ),
        (
            is_signed_for_elsewhere,
            "auth",
            "AWS refuses what is signed for another region or service than the endpoint's; leave both out of auth.aws",
        ),
        (
            is_azure && matches!(to.protocol, Protocol::Grpc | Protocol::HttpJson),
            "protocol",
            "Azure Monitor takes only protobuf over HTTP; use http/protobuf",
        ),
    ])
}

fn those_that_hold<const N: usize>(rules: [(bool, &'static str, &'static str); N]) -> Vec<Conflict> {
    rules
        .into_iter()
        .filter(|(holds, ..)| *holds)
        .map(|(_, key, problem)| Conflict { key, problem })
        .collect()
}
