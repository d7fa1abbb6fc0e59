//! Helpers for messages: escaping text that others wrote, and suggesting a name for a typo.

use std::fmt::{self, Write};

/// Displays text with control and direction-changing characters escaped, so that it cannot act on a terminal
/// or a log.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut safe = String::with_capacity(self.0.len());
        for character in self.0.chars() {
            let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || reorders {
                write!(safe, "{}", character.escape_default())?;
            } else {
                safe.push(character);
            }
        }
        formatter.pad(&safe)
    }
}

/// The candidate nearest to `typed` by edit distance, if it is near enough for a typo: one edit in three
/// characters, and three at most. A wild guess would mislead more than none.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let max_edits = (typed.len() / 3).clamp(1, 3);
    let of_like_length = candidates.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= max_edits);
    let with_edits = of_like_length.map(|name| (strsim::damerau_levenshtein(&typed, name), name));
    with_edits.filter(|(edits, _)| *edits <= max_edits).min_by_key(|(edits, _)| *edits).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(Printable("a\u{1b}[2J\n\u{202e}é").to_string(), r"a\u{1b}[2J\n\u{202e}é");
    }

    #[test]
    fn only_a_typo_gets_a_suggestion() {
        let meant = |typed| nearest(typed, ["log", "headers", "scrape", "max_request_bytes"]);
        assert_eq!(["lgo", "Header", "scarpe"].map(meant), ["log", "headers", "scrape"].map(Some));
        assert_eq!(meant("maxRequestBytes"), Some("max_request_bytes"));
        assert_eq!(["slo", "buckets", "scrape_interval", "max_request_size", ""].map(meant), [None; 5]);
    }
}
