//! Runs the program.

pub mod backend;
pub mod canned;
pub mod cluster;
mod grpc;
pub mod mock;
pub mod server;
pub mod sidecar;
pub mod spans;

use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits this long.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// The credential addresses that have a default, which is a cloud's own host. The others are unset.
const CREDENTIAL_ADDRESSES: [&str; 3] = ["GCE_METADATA_HOST", "AWS_ENDPOINT_URL_STS", "AZURE_AUTHORITY_HOST"];
static CLOSED_PORT: LazyLock<(tokio::net::TcpSocket, String)> = LazyLock::new(canned::refusing);

/// The program in the repository's root. Its environment has only the credential addresses, which lead to a
/// closed port on loopback.
pub fn infertap(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_infertap"));
    command.args(args).env_clear().current_dir(env!("CARGO_MANIFEST_DIR"));
    command.envs(CREDENTIAL_ADDRESSES.map(|name| (name, &CLOSED_PORT.1)));
    command
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn run(args: &[&str]) -> Finished {
    finish(&mut infertap(args))
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < MAX_WAIT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
