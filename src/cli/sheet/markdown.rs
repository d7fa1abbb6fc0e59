//! A sheet as GitHub's Markdown, for a pull request or a job's summary.

use super::{Block, Row, Sheet};
use crate::model::text::Printable;

impl Sheet {
    pub fn markdown(&self) -> String {
        let mut parts = vec![format!("# {}", escaped(&self.title))];
        add_blocks(&self.blocks, &mut parts);
        parts.join("\n\n")
    }
}

fn add_blocks(blocks: &[Block], parts: &mut Vec<String>) {
    for block in blocks {
        match block {
            Block::Heading(text) => parts.push(format!("## {}", escaped(text))),
            Block::Text(text) => parts.push(escaped(text)),
            Block::Warning(text) => parts.push(format!("> **Warning:** {}", escaped(text))),
            Block::Table { titles, rows } => {
                let rule = format!("|---|{}", "--:|".repeat(titles.len().saturating_sub(1)));
                let lines: Vec<_> = [line(titles), rule].into_iter().chain(rows.iter().map(line)).collect();
                parts.push(lines.join("\n"));
            }
            Block::Details(label, blocks) => {
                parts.push(format!("### {}", escaped(label)));
                add_blocks(blocks, parts);
            }
            Block::Cards(_) | Block::Charts(_) => {}
        }
    }
}

fn line(row: &Row) -> String {
    format!("| {} |", row.iter().map(|cell| escaped(cell.trim())).collect::<Vec<_>>().join(" | "))
}

/// Escapes what could start markup, or a link that GitHub makes of a bare address. No text of a server's
/// begins a line, so what is markup only there, such as a list's dash, is left alone.
fn escaped(text: &str) -> String {
    let text = Printable(text).to_string();
    let mut escaped = String::new();
    for (index, character) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + character.len_utf8()..]);
        let is_in_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '#' | '!' | '$' | '@' => {
                escaped.extend(['\\', character])
            }
            '_' if !is_in_word => escaped.push_str("\\_"),
            ':' if !after.starts_with(' ') => escaped.push_str("\\:"),
            '.' if before.ends_with(['w', 'W']) && is_in_word => escaped.push_str("\\."),
            _ => escaped.push(character),
        }
    }
    escaped
}
