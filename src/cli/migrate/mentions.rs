//! Finds the words in the user's files that may be names of metrics or labels.
//!
//! Queries hide in JSON, YAML, templates and URLs, so the files are searched as plain text.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::cli::support::Failure;
use crate::model::text::Printable;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Mentions {
    pub words: BTreeSet<String>,
    /// The words that `.*` or `.+` follows, as in `{__name__=~"vllm:request_.*"}`.
    pub starts: BTreeSet<String>,
}

impl Mentions {
    pub fn of_files(paths: &[PathBuf]) -> Result<Self, Failure> {
        let mut mentions = Self::default();
        for path in paths {
            mentions.add(&read(path).map_err(|error| {
                let path = path.to_string_lossy();
                Failure::failed(format!(
                    "cannot read {} ({error}); name text files, or none",
                    Printable(&path)
                ))
            })?);
        }
        Ok(mentions)
    }

    fn add(&mut self, bytes: &[u8]) {
        let text = plain_text(bytes);
        let mut rest = text.as_str();
        while let Some(start) = rest.find(is_in_name) {
            rest = &rest[start..];
            let (word, after) = rest.split_at(rest.find(|next| !is_in_name(next)).unwrap_or(rest.len()));
            if after.starts_with(".*") || after.starts_with(".+") {
                self.starts.insert(word.to_owned());
            } else {
                // In YAML, a colon ends a key.
                self.words.insert(word.trim_matches(':').to_owned());
            }
            rest = after;
        }
    }
}

pub fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == ':'
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    let length = source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if length as u64 > MAX_FILE_BYTES { Err(io::Error::other("it is over 64 MiB")) } else { Ok(bytes) }
}

/// Undoes what would split a name or join it to its neighbour: the zero bytes of UTF-16, a URL's `%3A`, and
/// the backslash escapes of JSON and YAML.
fn plain_text(bytes: &[u8]) -> String {
    let narrow: Vec<u8> = bytes.iter().copied().filter(|byte| *byte != 0).collect();
    let text = percent_encoding::percent_decode(&narrow).decode_utf8_lossy();
    let mut pieces = text.split('\\');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code = piece.strip_prefix('u').and_then(|rest| u32::from_str_radix(rest.get(..4)?, 16).ok());
        let (character, length) = match code {
            Some(code) => (char::from_u32(code).unwrap_or(' '), 5),
            None => (' ', usize::from(piece.starts_with(['n', 'r', 't']))),
        };
        plain.push(character);
        plain += &piece[length..];
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_however_the_file_wraps_it() {
        let utf16: Vec<u8> = "\u{feff}sum(vllm:a_b)\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in [
            &br#"{"expr": "sum(\nvllm:a_b{x=\"y\"})"}"#[..],
            br#""1\u003evllm\u003aa_b""#,
            br#""{\"expr\": \"1 +\\n\\tvllm:a_b\"}""#,
            b"http://prometheus/graph?g0.expr=rate%28vllm%3Aa_b%5B5m%5D",
            b"\xef\xbb\xbfvllm:a_b: \xff\\u\xc3\xa9\\",
            &utf16,
        ] {
            let mut mentions = Mentions::default();
            mentions.add(text);
            assert!(mentions.words.contains("vllm:a_b"), "{:?}", mentions.words);
        }
    }
}
