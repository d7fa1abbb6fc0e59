//! The settings file, in YAML, JSON or TOML.
//!
//! The formats are our own because `config`'s turn `0.10` into 0.1, and give no line for a value.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use config::{Format, Map, Value, ValueKind};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::yaml::{self, SyntaxError};
use crate::config::diagnostics::Diagnostics;
use crate::config::key::Key;

const MAX_BYTES: u64 = 4 << 20;
/// The TOML parser holds every token, blank lines and comments included.
const MAX_TOML_TOKENS: usize = 10 * yaml::MAX_NODES;

type Parsed = Result<Map<String, Value>, Box<dyn Error + Send + Sync>>;

/// A file that cannot be read is reported, and sets nothing.
pub fn read(path: &Path, diagnostics: &Diagnostics) -> Map<String, Value> {
    let name = path.to_string_lossy().into_owned();
    let text = match read_text(path) {
        Ok(text) => text,
        Err(error) => {
            diagnostics.error(&Key::default(), &name, error);
            return Map::new();
        }
    };
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let format: &dyn Format = if is_toml { &Toml } else { &Yaml { diagnostics } };
    format.parse(Some(&name), text.trim_start_matches('\u{feff}')).unwrap_or_else(|error| {
        diagnostics.other_error(error);
        Map::new()
    })
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("cannot be read: {0}; check --config or INFERTAP_CONFIG")]
    Io(#[from] io::Error),
    #[error("is larger than 4MiB; check that it is the settings file")]
    TooLarge,
    #[error("is not UTF-8 text; save it as UTF-8")]
    NotText,
}

fn read_text(path: &Path) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(ReadError::TooLarge);
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(ReadError::NotText),
    }
}

/// YAML, and so JSON.
struct Yaml<'a> {
    diagnostics: &'a Diagnostics,
}

impl Format for Yaml<'_> {
    fn parse(&self, name: Option<&String>, text: &str) -> Parsed {
        let name = name.map_or("", String::as_str);
        let root = yaml::parse(text, &|line| origin(name, line), &Key::default(), self.diagnostics);
        match root.map_err(|error| with_pasting_hint(error, text))?.kind {
            ValueKind::Table(entries) => Ok(entries),
            ValueKind::Nil => {
                self.diagnostics.warn(&Key::default(), name, "is empty, and sets nothing");
                Ok(Map::new())
            }
            _ => {
                let problem = "holds no `key: value` lines; write YAML or JSON, or name a TOML file *.toml";
                Err(SyntaxError { origin: name.to_owned(), problem: problem.to_owned() }.into())
            }
        }
    }
}

struct Toml;

impl Format for Toml {
    fn parse(&self, name: Option<&String>, text: &str) -> Parsed {
        let name = name.map_or("", String::as_str);
        if is_too_much_toml(text) {
            return Err(
                SyntaxError { origin: name.to_owned(), problem: yaml::TOO_MANY_NODES.to_owned() }.into()
            );
        }
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let origin_at = |offset: usize| origin(name, line_ends.partition_point(|end| *end < offset) + 1);
        match DeTable::parse(text) {
            Ok(table) => Ok(toml_table(table.get_ref(), &origin_at)),
            Err(error) => {
                let origin = error.span().map_or_else(|| name.to_owned(), |span| origin_at(span.start));
                let problem = format!("{}; check the quotes and brackets there", error.message());
                Err(with_pasting_hint(SyntaxError { origin, problem }, text).into())
            }
        }
    }
}

/// Counts with the lexer, which holds nothing, before the parser builds its tree.
fn is_too_much_toml(text: &str) -> bool {
    let mut tokens = 0;
    let mut nodes = 0;
    for token in toml_parser::Source::new(text).lex() {
        tokens += 1;
        nodes += match token.kind() {
            TokenKind::Whitespace | TokenKind::Newline | TokenKind::Comment | TokenKind::Comma => 0,
            TokenKind::Equals | TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => 0,
            _ => yaml::nodes_in(text.get(token.span().start()..token.span().end()).unwrap_or_default()),
        };
    }
    tokens > MAX_TOML_TOKENS || nodes > yaml::MAX_NODES
}

fn toml_table(table: &DeTable<'_>, origin_at: &dyn Fn(usize) -> String) -> Map<String, Value> {
    table.iter().map(|(name, value)| (name.get_ref().to_string(), toml_value(value, origin_at))).collect()
}

fn toml_value(value: &Spanned<DeValue<'_>>, origin_at: &dyn Fn(usize) -> String) -> Value {
    let kind = match value.get_ref() {
        DeValue::String(text) => ValueKind::String(text.to_string()),
        DeValue::Integer(number) => ValueKind::String(number.to_string()),
        DeValue::Float(number) => ValueKind::String(number.as_str().to_owned()),
        DeValue::Boolean(switch) => ValueKind::String(switch.to_string()),
        DeValue::Datetime(time) => ValueKind::String(time.to_string()),
        DeValue::Array(items) => {
            ValueKind::Array(items.iter().map(|item| toml_value(item, origin_at)).collect())
        }
        DeValue::Table(table) => ValueKind::Table(toml_table(table, origin_at)),
    };
    Value::new(Some(&origin_at(value.span().start)), kind)
}

fn origin(file_name: &str, line: usize) -> String {
    format!("{file_name}, line {line}")
}

/// Adds a cause that the parser's own message does not reveal.
fn with_pasting_hint(mut error: SyntaxError, text: &str) -> SyntaxError {
    let begins_a_line = |mark: &str| text.lines().any(|line| line.trim_start().starts_with(mark));
    if begins_a_line("```") {
        error.problem += ", and remove the code fence";
    } else if begins_a_line("//") {
        error.problem += ", and begin comments with # in place of //";
    } else if text.contains('\u{a0}') {
        error.problem += ", and replace the file's no-break spaces with plain ones";
    }
    error
}
