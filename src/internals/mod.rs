//! What this repository's benchmarks and fuzz targets drive. Not a stable interface.

pub mod accuracy;
pub mod fuzz;
