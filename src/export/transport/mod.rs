//! One attempt to deliver OTLP, over any of its transports.

mod grpc;
mod http;
mod json;
mod outcome;
mod payload;
mod stdout;
#[cfg(test)]
mod tests;

pub use grpc::frame as grpc_frame;
pub use json::to_json;
pub use outcome::Outcome;
pub use payload::{Damaged, Payload};

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::config::{Compression, Destination, Protocol};
use crate::net::{self, Peer, Proxy, Reply};

const MAX_RESPONSE_BYTES: usize = 256 << 10;
/// Keeps deadlines within what a clock, and gRPC's header, can hold.
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Metrics,
    Traces,
    Logs,
}

impl Signal {
    pub fn http_path(self) -> &'static str {
        match self {
            Self::Metrics => "/v1/metrics",
            Self::Traces => "/v1/traces",
            Self::Logs => "/v1/logs",
        }
    }

    pub fn grpc_path(self) -> &'static str {
        match self {
            Self::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Self::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Self::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        }
    }
}

pub struct Transport {
    peer: Peer,
    stdout: stdout::Lines,
    signal: Signal,
    protocol: Protocol,
    compression: Compression,
    timeout: Duration,
}

impl Transport {
    /// Opens nothing yet. The proxy is the one that the environment names for the endpoint.
    pub fn new(destination: &Destination, signal: Signal) -> Self {
        let Destination { endpoint, protocol, compression, timeout, access, auth } = destination;
        let grpc = *protocol == Protocol::Grpc;
        let timeout = MAX_TIMEOUT.min(*timeout);
        // The wait for credentials must end before the attempt's deadline, past which a request counts as
        // perhaps stored.
        let peer = Peer::new(endpoint, access).http2(grpc).with_auth(auth.as_deref(), timeout / 2);
        let transport = Self {
            peer,
            stdout: stdout::Lines::default(),
            signal,
            protocol: *protocol,
            compression: *compression,
            timeout,
        };
        transport.via(Proxy::choose(endpoint, grpc, |name| std::env::var(name).ok()))
    }

    /// Overrides the environment's proxy; `None` goes direct.
    pub fn via(self, proxy: Option<Proxy>) -> Self {
        Self { peer: self.peer.via(proxy), ..self }
    }

    /// Makes one attempt, within the destination's timeout. Safe to cancel.
    pub async fn send(&mut self, payload: &Payload) -> Outcome {
        let deadline = Instant::now() + self.timeout;
        let attempt = match self.protocol {
            Protocol::Grpc => grpc::send(self, payload, deadline).await,
            Protocol::HttpProtobuf | Protocol::HttpJson => http::send(self, payload, deadline).await,
            Protocol::Stdout => match json::from_payload(payload, self.signal) {
                Ok(line) => Ok(self.stdout.write(std::io::stdout(), line, deadline).await),
                Err(damaged) => Err(damaged),
            },
        };
        attempt.unwrap_or_else(|damaged| Outcome::Rejected { cause: damaged.to_string() })
    }

    /// The payload as the settings want it now: a stored one may have been made under others.
    fn encode(&self, payload: &Payload) -> Result<Payload, Damaged> {
        match (self.protocol, self.compression) {
            (Protocol::HttpJson, compression) => {
                Ok(Payload::new(&json::from_payload(payload, self.signal)?, compression))
            }
            (_, Compression::None) => payload.decompressed(),
            (_, Compression::Gzip) => Ok(payload.clone()),
        }
    }
}

async fn with_deadline<T>(
    deadline: Instant,
    step: impl Future<Output = Result<T, net::Error>>,
) -> Result<T, net::Error> {
    timeout_at(deadline, step).await.unwrap_or(Err(net::Error::Timeout))
}

async fn read(reply: &mut Reply, deadline: Instant) -> Result<Vec<u8>, net::Error> {
    let mut body = Vec::new();
    with_deadline(deadline, reply.read(&mut body, MAX_RESPONSE_BYTES)).await?;
    Ok(body)
}
