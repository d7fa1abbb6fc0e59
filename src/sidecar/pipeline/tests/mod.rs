//! The pipeline between a server, a disk and backends that all fail on demand.

mod backend;
mod backlogs;
mod disk;
mod exporter_faults;
mod faults;
mod identity;
mod limits;
mod network;
mod reloads;
mod server;
mod slow_disk;
mod storage;
mod target_faults;
mod tenants;
mod world;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, and no file of past failures.
fn seeded(cases: u32, seed: u64) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}
