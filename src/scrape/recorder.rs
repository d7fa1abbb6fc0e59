//! Writes a recording. A file is whole before its index line exists, so a recording that is cut
//! off at any moment still opens.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::description::Description;
use super::outcome::{Page, Scrape, ScrapeError};
use super::recording::FORMAT;
use super::session::Sink;
use super::target::{Cadence, Next, Target};
use crate::engine::PageError;
use crate::engine::setup::Setup;
use crate::model::Nanos;
use crate::model::text::Printable;
use crate::model::time::MILLISECOND;
use crate::spans::port::Arrival;

const INDEX: &str = "index.jsonl";
const META: &str = "meta.json";
const VERSION: &str = "version.json";
const SCRAPES: &str = "scrapes";
const TRACES: &str = "traces";
const MAX_LISTED_OUTAGES: usize = 1000;

/// Its texts are printable.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("cannot record into {folder} ({cause}); give --out a new folder")]
    Create { folder: String, cause: io::Error },
    #[error("cannot record into {folder} ({cause}); it keeps {saved}; check the disk")]
    Write { folder: String, cause: io::Error, saved: String },
    #[error("no scrape was good; check --target with `infertap doctor`")]
    NoGoodScrape,
}

#[derive(Serialize)]
struct Meta {
    format: u64,
    recorder: &'static str,
    /// Without its secrets.
    target: String,
    interval_ms: u128,
    server: Option<String>,
    version: Option<String>,
    /// Whether the recorder stopped in good order, and so whether the counts are final.
    complete: bool,
    scrape_count: u64,
    trace_count: u64,
    refused_traces: u64,
    failed_scrapes: u64,
    outages: Vec<Outage>,
}

/// A run of scrapes that failed for one reason. A server's own words are left out: they may echo a secret.
#[derive(Serialize)]
struct Outage {
    unix_ms: u64,
    scrapes: u64,
    reason: &'static str,
}

pub struct Recorder {
    folder: PathBuf,
    /// It tells which server this is, and so where to ask for the version.
    target: Target,
    meta: Meta,
    good_scrapes: u64,
    in_outage: bool,
    /// The first write that failed, which ends the recording.
    broken: Option<io::Error>,
}

impl Recorder {
    /// Takes only a folder that is new or empty.
    pub fn create(
        folder: &Path,
        setup: &Setup,
        description: &Description,
        now: Nanos,
    ) -> Result<Self, RecordError> {
        let claim = || {
            fs::create_dir_all(folder)?;
            if folder.read_dir()?.next().is_some() {
                return Err(io::Error::other("it is not empty, and nothing is ever overwritten"));
            }
            // Of two recorders that start together, only one makes this file.
            File::create_new(folder.join(INDEX)).map(drop)
        };
        claim().map_err(|cause| RecordError::Create { folder: printable(folder), cause })?;
        let meta = Meta {
            format: FORMAT,
            recorder: concat!("infertap ", env!("CARGO_PKG_VERSION")),
            target: description.label(),
            interval_ms: setup.settings.scrape.interval.as_millis(),
            server: None,
            version: None,
            complete: false,
            scrape_count: 0,
            trace_count: 0,
            refused_traces: 0,
            failed_scrapes: 0,
            outages: Vec::new(),
        };
        let target =
            Target::new(description, setup, Cadence::Steady, setup.engine(&description.settings, now));
        let mut recorder =
            Self { folder: folder.to_owned(), target, meta, good_scrapes: 0, in_outage: false, broken: None };
        recorder.attempt(Self::write_meta);
        Ok(recorder)
    }

    /// Returns a line on what was saved. A recording that holds nothing is taken away again.
    pub fn finish(mut self) -> Result<String, RecordError> {
        let saved = self.progress();
        let folder = printable(&self.folder);
        if self.meta.scrape_count + self.meta.trace_count == 0 && self.broken.is_none() {
            self.discard();
        } else {
            self.meta.complete = self.broken.is_none();
            self.attempt(Self::write_meta);
        }
        match self.broken {
            Some(cause) => Err(RecordError::Write { folder, cause, saved }),
            None if self.good_scrapes == 0 => Err(RecordError::NoGoodScrape),
            None => Ok(format!("{folder}: {saved}")),
        }
    }

    /// Empties the folder, which held nothing before, so that the next try can use it. If that fails, the only
    /// harm is that the next try asks for a new folder.
    pub fn discard(&self) {
        for name in [INDEX, META, VERSION] {
            fs::remove_file(self.folder.join(name)).ok();
        }
        for name in [SCRAPES, TRACES] {
            fs::remove_dir_all(self.folder.join(name)).ok();
        }
    }

    fn count_failure(&mut self, reason: &'static str, now: Nanos) {
        self.meta.failed_scrapes += 1;
        let outages = &mut self.meta.outages;
        if self.in_outage
            && let Some(outage) = outages.last_mut()
            && outage.reason == reason
        {
            outage.scrapes += 1;
            return;
        }
        self.in_outage = outages.len() < MAX_LISTED_OUTAGES;
        if self.in_outage {
            outages.push(Outage { unix_ms: now / MILLISECOND, scrapes: 1, reason });
            self.attempt(Self::write_meta);
        }
    }

    fn write_page(&mut self, page: Page, now: Nanos) -> io::Result<()> {
        let file = format!("{SCRAPES}/{:04}.prom", self.meta.scrape_count);
        append(&self.folder, &file, page.body, page.content_type, now)?;
        self.meta.scrape_count += 1;
        Ok(())
    }

    /// Writes, unless an earlier write has failed.
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.broken.is_none() {
            self.broken = write(self).err();
        }
    }

    fn write_meta(&mut self) -> io::Result<()> {
        let recognition = self.target.engine.recognition();
        self.meta.server = recognition.server().map(str::to_owned);
        self.meta.version = recognition.server_version().map(str::to_owned);
        self.replace(META, &serde_json::to_vec_pretty(&self.meta)?)
    }

    fn replace(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let draft = self.folder.join(format!(".{name}"));
        fs::write(&draft, [content, b"\n"].concat())?;
        fs::rename(draft, self.folder.join(name))
    }
}

/// Writes `file` under `folder`, then its line in that folder's index.
fn append(folder: &Path, file: &str, content: &[u8], content_type: &str, now: Nanos) -> io::Result<()> {
    let path = folder.join(file);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    fs::write(path, content)?;
    let line = json!({"file": file, "unix_ms": now / MILLISECOND, "content_type": content_type});
    File::options()
        .append(true)
        .create(true)
        .open(folder.join(INDEX))?
        .write_all(format!("{line}\n").as_bytes())
}

fn printable(path: &Path) -> String {
    Printable(&path.to_string_lossy()).to_string()
}

impl Sink for Recorder {
    fn target(&self) -> &Target {
        &self.target
    }

    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Next {
        let page = scrape.page.as_ref().ok().copied();
        let next = self.target.handle_scrape(scrape, now);
        // An empty or cut page belongs in a bug report. A login page or an error's text does not.
        if let Some(page) = page
            && !matches!(next.outcome, Err(ScrapeError::Page(PageError::Foreign(_))))
        {
            self.attempt(|this| this.write_page(page, now));
        }
        match &next.outcome {
            Ok(scraped) => {
                self.good_scrapes += 1;
                if std::mem::take(&mut self.in_outage) || scraped.reshaped {
                    self.attempt(Self::write_meta);
                }
            }
            Err(error) => self.count_failure(error.reason(), now),
        }
        next
    }

    fn handle_version(&mut self, version: Option<String>) {
        if let Some(version) = &version {
            let content = json!({"version": version}).to_string();
            self.attempt(|this| this.replace(VERSION, content.as_bytes()));
        }
        self.target.handle_version(version);
    }

    fn handle_arrival(&mut self, arrival: Arrival, now: Nanos) {
        match arrival {
            Arrival::Spans { protobuf, .. } => self.attempt(|this| {
                let file = format!("{:04}.pb", this.meta.trace_count);
                append(&this.folder.join(TRACES), &file, &protobuf, "application/x-protobuf", now)?;
                this.meta.trace_count += 1;
                Ok(())
            }),
            Arrival::Refused(refusal) => {
                self.meta.refused_traces += 1;
                if self.meta.refused_traces == 1 {
                    tracing::warn!("spans are refused: {}", Printable(&refusal.to_string()));
                }
            }
            Arrival::Displaced => {}
        }
    }

    fn awaits_spans(&self) -> bool {
        self.is_healthy() && self.good_scrapes > 0
    }

    fn is_healthy(&self) -> bool {
        self.broken.is_none()
    }

    fn progress(&self) -> String {
        let Meta { scrape_count, failed_scrapes, trace_count, .. } = self.meta;
        let mut line = format!("{scrape_count} scrapes");
        for (count, what) in [(failed_scrapes, "failed"), (trace_count, "batches of spans")] {
            if count > 0 {
                line += &format!(", {count} {what}");
            }
        }
        line
    }
}
