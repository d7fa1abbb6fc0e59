//! Schema files in, checked schemas out. Each file adds to what the files before it said.

mod derived;
mod error;
mod families;
mod file;
mod labels;
mod metrics;
mod names;
mod server;
mod stall;

use serde::de::DeserializeOwned;
use serde_saphyr::Spanned;

use self::error::{LineError, at};
use self::file::{File, Header};
use self::metrics::Metrics;
use super::facts::{Patterns, Variant};
use super::old_names::OldSchemas;
use super::version::Range;
use super::{Schema, SchemaError};

const FORMAT: u32 = 1;

#[derive(Default)]
pub struct Loader {
    /// Each with the error to give if no file ever says how to recognise its pages.
    schemas: Vec<(Schema, SchemaError)>,
    metrics: Metrics,
    runtime: Vec<Patterns>,
}

impl Loader {
    pub fn add_built_in(&mut self, path: &str, text: &str) -> Result<(), SchemaError> {
        read(text).and_then(|file| self.apply(path, file)).map_err(|error| error.in_file(path))
    }

    /// Adds a user's file. A whole schema takes the place of a built-in one that is newer than release
    /// 0.1.0, since it may have been written when there was none. It inherits the signs of a stall, which that
    /// release had no way to state.
    pub fn add_users(&mut self, path: &str, text: &str, old: &mut OldSchemas) -> Result<(), SchemaError> {
        let file = read(text).map_err(|error| error.in_file(path))?;
        if let Some(Spanned { value: server, .. }) = &file.server {
            let known = self.schemas.iter_mut().find(|(schema, _)| schema.server == *server);
            let is_users_own = known.is_none() || old.has(server) || file.stands_alone();
            if let Some((built_in, _)) = known
                && !old.has(server)
                && file.stands_alone()
            {
                let Schema { server, stall, sign_rules, .. } = std::mem::take(built_in);
                *built_in = Schema { server, stall, sign_rules, ..Schema::default() };
            }
            if is_users_own {
                let families = file.sections.iter().flat_map(|section| &section.families.0);
                old.add(server, &file.prefixes, families.map(|(name, _)| name.value.as_str()));
            }
        }
        self.apply(path, file).map_err(|error| error.in_file(path))
    }

    fn apply(&mut self, path: &str, mut file: File) -> Result<(), LineError> {
        for (name, metric) in std::mem::take(&mut file.metrics.0) {
            self.metrics.define(&name.value, metric).map_err(at(&name))?;
        }
        if !file.runtime.is_empty() {
            self.runtime.push(std::mem::take(&mut file.runtime));
        }
        let Some(server) = file.server.take() else {
            let reason = "`server` is missing; only `metrics` and `runtime` apply without it".to_owned();
            return if file.describes_a_server() { Err(LineError { line: 1, reason }) } else { Ok(()) };
        };
        if !self.schemas.iter().any(|(schema, _)| schema.server == server.value) {
            names::check_server_name(&server.value).map_err(at(&server))?;
            let reason =
                format!("the new server {} needs `signs`, or a prefix to tell its pages by", server.value);
            let schema = Schema { server: server.value.clone(), ..Schema::default() };
            self.schemas.push((schema, LineError::at(&server, reason).in_file(path)));
        }
        let Some((schema, _)) = self.schemas.iter_mut().find(|(schema, _)| schema.server == server.value)
        else {
            return Ok(());
        };
        labels::of_server(&mut schema.labels, &file).map_err(at(&server))?;
        server::describe(schema, &mut file)?;
        families::add(schema, &mut self.metrics, file.sections)?;
        server::add_clues(&mut schema.facts, file.clues)?;
        stall::add(schema, &file.stall.unwrap_or_default())?;
        derived::add(schema, &self.metrics, file.inputs, file.derived)
    }

    /// Fills in what no file said. Returns the schemas, and the patterns of the runtime group.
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
                facts.variants.push(Variant {
                    name: String::new(),
                    life: Range::ALL,
                    usual: Range::ALL,
                    prefix: None,
                    expects: Patterns::default(),
                    with: Patterns::default(),
                });
            }
            facts.families.shrink_to_fit();
            self.metrics.add_saturation(&mut schema.metrics);
            self.metrics.apply_last_definitions(&mut schema.metrics);
            schemas.push(schema);
        }
        Ok((schemas, self.runtime))
    }
}

/// Parses a file. A wrong `format` is reported ahead of any other error, since it would explain them.
fn read(text: &str) -> Result<File, LineError> {
    let file = parse::<File>(text);
    if file.as_ref().is_ok_and(|file| file.format == Some(FORMAT)) {
        return file;
    }
    match parse::<Header>(text) {
        Ok(Header { format }) if format.value != FORMAT => Err(LineError::at(
            &format,
            format!("this infertap reads `format: {FORMAT}`, not {}", format.value),
        )),
        _ => file.and(Err(LineError { line: 1, reason: format!("`format: {FORMAT}` is missing") })),
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, LineError> {
    serde_saphyr::from_str(text).map_err(|error| {
        let reason = error.without_snippet().to_string();
        let reason = reason.rsplit_once(" at line ").map_or(reason.as_str(), |(reason, _)| reason);
        LineError { line: error.location().map_or(1, |location| location.line()), reason: reason.to_owned() }
    })
}
