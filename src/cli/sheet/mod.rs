//! Tables, sentences and charts for people, written as text, Markdown or HTML.
//!
//! A sheet holds plain text, some of it a server's. Each writer escapes all of it in its own way.

mod chart;
mod html;
mod markdown;
mod numbers;
mod text;

pub use chart::{Band, Chart, Line, Mark};
pub use numbers::{number, percent, quantity};

pub type Row = Vec<String>;

pub struct Sheet {
    pub title: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Heading(String),
    Text(String),
    /// Left out of the text, since a terminal gets it on standard error.
    Warning(String),
    /// The first column is a label, and the others are figures.
    Table {
        titles: Row,
        rows: Vec<Row>,
    },
    /// Figures in large type, each with its label. Only HTML has them.
    Cards(Vec<(String, String)>),
    /// Only HTML has them.
    Charts(Vec<Chart>),
    /// What HTML folds away under this label.
    Details(String, Vec<Block>),
}

impl Block {
    /// `None` without a row.
    pub fn table(titles: &[&str], rows: impl IntoIterator<Item = Row>) -> Option<Self> {
        let rows: Vec<Row> = rows.into_iter().collect();
        let titles = titles.iter().map(|title| (*title).to_owned()).collect();
        (!rows.is_empty()).then_some(Self::Table { titles, rows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sheet_of(text: &str) -> Sheet {
        let text = || text.to_owned();
        let table = Block::Table { titles: vec![text(), text()], rows: vec![vec![text(), text()]] };
        let mut chart = Chart::new(&text(), "s");
        chart.lines.push(Line { label: text(), points: vec![(0.0, 1.0), (1.0, 2.0)] });
        chart.marks.push(Mark { label: text(), x: 0.5 });
        let blocks = vec![
            Block::Heading(text()),
            Block::Text(text()),
            Block::Warning(text()),
            Block::Cards(vec![(text(), text())]),
            Block::Charts(vec![chart]),
            Block::Details(text(), vec![table]),
        ];
        Sheet { title: text(), blocks }
    }

    #[test]
    fn text_stays_text_in_every_place_of_every_format() {
        let sheet = sheet_of("\"><img src=x>|![a](http://b)`\n# c\u{1b}");
        let [text, markdown, html] = [sheet.text(), sheet.markdown(), sheet.html()];
        for written in [&text, &markdown, &html] {
            assert!(!written.contains('\u{1b}') && !written.contains("\n# c"), "{written}");
        }
        assert!(!html.contains("<img") && html.contains("&quot;&gt;&lt;img src=x&gt;"), "{html}");
        let escaped = r#""&gt;&lt;img src=x&gt;\|\!\[a\](http\://b)\`\\n\# c\\u{1b}"#;
        assert_eq!(markdown.matches(escaped).count(), 9, "{markdown}");
    }

    #[test]
    fn a_chart_of_any_numbers_is_drawn_or_left_out() {
        let numbers = [0.0, -1.0, 5e-324, 1e-9, 1.0, 1e300, f64::MAX, f64::INFINITY, f64::NAN];
        for (x, y) in numbers.into_iter().flat_map(|x| numbers.map(|y| (x, y))) {
            let mut chart = Chart::new("chart", "s");
            chart.lines.push(Line { label: "line".into(), points: vec![(x, y), (y, x), (x, x)] });
            chart.bands.push(Band { label: "band".into(), boxes: vec![[(x, y), (y, x)]] });
            let html = Sheet { title: String::new(), blocks: vec![Block::Charts(vec![chart])] }.html();
            assert!(!html.contains("NaN") && html.len() < 20_000, "{x} {y}");
        }
    }
}
