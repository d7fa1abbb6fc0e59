//! Packs snapshots into requests that keep to a backend's limits.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use super::encode;
use super::transport::{Payload, to_json};
use crate::config::{Compression, Exporter, Protocol, Temporality};
use crate::model::{Point, Snapshot};

/// Room for one server's points.
const USUAL_BYTES: usize = 32 << 10;

/// One request's share of an export.
pub struct Part {
    pub payload: Payload,
    /// Data points, or spans.
    pub items: u64,
}

/// Holds only one request uncompressed, however many snapshots pass through.
pub struct Splitter {
    temporality: Temporality,
    protocol: Protocol,
    compression: Compression,
    max_points: usize,
    max_bytes: usize,
    /// Protobuf messages that follow each other merge, so a request grows by appending.
    open: Vec<u8>,
    open_points: usize,
    open_bytes: usize,
    done: Vec<Part>,
}

impl Splitter {
    /// `max_bytes` applies beside the exporter's own limit.
    pub fn new(exporter: &Exporter, temporality: Temporality, max_bytes: usize) -> Self {
        Self {
            temporality,
            protocol: exporter.destination.protocol,
            compression: exporter.destination.compression,
            max_points: exporter.max_request_points.max(1),
            max_bytes: exporter.max_request_bytes.min(max_bytes),
            open: Vec::with_capacity(USUAL_BYTES),
            open_points: 0,
            open_bytes: 0,
            done: Vec::new(),
        }
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        for points in snapshot.points.chunks(self.max_points) {
            self.add_points(snapshot, points);
        }
    }

    /// A single point over the limit goes out alone: the backend may still take it.
    fn add_points(&mut self, snapshot: &Snapshot, points: &[Point]) {
        let start = self.open.len();
        encode::append(&mut self.open, snapshot, points, self.temporality);
        let bytes = self.sent_size(&self.open[start..]);
        if bytes > self.max_bytes && points.len() > 1 {
            self.open.truncate(start);
            for half in points.chunks(points.len().div_ceil(2)) {
                self.add_points(snapshot, half);
            }
            return;
        }
        if self.open_points + points.len() > self.max_points || self.open_bytes + bytes > self.max_bytes {
            self.close(start);
        }
        self.open_points += points.len();
        self.open_bytes += bytes;
    }

    fn sent_size(&self, protobuf: &[u8]) -> usize {
        if self.protocol == Protocol::HttpJson
            && let Ok(message) = ExportMetricsServiceRequest::decode(protobuf)
        {
            return to_json(&message).len().max(protobuf.len());
        }
        protobuf.len()
    }

    /// Makes a request of the open bytes before `end`.
    fn close(&mut self, end: usize) {
        if self.open_points > 0 {
            let payload = Payload::new(&self.open[..end], self.compression);
            self.done.push(Part { payload, items: self.open_points as u64 });
            self.open.drain(..end);
            self.open_points = 0;
            self.open_bytes = 0;
        }
    }

    pub fn finish(mut self) -> Vec<Part> {
        self.close(self.open.len());
        self.done
    }
}
