//! Tests of the built program.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod convert;
mod doctor;
mod record;
mod report;
mod schema;
mod settings;
mod support;
mod top;
