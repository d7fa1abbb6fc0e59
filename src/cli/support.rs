//! What the commands have in common.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use crate::config::Overrides;
use crate::engine::setup::Setup;
use crate::model::text::Printable;
pub use crate::model::time::{InvalidDuration, parse_duration};

pub type Outcome = Result<ExitCode, Failure>;

/// Each line of the message names a cause and its remedy.
#[derive(Debug)]
pub struct Failure {
    pub code: ExitCode,
    pub message: String,
}

impl Failure {
    /// Bad usage or settings.
    pub fn usage(message: impl Display) -> Self {
        Self { code: ExitCode::from(2), message: message.to_string() }
    }

    pub fn failed(message: impl Display) -> Self {
        Self { code: ExitCode::FAILURE, message: message.to_string() }
    }
}

/// Fails if anything went wrong in a command that still gave its output.
pub fn succeed_unless(failures: &[String]) -> Outcome {
    if failures.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(Failure::failed(failures.join("\n"))) }
}

/// A path as a message shows it.
pub fn shown(path: impl AsRef<Path>) -> String {
    Printable(&path.as_ref().to_string_lossy()).to_string()
}

/// Loads the settings and schemas, and logs their warnings.
pub fn load(overrides: &Overrides) -> Result<Setup, Failure> {
    let setup = Setup::load(overrides).map_err(Failure::usage)?;
    crate::sidecar::logging::configure(&setup.settings.log);
    for warning in &setup.warnings {
        tracing::warn!("{warning}");
    }
    Ok(setup)
}

/// Writes to standard output, ending with a newline. A closed pipe, as after `| head`, is not an error.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    let text = text.as_ref();
    let mut out = std::io::stdout().lock();
    let ending: &[u8] = if text.ends_with(b"\n") { b"" } else { b"\n" };
    match out.write_all(text).and_then(|()| out.write_all(ending)).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot write to standard output ({error}); check where it leads")))
        }
        _ => Ok(()),
    }
}

/// Runs on this thread alone; `spawn_local` works inside.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build();
    let runtime =
        runtime.map_err(|error| Failure::failed(format!("cannot start ({error}); check ulimit -n")))?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name lookup or a write that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Listens from this call on, inside [`block_on`]; the future ends at SIGTERM or SIGINT.
pub fn stop_requested() -> Result<impl Future<Output = ()>, Failure> {
    let listen =
        |kind| signal(kind).map_err(|error| Failure::failed(format!("cannot take signals ({error})")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[derive(Debug, thiserror::Error)]
#[error("write a percentage, such as 50%, or a share from 0 to 1, such as 0.5")]
pub struct InvalidShare;

/// For clap: a percentage, or a bare share. A bare 10 is refused, since it could mean either.
pub fn parse_ratio(text: &str) -> Result<f64, InvalidShare> {
    let text = text.trim();
    let (number, whole, most) =
        text.strip_suffix('%').map_or((text, 1.0, 1.0), |number| (number, 100.0, f64::MAX));
    let ratio = number.trim().parse::<f64>().map_err(|_| InvalidShare)? / whole;
    if (0.0..=most).contains(&ratio) { Ok(ratio) } else { Err(InvalidShare) }
}

/// As [`parse_ratio`], up to 100%.
pub fn parse_share(text: &str) -> Result<f64, InvalidShare> {
    parse_ratio(text).ok().filter(|share| *share <= 1.0).ok_or(InvalidShare)
}
