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

/// The candidate nearest to `typed` by edit distance, to suggest for a typo.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(&typed, candidate))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(Printable("a\u{1b}[2J\n\u{202e}é").to_string(), r"a\u{1b}[2J\n\u{202e}é");
    }
}
