//! The settings file, from disk to a tree.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::tree::{Node, Source, Typed};
use super::yaml::{self, Unreadable};

const MAX_BYTES: u64 = 4 << 20;

pub fn read(path: &Path) -> Result<Node, Unreadable> {
    let source = Source::File { name: path.to_string_lossy().into(), line: 0 };
    let refuse = |problem: String| Unreadable { source: source.clone(), problem };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("cannot be read: {error}; check --config or INFERTAP_CONFIG")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse("is larger than 4MiB; check that it is the settings file".into()));
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| refuse("is not UTF-8 text; save it as UTF-8".into()))?;
    let text = text.trim_start_matches('\u{feff}');
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let parsed = if is_toml { parse_toml(text, &source) } else { yaml::parse(text, &source) };
    let root = parsed.map_err(|error| Unreadable { problem: error.problem + pasting_hint(text), ..error })?;
    match root.typed {
        Typed::Nothing | Typed::Map(_) => Ok(root),
        _ => {
            Err(refuse("holds no `key: value` lines; write YAML or JSON, or name a TOML file *.toml".into()))
        }
    }
}

/// Causes that a parser's own message does not reveal.
fn pasting_hint(text: &str) -> &'static str {
    let begins_a_line = |mark: &str| text.lines().any(|line| line.trim_start().starts_with(mark));
    if begins_a_line("```") {
        ", and remove the code fence"
    } else if begins_a_line("//") {
        ", and begin comments with # in place of //"
    } else if text.contains('\u{a0}') {
        ", and replace the file's no-break spaces with plain ones"
    } else {
        ""
    }
}

fn parse_toml(text: &str, source: &Source) -> Result<Node, Unreadable> {
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let at = |offset: usize| source.at(line_ends.partition_point(|end| *end < offset) + 1);
    let root = DeValue::Table(
        DeTable::parse(text)
            .map_err(|error| Unreadable {
                source: error.span().map_or_else(|| source.clone(), |span| at(span.start)),
                problem: format!("{}; check the quotes and brackets there", error.message()),
            })?
            .into_inner(),
    );
    Ok(Node::new(from_toml(&root, &at), source))
}

fn from_toml(value: &DeValue<'_>, at: &impl Fn(usize) -> Source) -> Typed {
    let node = |value: &Spanned<DeValue<'_>>| Node {
        typed: from_toml(value.get_ref(), at),
        source: at(value.span().start),
    };
    match value {
        DeValue::String(text) => Typed::Text(text.to_string()),
        DeValue::Integer(number) => Typed::Text(number.to_string()),
        DeValue::Float(number) => Typed::Text(number.as_str().to_owned()),
        DeValue::Boolean(switch) => Typed::Text(switch.to_string()),
        DeValue::Datetime(time) => Typed::Text(time.to_string()),
        DeValue::Array(items) => Typed::List(items.iter().map(node).collect()),
        DeValue::Table(table) => {
            Typed::Map(table.iter().map(|(name, value)| (name.get_ref().to_string(), node(value))).collect())
        }
    }
}
