//! Logs go to standard error, at a level and in a format that a reload can change.
//!
//! A command writes each line directly, and so loses none. The sidecar must not wait for whatever
//! reads its log, so it calls [`write_in_background`].

mod format;
mod queue;

use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

use format::LineFormat;
use queue::LineQueue;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, filter, fmt, reload};

use crate::config::{Log, LogLevel};

/// About 2,000 lines. The memory is used only while the reader is behind.
const MAX_QUEUED_BYTES: usize = 256 << 10;
/// How long the process waits at its exit for the queued lines to be written.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();
static QUEUE: OnceLock<LineQueue> = OnceLock::new();

pub fn start() {
    let (level, handle) = reload::Layer::new(LevelFilter::INFO);
    // Libraries' debug lines may hold headers, and so secrets.
    let ours = filter::filter_fn(|event| event.target().starts_with("infertap"));
    let lines = fmt::layer().with_writer(|| LineWriter).log_internal_errors(false).event_format(LineFormat);
    if tracing_subscriber::registry().with(level).with(ours).with(lines).try_init().is_ok() {
        LEVEL.get_or_init(|| handle);
    }
}

pub fn configure(log: &Log) {
    format::set(log.format);
    let level = match log.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    if let Some(handle) = LEVEL.get() {
        // Reloading fails only when the subscriber is gone, and then nothing is logged anyway.
        handle.reload(level).ok();
    }
}

/// Prints why a command failed. Among JSON lines it is one too, so that a collector keeps it.
pub fn failure(line: &str) {
    if format::is_json() {
        tracing::error!("{line}");
        drop(FlushGuard);
    } else {
        // If standard error is closed, the exit code still reports the failure.
        writeln!(io::stderr(), "error: {line}").ok();
    }
}

/// From here on another thread writes the log, and lines that do not fit its queue are dropped.
pub fn write_in_background() -> FlushGuard {
    match LineQueue::spawn(io::stderr(), MAX_QUEUED_BYTES) {
        Ok(queue) => {
            QUEUE.get_or_init(|| queue);
        }
        Err(error) => tracing::warn!(
            "cannot start the log's thread ({error}), so a blocked log will block the sidecar; \
             raise the limit on processes"
        ),
    }
    FlushGuard
}

/// How many lines have been lost since [`write_in_background`].
pub fn dropped_lines() -> u64 {
    QUEUE.get().map_or(0, LineQueue::dropped)
}

/// Dropping it waits briefly for the queued lines to be written.
#[must_use]
pub struct FlushGuard;

impl Drop for FlushGuard {
    fn drop(&mut self) {
        if let Some(queue) = QUEUE.get() {
            queue.flush(EXIT_TIMEOUT);
        }
    }
}

/// The subscriber gives it one whole line in each write.
struct LineWriter;

impl Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match QUEUE.get() {
            Some(queue) => queue.push(line),
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
