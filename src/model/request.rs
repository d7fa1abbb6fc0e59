//! One finished request, as its spans describe it.

use super::Nanos;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RequestRecord {
    /// The schema whose span rules matched, such as `vllm`.
    pub server: String,
    pub model: Option<String>,
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    /// When the request arrived, by the server's clock.
    pub start: Nanos,
    /// This and the next two are in seconds: finite and not negative.
    pub duration: f64,
    pub ttft: Option<f64>,
    /// Absent for a request with fewer than two output tokens.
    pub tpot: Option<f64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}
