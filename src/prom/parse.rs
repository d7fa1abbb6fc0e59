//! A line parser for the Prometheus text format and OpenMetrics. It borrows from the body and allocates only
//! to unescape.

use std::borrow::Cow;

/// An `f64` holds every whole number of up to this many digits exactly.
const MAX_EXACT_DIGITS: usize = 15;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Counter,
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Info,
}

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    /// A blank line, a comment, or metadata that we do not use.
    Other,
    Type(&'a str, Type),
    Help(&'a str, &'a str),
    Sample(Sample<'a>),
    Bad,
}

#[derive(Debug, PartialEq)]
pub struct Sample<'a> {
    pub name: &'a str,
    /// The name and labels as written: the start of the line.
    pub series: &'a str,
    /// `None` when what follows the series is not a number.
    pub value: Option<f64>,
    /// What follows the opening brace; already known to be well formed.
    labels: &'a str,
}

impl<'a> Sample<'a> {
    pub fn labels(&self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> + use<'a> {
        let mut rest = self.labels;
        std::iter::from_fn(move || {
            loop {
                match next_item(&mut rest)? {
                    Item::Label(key, value) => return Some((unescape(key), unescape(value))),
                    Item::Name(_) => {}
                    Item::End => return None,
                }
            }
        })
    }

    pub fn label(&self, name: &str) -> Option<Cow<'a, str>> {
        self.labels().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}

/// The body's lines, without a byte-order mark or the white space around them.
pub fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    std::iter::from_fn(move || {
        // This also skips the newline before, and any blank lines.
        let start = rest.trim_ascii_start();
        let line;
        (line, rest) = start.split_at(memchr::memchr(b'\n', start).unwrap_or(start.len()));
        (!line.is_empty()).then(|| line.trim_ascii_end())
    })
}

/// The unquoted name that a sample line starts with; empty if there is none.
pub fn name_of(line: &[u8]) -> &[u8] {
    let end = memchr::memchr3(b'{', b' ', b'\t', line).unwrap_or(line.len());
    line.get(..end).unwrap_or_default()
}

/// Rust's parser already takes `NaN`, `Nan`, `+Inf` and `Infinity` in any case.
pub fn parse_number(text: &[u8]) -> Option<f64> {
    whole_number(text).or_else(|| std::str::from_utf8(text).ok()?.parse().ok())
}

/// A fast path for `123` and `123.0`, since most samples are counts.
fn whole_number(text: &[u8]) -> Option<f64> {
    let digits = text.strip_suffix(b".0").unwrap_or(text);
    if !(1..=MAX_EXACT_DIGITS).contains(&digits.len()) {
        return None;
    }
    let mut number = 0;
    for digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        number = number * 10 + i64::from(digit - b'0');
    }
    Some(number as f64)
}

pub fn parse_line(line: &[u8]) -> Line<'_> {
    match (std::str::from_utf8(line), line.first()) {
        (Ok(line), Some(b'#')) => parse_comment(line).unwrap_or(Line::Other),
        (Err(_), Some(b'#')) | (_, None) => Line::Other,
        (Ok(line), _) => parse_sample(line).map_or(Line::Bad, Line::Sample),
        (Err(_), _) => Line::Bad,
    }
}

fn parse_comment(line: &str) -> Option<Line<'_>> {
    let mut rest = line.strip_prefix('#')?.trim_ascii_start();
    let keyword = take_bare(&mut rest)?;
    rest = rest.trim_ascii_start();
    let name = take_quoted(&mut rest).or_else(|| take_bare(&mut rest))?;
    let text = rest.trim_ascii();
    let kind = match (keyword, text) {
        ("HELP", _) => return Some(Line::Help(name, text)),
        ("TYPE", "counter") => Type::Counter,
        ("TYPE", "gauge" | "stateset") => Type::Gauge,
        ("TYPE", "histogram") => Type::Histogram,
        ("TYPE", "gaugehistogram") => Type::GaugeHistogram,
        ("TYPE", "summary") => Type::Summary,
        ("TYPE", "info") => Type::Info,
        _ => return None,
    };
    Some(Line::Type(name, kind))
}

fn parse_sample(line: &str) -> Option<Sample<'_>> {
    let mut rest = line;
    let mut name = take_bare(&mut rest);
    let mut labels = "}";
    if let Some(inside) = rest.trim_ascii_start().strip_prefix('{') {
        labels = inside;
        rest = inside;
        loop {
            match next_item(&mut rest)? {
                Item::Label(..) => {}
                Item::Name(quoted) if name.is_none() && !quoted.is_empty() => name = Some(quoted),
                Item::Name(_) => return None,
                Item::End => break,
            }
        }
    } else if !rest.starts_with([' ', '\t']) {
        return None;
    }
    let series = line.get(..line.len() - rest.len())?;
    // After the value may come a timestamp, then an exemplar. The scrape's own time is used.
    let mut words =
        rest.split('#').next()?.split_ascii_whitespace().map(|word| parse_number(word.as_bytes()));
    let value = words.next().flatten();
    let tail_is_valid = words.next().is_none_or(|timestamp| timestamp.is_some()) && words.next().is_none();
    let value = if tail_is_valid { value } else { None };
    Some(Sample { name: name?, series, value, labels })
}

/// What can come next between a sample's braces.
enum Item<'a> {
    Label(&'a str, &'a str),
    /// A quoted metric name, which stands among the labels.
    Name(&'a str),
    End,
}

fn next_item<'a>(rest: &mut &'a str) -> Option<Item<'a>> {
    *rest = rest.trim_ascii_start();
    if take_char(rest, '}') {
        return Some(Item::End);
    }
    let quoted = take_quoted(rest);
    let key = quoted.or_else(|| take_bare(rest))?;
    let item = if take_char(rest, '=') {
        *rest = rest.trim_ascii_start();
        Item::Label(key, take_quoted(rest)?)
    } else {
        Item::Name(quoted?)
    };
    let is_terminated = take_char(rest, ',') || rest.trim_ascii_start().starts_with('}');
    is_terminated.then_some(item)
}

/// Consumes `wanted` if it is next, after any white space. Like the other `take_*`, it leaves `rest` alone if
/// not.
fn take_char(rest: &mut &str, wanted: char) -> bool {
    let Some(after) = rest.trim_ascii_start().strip_prefix(wanted) else { return false };
    *rest = after;
    true
}

/// Consumes an unquoted name.
fn take_bare<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let length =
        rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"_:.".contains(byte)).count();
    let (name, after) = rest.split_at_checked(length)?;
    if !name.starts_with(|first: char| !first.is_ascii_digit() && first != '.') {
        return None;
    }
    *rest = after;
    Some(name)
}

/// Consumes a quoted string, and returns its content still escaped.
fn take_quoted<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let inside = rest.strip_prefix('"')?;
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', inside.as_bytes().get(at..)?)?;
        if inside.as_bytes().get(at) == Some(&b'"') {
            *rest = inside.get(at + 1..)?;
            return inside.get(..at);
        }
        at += 2;
    }
}

/// An unknown escape stands for itself, backslash included.
pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            plain.push(character);
            continue;
        }
        match characters.next() {
            Some('n') => plain.push('\n'),
            Some(escaped @ ('\\' | '"')) => plain.push(escaped),
            Some(other) => plain.extend(['\\', other]),
            None => plain.push('\\'),
        }
    }
    plain.into()
}
