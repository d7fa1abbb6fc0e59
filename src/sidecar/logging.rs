//! Logs go to standard error, at a level that a reload can change.

use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, filter, fmt, reload};

use crate::config::LogLevel;

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

pub fn start() {
    let (level, handle) = reload::Layer::new(LevelFilter::INFO);
    // Libraries' debug lines may hold headers, and so secrets.
    let ours = filter::filter_fn(|event| event.target().starts_with("infertap"));
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if tracing_subscriber::registry().with(level).with(ours).with(lines).try_init().is_ok() {
        LEVEL.get_or_init(|| handle);
    }
}

pub fn set_level(level: LogLevel) {
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Reloading fails only when the subscriber is gone, and then nothing is logged anyway.
    LEVEL.get().and_then(|handle| handle.reload(level).ok());
}
