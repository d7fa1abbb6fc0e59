//! Tests of the built program.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod compare;
mod convert;
mod cost;
mod demo;
mod doctor;
mod foreign_pages;
mod gauge_merge;
mod kubernetes;
mod migrate;
mod record;
mod released;
mod report;
mod run;
mod schema;
mod settings;
mod support;
mod top;
