//! Rates and percentiles over a window.
