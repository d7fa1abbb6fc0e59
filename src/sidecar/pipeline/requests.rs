//! Turns incoming spans into requests, and gives each to its target.

use std::net::IpAddr;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

use super::Pipeline;
use crate::model::drops::DropReason;
use crate::model::{Nanos, RequestRecord};
use crate::spans::receive::Refusal;
use crate::spans::route::{self, Candidate};

impl Pipeline {
    /// The requests that these spans complete.
    pub fn assemble_spans(&mut self, spans: &ExportTraceServiceRequest, now: Nanos) -> Vec<RequestRecord> {
        let requests = self.spans.assembler(&self.setup).push(spans, now);
        self.count_span_drops();
        requests
    }

    /// The requests that have waited too long for a span.
    pub fn expire_spans(&mut self, now: Nanos) -> Vec<RequestRecord> {
        if !self.spans.has_received_spans() {
            return Vec::new();
        }
        let requests = self.spans.assembler(&self.setup).expire(now);
        self.count_span_drops();
        requests
    }

    pub fn handle_refused_spans(&mut self, refusal: &Refusal) {
        self.spans.log_refusal(refusal);
        self.count_drop(DropReason::SpanRequestRefused, 1);
    }

    /// Gives a request from spans to its target, and returns that target's label.
    pub fn add_request(
        &mut self,
        request: &RequestRecord,
        sender: Option<IpAddr>,
        now: Nanos,
    ) -> Option<&str> {
        let live = self.targets.iter().filter(|(_, target)| target.retired.is_none());
        let serving = live.filter(|(_, target)| target.engine.serves(request));
        let candidates =
            serving.map(|(key, target)| Candidate { key: *key, address: &target.location.address });
        match route::choose(candidates, sender) {
            Ok(key) => {
                let target = self.targets.get_mut(&key)?;
                target.engine.add_request(request, now);
                Some(&target.label)
            }
            Err(reason) => {
                self.count_drop(reason, 1);
                None
            }
        }
    }

    fn count_span_drops(&mut self) {
        let dropped = self.spans.assembler(&self.setup).take_dropped();
        for (reason, spans) in dropped.iter() {
            self.count_drop(reason, spans);
        }
    }
}
