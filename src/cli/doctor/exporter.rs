//! Sends a backend an export with nothing in it, which tests the network, TLS and credentials and stores nothing.

use super::diagnosis::{Status, Subject};
use super::wait::MAX_WAIT;
use crate::config::{Destination, Protocol};
use crate::export::transport::{Outcome, Payload, Signal, Transport};

const SEE_BACKEND: &str = "check the endpoint, and see the backend's log";

pub async fn check(mut to: Destination, signal: Signal) -> Subject {
    let kind = match signal {
        Signal::Metrics => "exporter",
        Signal::Traces => "spans.forward",
        Signal::Logs => "events",
    };
    if to.protocol == Protocol::Stdout {
        let mut subject = Subject::new(kind, "");
        subject.ok("export", "writes to standard output");
        return subject;
    }
    let mut subject = Subject::new(kind, &to.endpoint);
    let suffix = signal.http_path();
    let is_doubled = to.protocol != Protocol::Grpc && to.endpoint.expose().path().matches(suffix).count() > 1;
    if is_doubled {
        let remedy =
            format!("leave {suffix} out of the endpoint: it is always added to OTEL_EXPORTER_OTLP_ENDPOINT");
        subject.problem("path", format!("the path has {suffix} twice"), remedy);
    }
    to.timeout = to.timeout.min(MAX_WAIT);
    match Transport::new(&to, signal).send(&Payload::new(&[], to.compression)).await {
        Outcome::Accepted => subject.ok("export", success(&to)),
        Outcome::Partial { message, .. } => {
            subject.ok("export", success(&to));
            subject.note("export", format!("the backend remarks: {message}"), "see the backend's log");
        }
        // The doubled path is reported above already.
        Outcome::Retry { cause, .. } if is_doubled && cause.contains(suffix) => {}
        Outcome::Retry { cause, .. }
        | Outcome::Unconfirmed { cause, .. }
        | Outcome::TooLarge { cause }
        | Outcome::Failed { cause }
        | Outcome::Rejected { cause } => {
            subject.add_message(Status::Problem, "export", &cause, SEE_BACKEND);
            if let Some((message, remedy)) = port_mismatch(to.protocol, to.endpoint.port()) {
                subject.problem("port", message, remedy);
            }
        }
    }
    subject
}

fn success(to: &Destination) -> String {
    let access = &to.access;
    let has_credentials = !access.headers.is_empty()
        || !access.header_files.is_empty()
        || access.bearer_token_file.is_some()
        || format!("{:#}", to.endpoint) != to.endpoint.to_string();
    let tls = if to.endpoint.is_tls() { "TLS verified" } else { "no TLS" };
    let credentials = match &to.auth {
        Some(auth) => format!("credentials from {} sent", auth.issuer.origin()),
        None if has_credentials => "credentials sent".to_owned(),
        None => "no credentials".to_owned(),
    };
    let protocol = if to.protocol == Protocol::Grpc { "gRPC" } else { "HTTP" };
    format!("connected, {tls}, {credentials}; an empty export over {protocol} was accepted")
}

/// Only a hint, since any port may serve either protocol.
fn port_mismatch(protocol: Protocol, port: u16) -> Option<(&'static str, &'static str)> {
    match (protocol == Protocol::Grpc, port) {
        (true, 4318) => Some((
            "gRPC is sent to port 4318, which usually takes HTTP",
            "use 4317, or set protocol: http/protobuf",
        )),
        (false, 4317) => {
            Some(("HTTP is sent to port 4317, which usually takes gRPC", "use 4318, or set protocol: grpc"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Access;
    use crate::net::testing::{Pki, local, scripted};

    #[test]
    fn each_protocol_on_the_others_port_is_named() {
        assert!(port_mismatch(Protocol::Grpc, 4318).unwrap().1.contains("4317"));
        assert!(port_mismatch(Protocol::HttpJson, 4317).unwrap().1.contains("protocol: grpc"));
        assert_eq!(
            (port_mismatch(Protocol::Grpc, 4317), port_mismatch(Protocol::HttpProtobuf, 4318)),
            (None, None)
        );
    }

    #[test]
    fn a_certificate_for_another_name_is_a_problem() {
        local(async {
            let pki = Pki::generate();
            let front =
                pki.front(scripted("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await, false).await;
            let endpoint = format!("https://{front}/v1/metrics").parse().unwrap();
            let access = Access { tls: pki.client(false), ..Access::default() };
            let mut to = Destination { endpoint, access, ..Destination::default() };
            assert!(format!("{:?}", check(to.clone(), Signal::Metrics).await).contains("TLS verified"));
            to.access.tls.server_name = None;
            let subject = check(to, Signal::Metrics).await;
            assert!(subject.has_problem() && format!("{subject:?}").contains("TLS failed"), "{subject:?}");
        });
    }
}
