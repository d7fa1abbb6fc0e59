//! Packs snapshots into requests that keep to a backend's limits.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use super::encode;
use crate::config::{Exporter, Protocol};
use crate::export::transport::{Payload, to_json};
use crate::model::{Point, Snapshot};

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
        Self { exporter, open: Vec::new(), open_points: 0, open_bytes: 0, done: Vec::new() }
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        for points in snapshot.points.chunks(self.exporter.max_request_points.max(1)) {
            self.add_points(snapshot, points);
        }
    }

    /// A single point over the limit goes out alone: the backend may still take it.
    fn add_points(&mut self, of: &Snapshot, points: &[Point]) {
        let resource_metrics = vec![encode::resource_metrics(of, points, self.exporter.temporality)];
        let message = ExportMetricsServiceRequest { resource_metrics };
        let protobuf = message.encode_to_vec();
        let is_json = self.exporter.destination.protocol == Protocol::HttpJson;
        let bytes = if is_json { to_json(&message).len() } else { protobuf.len() };
        drop(message);
        if bytes > self.exporter.max_request_bytes && points.len() > 1 {
            return points.chunks(points.len().div_ceil(2)).for_each(|half| self.add_points(of, half));
        }
        if self.open_points + points.len() > self.exporter.max_request_points
            || self.open_bytes + bytes > self.exporter.max_request_bytes
        {
            self.close();
        }
        self.open.extend_from_slice(&protobuf);
        self.open_points += points.len();
        self.open_bytes += bytes;
    }

    fn close(&mut self) {
        if self.open_points > 0 {
            let payload = Payload::new(&self.open, self.exporter.destination.compression);
            self.done.push(Request { payload, points: self.open_points });
            self.open.clear();
            (self.open_points, self.open_bytes) = (0, 0);
        }
    }

    pub fn finish(mut self) -> Vec<Request> {
        self.close();
        self.done
    }
}
