//! A sheet for a terminal of 80 columns.

use super::{Block, Row, Sheet};
use crate::model::text::Printable;

const WIDTH: usize = 80;

impl Sheet {
    pub fn text(&self) -> String {
        let mut parts = vec![wrapped(&self.title)];
        add_blocks(&self.blocks, &mut parts);
        parts.join("\n\n")
    }
}

fn add_blocks(blocks: &[Block], parts: &mut Vec<String>) {
    for block in blocks {
        match block {
            Block::Heading(text) => parts.push(format!("== {} ==", Printable(text))),
            Block::Text(text) => parts.push(wrapped(text)),
            Block::Table { titles, rows } => parts.push(columns(titles, rows)),
            Block::Details(_, blocks) => add_blocks(blocks, parts),
            Block::Warning(_) | Block::Cards(_) | Block::Charts(_) => {}
        }
    }
}

fn width(text: &str) -> usize {
    text.chars().count()
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in Printable(text).to_string().split(' ') {
        match lines.last_mut() {
            Some(line) if width(line) + width(word) < WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}

/// Aligns the labels left and the figures right. A label that leaves them no room gets a line of its own.
fn columns(titles: &Row, rows: &[Row]) -> String {
    let printable = |row: &Row| row.iter().map(|cell| Printable(cell).to_string()).collect();
    let rows: Vec<Row> = [titles].into_iter().chain(rows).map(printable).collect();
    let cells = |column: usize| rows.iter().filter_map(move |row| row.get(column)).map(|cell| width(cell));
    let widths: Vec<usize> = (1..titles.len()).map(|column| cells(column).max().unwrap_or(0) + 2).collect();
    let room = WIDTH.saturating_sub(widths.iter().sum());
    let label_width = cells(0).filter(|width| *width <= room).max().unwrap_or(0);
    let line = |row: &Row| {
        let (label, figures) = row.split_first()?;
        let figures: String =
            figures.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
        let line = if width(label) > label_width {
            format!("{label}\n{:label_width$}{figures}", "")
        } else {
            format!("{label:label_width$}{figures}")
        };
        Some(line.trim_end().to_owned())
    };
    rows.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}
