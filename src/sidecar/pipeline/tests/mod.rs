//! The pipeline between a server, a disk and backends that all fail on demand.

mod backend;
mod disk;
mod faults;
mod identity;
mod limits;
mod reloads;
mod server;
mod slow_disk;
mod storage;
mod target_faults;
mod world;
