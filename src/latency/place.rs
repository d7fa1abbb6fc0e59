//! Places one interval's requests within their buckets.

use serde::{Deserialize, Serialize};

/// What one series has taught us about its shape.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Placer {}

impl Placer {
    /// Calls `emit(value, times)` so that bucket `j` gets exactly `counts[j]` values inside it.
    pub fn place(
        &mut self,
        bounds: &[f64],
        counts: &[u64],
        _sum: Option<f64>,
        emit: &mut impl FnMut(f64, u64),
    ) {
        for (index, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let top = bounds.last().map_or(1.0, |top| top * 1.5);
            emit(bounds.get(index).copied().unwrap_or(top), count);
        }
    }
}
