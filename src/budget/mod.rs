//! `limits.max_memory`: one budget for all targets, buffers and queues.
//!
//! Memory is accounted for, not read from the system: an allocator keeps what was freed, so resident
//! memory says neither who holds it nor whether shedding has helped.
//!
//! - `cgroup` finds the limit that `auto` stands for.
//! - `shares` divides the limit among what is held for long: series and queues.
//! - `buffers` lends the rest to what is held briefly: pages, span uploads and answers.

mod buffers;
mod cgroup;
mod shares;

pub use buffers::{OverBudget, Pool, Reservation, set_buffer_room};
pub use cgroup::auto_limit;
pub use shares::Shares;
