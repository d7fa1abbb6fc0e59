//! The command that `record` and `report` watch a server for, such as a benchmark.

use std::ffi::{OsStr, OsString};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::support::{Failure, shown};
use crate::scrape::session::{Progress, Session, Sink};

/// A server may count a request a moment after its client has the answer.
pub const SETTLE: Duration = Duration::from_millis(100);
/// How long a command gets to end by itself after Ctrl-C, and then after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// A command that is running.
pub struct Benchmark {
    child: Child,
    name: String,
}

impl Benchmark {
    pub fn start(program: &OsStr, arguments: &[OsString], stdout: Stdio) -> Result<Self, Failure> {
        let name = shown(program);
        match Command::new(program).args(arguments).stdout(stdout).spawn() {
            Ok(child) => Ok(Self { child, name }),
            Err(error) => {
                Err(Failure::failed(format!("cannot run {name} ({error}); check its path and permissions")))
            }
        }
    }

    /// Scrapes until the command has ended, and returns what went wrong with it. If the sink fails first, the
    /// command still runs to its end.
    pub async fn watch(
        mut self,
        session: &mut Session<impl Sink>,
        stop: impl Future<Output = ()>,
    ) -> Option<String> {
        let mut end = std::pin::pin!(supervise(&mut self.child, stop));
        let status = match session.run_until(&mut end, Progress::Lines).await {
            Some(status) => status,
            None => end.await,
        };
        tokio::time::sleep(SETTLE).await;
        match status {
            Ok(status) if status.success() => None,
            Ok(status) => Some(format!("{} failed ({status})", self.name)),
            Err(error) => Some(format!("lost track of {} ({error})", self.name)),
        }
    }
}

/// Waits for the command, and ends it if we are told to stop.
async fn supervise(child: &mut Child, stop: impl Future<Output = ()>) -> std::io::Result<ExitStatus> {
    tokio::select! {
        status = child.wait() => return status,
        () = stop => {}
    }
    for (grace, signal) in GRACE.into_iter().zip([Signal::TERM, Signal::KILL]) {
        if let Ok(status) = tokio::time::timeout(grace, child.wait()).await {
            return status;
        }
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process(pid, signal)?;
        }
    }
    child.wait().await
}
