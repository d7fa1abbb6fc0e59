//! Headings, lists and two-column tables that fit a terminal.

use crate::model::text::Printable;

const WIDTH: usize = 100;
const MAX_LEFT: usize = 52;

#[derive(Default)]
pub struct Text(Vec<String>);

impl Text {
    pub fn paragraph(&mut self, text: &str) {
        if !self.0.is_empty() {
            self.0.push(String::new());
        }
        self.line(text);
    }

    pub fn line(&mut self, text: &str) {
        self.wrap(String::new(), 0, text);
    }

    /// A counted heading over one name a line; nothing for no names.
    pub fn list(&mut self, heading: &str, names: &[impl AsRef<str>]) {
        self.table(heading, names.iter().map(|name| (name.as_ref(), String::new())));
    }

    /// A counted heading over two columns; nothing for no rows.
    pub fn table<'a>(&mut self, heading: &str, rows: impl IntoIterator<Item = (&'a str, String)>) {
        let rows: Vec<_> =
            rows.into_iter().map(|(left, right)| (Printable(left).to_string(), right)).collect();
        if rows.is_empty() {
            return;
        }
        self.paragraph(&format!("{heading} ({})", rows.len()));
        let width = rows.iter().map(|row| row.0.len()).filter(|width| *width <= MAX_LEFT).max();
        let width = width.unwrap_or(MAX_LEFT);
        for (left, right) in rows {
            self.wrap(format!("  {left:width$} "), width + 4, &right);
        }
    }

    /// Continues `line` with the words of `text`. Later lines start at `indent`, or as near as fits.
    fn wrap(&mut self, mut line: String, indent: usize, text: &str) {
        for word in Printable(text).to_string().split_whitespace() {
            let used = line.chars().count();
            let wanted = word.chars().count();
            if used > 0 && used + 1 + wanted > WIDTH {
                self.0.push(line.trim_end().to_owned());
                line = " ".repeat(indent.min(WIDTH.saturating_sub(wanted)));
            } else if used > 0 {
                line.push(' ');
            }
            line.push_str(word);
        }
        self.0.push(line.trim_end().to_owned());
    }

    pub fn finish(self) -> String {
        self.0.join("\n")
    }
}
