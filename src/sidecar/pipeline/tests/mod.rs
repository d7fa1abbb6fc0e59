//! The pipeline between a server, a disk and backends that all fail on demand.

mod backend;
mod disk;
mod faults;
mod reloads;
mod storage;
mod world;
