//! `infertap run --supervise`: a parent that runs the sidecar as its child, and restarts it.
//!
//! A container that exits makes its pod unready, and under LeaderWorkerSet has the whole group recreated. So the
//! parent ends only when it is told to stop. It reads no settings and opens no port, which leaves it little to
//! fail on, and it reaps orphans, as PID 1 must.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep};
use tracing::error;

use super::support::{Failure, Outcome, block_on};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A child that has run for this long also starts the back-off anew.
const MAX_BACKOFF: Duration = Duration::from_secs(10);

const STOPPING: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const OTHERS: [Signal; 4] = [Signal::HUP, Signal::USR1, Signal::USR2, Signal::CHILD];

pub fn run() -> Outcome {
    let program = std::env::current_exe()
        .map_err(|error| Failure::failed(format!("cannot find this program ({error}); mount /proc")))?;
    block_on(async {
        let mut signals = Signals::listen()?;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let started = Instant::now();
            let cause = match start_child(&program) {
                Ok(child) => match watch(child, &mut signals).await {
                    End::Stopped(status) => return Ok(exit_code(status)),
                    End::Died(status) => format!("the sidecar has ended ({status}){}", advice(status)),
                },
                Err(error) => {
                    format!("cannot start the sidecar ({error}); check the limits on memory and processes")
                }
            };
            if started.elapsed() >= MAX_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            error!("{cause}; starting it again in {}", humantime::format_duration(backoff));
            tokio::select! {
                () = sleep(backoff) => {}
                () = until_stopped(&mut signals) => return Ok(ExitCode::SUCCESS),
            }
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    })
}

/// The child's side: it stops if its parent is killed, and is the OOM killer's first choice, before the parent
/// and the model server. It works without either, so a refusal is no error.
pub fn become_child() {
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM)).ok();
        std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    }
}

fn start_child(program: &Path) -> std::io::Result<Pid> {
    let for_child = |word: OsString| if word == "--supervise" { "--supervised".into() } else { word };
    let child = Command::new(program).args(std::env::args_os().skip(1).map(for_child)).spawn()?;
    Ok(Pid::from_child(&child))
}

enum End {
    /// After a signal to stop.
    Stopped(ExitStatus),
    Died(ExitStatus),
}

/// Passes signals on until the child ends.
async fn watch(child: Pid, signals: &mut Signals) -> End {
    let mut is_stopping = false;
    loop {
        let signal = signals.next().await;
        if signal != Signal::CHILD {
            is_stopping |= STOPPING.contains(&signal);
            // It has not been reaped, so the id is still its own. If it has just died, SIGCHLD follows.
            kill_process(child, signal).ok();
        } else if let Some((_, status)) = reap().filter(|(pid, _)| *pid == child).last() {
            return if is_stopping { End::Stopped(status) } else { End::Died(status) };
        }
    }
}

async fn until_stopped(signals: &mut Signals) {
    while !STOPPING.contains(&signals.next().await) {
        reap().for_each(drop);
    }
}

/// Every child that has ended, including the orphans that PID 1 inherits.
fn reap() -> impl Iterator<Item = (Pid, ExitStatus)> {
    std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten())
        .map(|(pid, status)| (pid, ExitStatus::from_raw(status.as_raw())))
}

/// As a shell gives it. A child that is stopped before it has its handlers has done nothing wrong.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = match status.signal() {
        Some(signal) if [Signal::TERM, Signal::INT].map(Signal::as_raw).contains(&signal) => 0,
        Some(signal) => 128 + signal,
        None => status.code().unwrap_or(1),
    };
    u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn advice(status: ExitStatus) -> &'static str {
    let was_killed = status.signal() == Some(Signal::KILL.as_raw());
    if was_killed { "; if nobody killed it, raise its memory limit" } else { "" }
}

struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    fn listen() -> Result<Self, Failure> {
        let listen = |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        let streams: std::io::Result<_> = STOPPING.into_iter().chain(OTHERS).map(listen).collect();
        streams.map(Self).map_err(|error| Failure::failed(format!("cannot take signals ({error})")))
    }

    /// Those that stop come first, so that a child which the same Ctrl-C has ended is not started again.
    async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let mut streams = self.0.iter_mut();
            let ready =
                streams.find_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }
}
