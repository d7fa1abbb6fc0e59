//! `infertap run`, between servers and backends that the tests set up.

mod admin;
mod auth;
mod budget;
mod counting;
mod delivery;
mod drain;
mod events;
mod health;
mod identity;
mod log;
mod objectives;
mod output;
mod pace;
mod refusals;
mod reload;
mod spans;
mod state;
mod supervise;
mod upgrade;

use std::process::Command;

use crate::support::backend::Backend;
use crate::support::server::Server;
use crate::support::sidecar::{self, Sidecar, between};

/// A busy server, a backend, and a sidecar that has taken its baseline.
fn trio(set: &[&str]) -> (Server, Backend, Sidecar) {
    let (server, backend) = (Server::busy(), Backend::start());
    let sidecar = Sidecar::watching(&mut between(&server.url(), &backend.url(), set));
    (server, backend, sidecar)
}

/// To a cumulative backend and a delta one.
fn to_both(server: &Server, [cumulative, delta]: &[Backend; 2], set: &[&str]) -> Command {
    let exporters = format!(
        "exporters=[{{endpoint: '{}'}}, {{endpoint: '{}', temporality: delta}}]",
        cumulative.url(),
        delta.url()
    );
    let mut command = sidecar::command(&[&[&*exporters], set].concat());
    command.args(["--target", &server.url()]);
    command
}
