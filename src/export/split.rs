//! Packs snapshots into requests that keep to a backend's limits.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use super::encode;
use crate::config::{Exporter, Protocol};
use crate::export::transport::{Payload, to_json};
use crate::model::{Point, Snapshot};

/// Room for one server's points.
const USUAL_BYTES: usize = 32 << 10;

pub struct Request {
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
    done: Vec<Request>,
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
    fn add_points(&mut self, of: &Snapshot, points: &[Point]) {
        let start = self.open.len();
        encode::append(&mut self.open, of, points, self.exporter.temporality);
        let bytes = self.sent_size(&self.open[start..]);
        if bytes > self.exporter.max_request_bytes && points.len() > 1 {
            self.open.truncate(start);
            return points.chunks(points.len().div_ceil(2)).for_each(|half| self.add_points(of, half));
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
        let is_json = self.exporter.destination.protocol == Protocol::HttpJson;
        let message = is_json.then(|| ExportMetricsServiceRequest::decode(protobuf).ok()).flatten();
        message.map_or(protobuf.len(), |message| to_json(&message).len())
    }

    /// Makes a request of the open bytes before `end`.
    fn close(&mut self, end: usize) {
        if self.open_points > 0 {
            let payload = Payload::new(&self.open[..end], self.exporter.destination.compression);
            self.done.push(Request { payload, points: self.open_points });
            self.open.drain(..end);
            (self.open_points, self.open_bytes) = (0, 0);
        }
    }

    pub fn finish(mut self) -> Vec<Request> {
        self.close(self.open.len());
        self.done
    }
}
