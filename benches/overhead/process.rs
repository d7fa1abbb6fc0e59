//! A program under measurement, read through Linux's /proc.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// The binary to measure: the one that `INFERTAP_BIN` names, or else cargo's.
pub fn infertap() -> OsString {
    std::env::var_os("INFERTAP_BIN").unwrap_or(env!("CARGO_BIN_EXE_infertap").into())
}

pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.env_clear().stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    /// Of all its threads, in the kernel and outside.
    pub fn cpu(&self) -> io::Result<Duration> {
        let mut nanoseconds = 0;
        for task in std::fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            nanoseconds += first_number(&std::fs::read_to_string(task?.path().join("schedstat"))?)?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    /// `field` is a line of its status, such as `RssAnon:`.
    pub fn mebibytes(&self, field: &str) -> io::Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        Ok(first_number(line.ok_or_else(|| io::Error::other("the program has exited"))?)? as f64 / 1024.0)
    }
}

fn first_number(text: &str) -> io::Result<u64> {
    text.split_whitespace().next().unwrap_or_default().parse().map_err(io::Error::other)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
