//! Recordings on disk, read one file at a time.

use std::fs::File;
use std::io::{self, Read};
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;

use super::index::{self, Entry, Index, without_bom};
use super::problem::Problem;
use crate::config::Limits;
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::spans::receive::decode_traces;

/// The newest `format` in `meta.json` that can be read.
pub const FORMAT: u64 = 1;
/// Saved scrapes carry no time. A fixed one, 2026-01-01, makes the same files give the same output.
const SAVED_SCRAPES_START: Nanos = 1_767_225_600 * SECOND;
/// How long after the end of an excerpt the spans of its requests are still looked for.
const LATE_SPANS: Nanos = 30 * SECOND;
const MAX_HINT_BYTES: usize = 1 << 20;
const MAX_VERSION_CHARS: usize = 64;

#[derive(Debug)]
pub struct Event {
    pub time: Nanos,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Scrape {
        path: PathBuf,
        content_type: String,
        body: Vec<u8>,
    },
    /// A scrape that failed as it was recorded, or whose file cannot be read now.
    Failure(Option<Problem>),
    Traces(ExportTraceServiceRequest),
}

type Entries = Peekable<Box<dyn Iterator<Item = Result<Entry, Problem>>>>;

fn entries(source: impl Iterator<Item = Result<Entry, Problem>> + 'static) -> Entries {
    (Box::new(source) as Box<dyn Iterator<Item = _>>).peekable()
}

/// Yields its events in time order. A problem costs only the line or file that it names.
pub struct Recording {
    pub(super) folder: Option<PathBuf>,
    version: Option<String>,
    scrapes: Entries,
    traces: Entries,
    time: Nanos,
    is_whole: bool,
    max_body_bytes: usize,
    max_trace_bytes: usize,
}

impl Recording {
    /// One recording folder, or any number of saved scrapes.
    pub fn of_paths(paths: &[PathBuf], limits: &Limits) -> Result<Self, Problem> {
        match (paths, paths.iter().find(|path| path.is_dir())) {
            ([_], Some(folder)) => Self::open(folder, limits),
            (_, Some(folder)) => Err(Problem::at(folder, "is a folder; give one recording, or only files")),
            (_, None) => Self::of_saved_scrapes(paths, limits),
        }
    }

    pub fn open(folder: &Path, limits: &Limits) -> Result<Self, Problem> {
        let format = hint(folder, "meta.json", "format").and_then(|format| format.as_f64());
        if let Some(format) = format.filter(|format| *format > FORMAT as f64) {
            let newer = format!("has format {format}, and this release reads {FORMAT}; upgrade infertap");
            return Err(Problem::at(&folder.join("meta.json"), newer));
        }
        if folder.is_dir() && !folder.join(index::NAME).exists() {
            let what = "has no index.jsonl; give a folder from `infertap record`, or name the scrapes' files";
            return Err(Problem::at(folder, what));
        }
        let version = hint(folder, "version.json", "version");
        Ok(Self {
            folder: Some(folder.to_owned()),
            version: version
                .and_then(|value| Some(value.as_str()?.chars().take(MAX_VERSION_CHARS).collect())),
            ..Self::of(entries(Index::open(folder, folder)?), limits)
        })
    }

    /// Takes the files as 1 s apart; `-` is standard input.
    fn of_saved_scrapes(paths: &[PathBuf], limits: &Limits) -> Result<Self, Problem> {
        let mut scrapes = Vec::new();
        for (second, path) in (0..).zip(paths) {
            if is_archive(path) {
                let what = "is an archive; unpack it, as with `tar xf` or `unzip`, and give the folder";
                return Err(Problem::at(path, what));
            }
            if path != Path::new("-") {
                path.metadata().map_err(|error| Problem::unreadable(path, &error))?;
            }
            let time = SAVED_SCRAPES_START + second * SECOND;
            scrapes.push(Ok(Entry { time, file: Some(path.clone()), content_type: String::new() }));
        }
        Ok(Self::of(entries(scrapes.into_iter()), limits))
    }

    fn of(scrapes: Entries, limits: &Limits) -> Self {
        Self {
            folder: None,
            version: None,
            scrapes,
            traces: entries(std::iter::empty()),
            time: 0,
            is_whole: true,
            max_body_bytes: limits.max_body_bytes,
            max_trace_bytes: limits.max_span_request_bytes,
        }
    }

    pub fn has_traces(&self) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.join("traces").join(index::NAME).exists())
    }

    /// Also yields what is in `traces/`, where there is such a folder.
    pub fn with_traces(mut self) -> Result<Self, Problem> {
        if self.has_traces()
            && let Some(folder) = &self.folder
        {
            self.traces = entries(Index::open(&folder.join("traces"), folder)?);
        }
        Ok(self)
    }

    /// When the first scrape was made.
    pub fn start(&mut self) -> Option<Nanos> {
        Some(self.scrapes.peek()?.as_ref().ok()?.time)
    }

    /// Whether no scrape is left to yield.
    pub fn is_empty(&mut self) -> bool {
        self.scrapes.peek().is_none()
    }

    /// Yields only the scrapes of these times, and the spans that can belong to them.
    pub fn excerpt(self, times: RangeInclusive<Nanos>) -> Self {
        let only = |source: Entries, times: RangeInclusive<Nanos>| {
            entries(source.filter(move |entry| entry.as_ref().map_or(true, |it| times.contains(&it.time))))
        };
        Self {
            scrapes: only(self.scrapes, times.clone()),
            traces: only(self.traces, *times.start()..=times.end().saturating_add(LATE_SPANS)),
            is_whole: false,
            ..self
        }
    }

    /// Whether any spans are still to be yielded.
    pub(super) fn yields_spans(&mut self) -> bool {
        self.traces.peek().is_some()
    }

    /// What the server answered on its version route.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// How many scrapes the recorder says had failed. That says nothing of an excerpt.
    pub fn failed_scrapes(&self) -> u64 {
        let noted = || hint(self.folder.as_ref()?, "meta.json", "failed_scrapes")?.as_u64();
        noted().filter(|_| self.is_whole).unwrap_or_default()
    }

    fn scrape(&self, Entry { file, content_type, .. }: Entry) -> Content {
        let Some(path) = file else { return Content::Failure(None) };
        match read(&path, self.max_body_bytes, "limits.max_body_bytes") {
            Ok(body) => Content::Scrape { path, content_type, body },
            Err(problem) => Content::Failure(Some(problem)),
        }
    }

    fn traces(&self, path: &Path) -> Result<Content, Problem> {
        let bytes = read(path, self.max_trace_bytes, "limits.max_span_request_bytes")?;
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        decode_traces(&bytes, is_json).map(Content::Traces).map_err(|refusal| Problem::at(path, refusal))
    }
}

impl Iterator for Recording {
    type Item = Result<Event, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let due =
            |entries: &mut Entries| entries.peek().map(|entry| entry.as_ref().map_or(0, |entry| entry.time));
        let (scrape_due, traces_due) = (due(&mut self.scrapes), due(&mut self.traces));
        let is_scrape = traces_due.is_none_or(|traces| scrape_due.is_some_and(|scrape| scrape <= traces));
        let entry = if is_scrape { self.scrapes.next() } else { self.traces.next() }?;
        Some(entry.and_then(|entry| {
            // The recorder's clock may have been set back.
            self.time = entry.time.max(self.time.saturating_add(1));
            let content = match &entry.file {
                Some(path) if !is_scrape => self.traces(path)?,
                None if !is_scrape => Content::Traces(ExportTraceServiceRequest::default()),
                _ => self.scrape(entry),
            };
            Ok(Event { time: self.time, content })
        }))
    }
}

fn is_archive(path: &Path) -> bool {
    const ENDINGS: [&str; 9] = ["tar", "tgz", "gz", "txz", "xz", "zst", "bz2", "zip", "7z"];
    let has_ending = |ending: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    path.is_file() && ENDINGS.iter().any(has_ending)
}

/// A key of one of the optional JSON files, which are only hints.
fn hint(folder: &Path, name: &str, key: &str) -> Option<serde_json::Value> {
    let bytes = read(&index::within(folder, &folder.join(name)).ok()?, MAX_HINT_BYTES, "").ok()?;
    Some(serde_json::from_slice::<serde_json::Value>(without_bom(&bytes)).ok()?.get_mut(key)?.take())
}

fn read(path: &Path, max_bytes: usize, setting: &str) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    let cap = (max_bytes as u64).saturating_add(1);
    let read = if path == Path::new("-") {
        io::stdin().take(cap).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(cap).read_to_end(&mut bytes))
    };
    if read.map_err(|error| Problem::unreadable(path, &error))? > max_bytes {
        return Err(Problem::at(path, format_args!("is over {max_bytes} bytes; raise {setting} to read it")));
    }
    Ok(bytes)
}
