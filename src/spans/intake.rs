//! The sidecar's state for incoming spans.

use tracing::warn;

use super::assemble::Assembler;
use super::port;
use super::receive::Refusal;
use crate::engine::setup::Setup;

#[derive(Default)]
pub struct Intake {
    /// Made when spans first come, so that it costs nothing where none do.
    assembler: Option<Assembler>,
    last_refusal: Option<&'static str>,
}

impl Intake {
    pub fn has_received_spans(&self) -> bool {
        self.assembler.is_some()
    }

    pub fn assembler(&mut self, setup: &Setup) -> &mut Assembler {
        self.assembler.get_or_insert_with(|| port::assembler(&setup.catalog, &setup.settings.limits))
    }

    pub fn held_bytes(&self) -> usize {
        self.assembler.as_ref().map_or(0, Assembler::held_bytes)
    }

    /// Drops the assembler, whose rules and limits came from the old settings.
    pub fn reload(&mut self) {
        self.assembler = None;
    }

    /// Logs a refusal, unless the one before had the same reason.
    pub fn log_refusal(&mut self, refusal: &Refusal) {
        if self.last_refusal != Some(refusal.reason()) {
            warn!("spans.listen refused a request: {refusal}");
        }
        self.last_refusal = Some(refusal.reason());
    }
}
