//! Schema files in, checked schemas out. Each file adds to what the files before it said.

mod families;
mod file;
mod metrics;
mod server;

use serde::de::DeserializeOwned;
use serde_saphyr::Spanned;

use self::file::{File, Header};
use self::metrics::Metrics;
use super::facts::{Patterns, Variant};
use super::version::Range;
use super::{Schema, SchemaError};
use crate::model::text::Printable;

const FORMAT: u32 = 1;

struct Mistake {
    line: u64,
    reason: String,
}

impl Mistake {
    fn at<T>(place: &Spanned<T>, reason: impl Into<String>) -> Self {
        Self { line: place.referenced.line(), reason: reason.into() }
    }

    fn in_file(self, path: &str) -> SchemaError {
        SchemaError(format!("{}:{}: {}", Printable(path), self.line.max(1), Printable(&self.reason)))
    }
}

/// For `map_err`: blames the line of `place`.
fn at<T>(place: &Spanned<T>) -> impl Fn(String) -> Mistake {
    move |reason| Mistake::at(place, reason)
}

#[derive(Default)]
pub struct Loader {
    /// Each with the error to give if no file ever says how to tell its pages.
    schemas: Vec<(Schema, SchemaError)>,
    metrics: Metrics,
    runtime: Vec<Patterns>,
}

impl Loader {
    pub fn add(&mut self, path: &str, text: &str) -> Result<(), SchemaError> {
        read(text).and_then(|file| self.apply(path, file)).map_err(|mistake| mistake.in_file(path))
    }

    fn apply(&mut self, path: &str, mut file: File) -> Result<(), Mistake> {
        for (name, metric) in std::mem::take(&mut file.metrics.0) {
            self.metrics.define(&name.value, metric).map_err(at(&name))?;
        }
        self.runtime.extend(Some(std::mem::take(&mut file.runtime)).filter(|patterns| !patterns.is_empty()));
        let Some(server) = file.server.take() else {
            let reason = "`server` is missing; only `metrics` and `runtime` apply without it".to_owned();
            return if file.describes_a_server() { Err(Mistake { line: 1, reason }) } else { Ok(()) };
        };
        if !self.schemas.iter().any(|(schema, _)| schema.server == server.value) {
            server::check_name(&server.value).map_err(at(&server))?;
            let reason =
                format!("the new server {} needs `signs`, or a prefix to tell its pages by", server.value);
            let schema = Schema { server: server.value.clone(), ..Schema::default() };
            self.schemas.push((schema, Mistake::at(&server, reason).in_file(path)));
        }
        let Some((schema, _)) = self.schemas.iter_mut().find(|(schema, _)| schema.server == server.value)
        else {
            return Ok(());
        };
        server::describe(schema, &mut file)?;
        families::add(schema, &mut self.metrics, file.sections)?;
        server::add_clues(&mut schema.facts, file.clues)?;
        self.metrics.derive(schema, file.derived)
    }

    pub fn finish(self) -> Result<(Vec<Schema>, Vec<Patterns>), SchemaError> {
        let mut schemas = Vec::new();
        for (mut schema, unrecognisable) in self.schemas {
            let facts = &mut schema.facts;
            if facts.signs.is_empty() {
                facts.signs.push(server::sign_of(&facts.prefixes).ok_or(unrecognisable)?);
            }
            if facts.title.is_empty() {
                facts.title.clone_from(&schema.server);
            }
            if facts.prefixes.is_empty() {
                facts.prefixes.push(String::new());
            }
            if facts.variants.iter().all(|variant| variant.prefix.is_some()) {
                let (expects, with) = Default::default();
                facts.variants.push(Variant {
                    name: String::new(),
                    life: Range::ALL,
                    usual: Range::ALL,
                    prefix: None,
                    expects,
                    with,
                });
            }
            facts.families.shrink_to_fit();
            self.metrics.settle(&mut schema.metrics);
            schemas.push(schema);
        }
        Ok((schemas, self.runtime))
    }
}

fn read(text: &str) -> Result<File, Mistake> {
    let file = parse::<File>(text);
    if file.as_ref().is_ok_and(|file| file.format == Some(FORMAT)) {
        return file;
    }
    match parse::<Header>(text) {
        Ok(Header { format }) if format.value != FORMAT => {
            Err(Mistake::at(&format, format!("this infertap reads `format: {FORMAT}`, not {}", format.value)))
        }
        _ => file.and(Err(Mistake { line: 1, reason: format!("`format: {FORMAT}` is missing") })),
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    serde_saphyr::from_str(text).map_err(|error| {
        let reason = error.without_snippet().to_string();
        let reason = reason.rsplit_once(" at line ").map_or(reason.as_str(), |(reason, _)| reason);
        Mistake { line: error.location().map_or(1, |location| location.line()), reason: reason.to_owned() }
    })
}

/// OpenTelemetry's rule for instrument names, which suits attribute keys as well.
fn check_name(what: &str, name: &str) -> Result<(), String> {
    let legal = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.len() <= 255
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-/".contains(letter));
    legal.then_some(()).ok_or_else(|| {
        format!("{name:?} is not a legal {what} name: start with a letter, then use up to 254 letters, digits and `_.-/`")
    })
}
