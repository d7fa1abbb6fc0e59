//! Packs snapshots into requests that keep to a backend's limits.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use super::encode;
use super::transport::{Payload, to_json};
use crate::config::{Exporter, Protocol};
use crate::model::{Point, Snapshot};

/// Room for one server's points.
const USUAL_BYTES: usize = 32 << 10;

/// One request's share of an export.
pub struct Part {
    pub payload: Payload,
    pub points: usize,
}

/// Holds only one request uncompressed, however many snapshots pass through.
pub struct Splitter<'a> {
    exporter: &'a Exporter,
    /// Protobuf messages that follow each other merge, so a request grows by appending.
    open: Vec<u8>,
    open_points: usize,
    open_bytes: usize,
    done: Vec<Part>,
}

impl<'a> Splitter<'a> {
    pub fn new(exporter: &'a Exporter) -> Self {
        Self {
            exporter,
            open: Vec::with_capacity(USUAL_BYTES),
            open_points: 0,
            open_bytes: 0,
            done: Vec::new(),
        }
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        for points in snapshot.points.chunks(self.exporter.max_request_points.max(1)) {
            self.add_points(snapshot, points);
        }
    }

    /// A single point over the limit goes out alone: the backend may still take it.
    fn add_points(&mut self, snapshot: &Snapshot, points: &[Point]) {
        let start = self.open.len();
        encode::append(&mut self.open, snapshot, points, self.exporter.temporality);
        let bytes = self.sent_size(&self.open[start..]);
        if bytes > self.exporter.max_request_bytes && points.len() > 1 {
            self.open.truncate(start);
            for half in points.chunks(points.len().div_ceil(2)) {
                self.add_points(snapshot, half);
            }
            return;
        }
        if self.open_points + points.len() > self.exporter.max_request_points
            || self.open_bytes + bytes > self.exporter.max_request_bytes
        {
            self.close(start);
        }
        self.open_points += points.len();
        self.open_bytes += bytes;
    }

    fn sent_size(&self, protobuf: &[u8]) -> usize {
        if self.exporter.destination.protocol == Protocol::HttpJson
            && let Ok(message) = ExportMetricsServiceRequest::decode(protobuf)
        {
            return to_json(&message).len();
        }
        protobuf.len()
    }

    /// Makes a request of the open bytes before `end`.
    fn close(&mut self, end: usize) {
        if self.open_points > 0 {
            let payload = Payload::new(&self.open[..end], self.exporter.destination.compression);
            self.done.push(Part { payload, points: self.open_points });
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
