//! The accuracy benchmark.
