//! A sheet as one HTML file, which runs no script and fetches nothing.

use super::chart::Key;
use super::{Block, Chart, Row, Sheet};
use crate::model::text::Printable;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
"#;
const STYLE: &str = include_str!("style.css");

impl Sheet {
    pub fn html(&self) -> String {
        let [title, heading] = ["title", "h1"].map(|tag| element(tag, &self.title));
        let body = blocks(&self.blocks);
        format!("{HEAD}{title}\n<style>\n{STYLE}</style>\n</head>\n<body>\n{heading}\n{body}</body>\n</html>")
    }
}

fn blocks(blocks: &[Block]) -> String {
    blocks.iter().map(|it| block(it) + "\n").collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(text) => element("h2", text),
        Block::Text(text) => element("p", text),
        Block::Warning(text) => format!(r#"<p class="warning"><b>Warning:</b> {}</p>"#, escaped(text)),
        Block::Table { titles, rows } => {
            let body: String = rows.iter().map(|cells| row("td", cells)).collect();
            format!(r#"<div class="table" tabindex="0"><table>{}{body}</table></div>"#, row("th", titles))
        }
        Block::Cards(cards) => {
            let card = |(label, figure): &(String, String)| {
                format!("<div>{}{}</div>", element("dt", label), element("dd", figure))
            };
            format!(r#"<dl class="cards">{}</dl>"#, cards.iter().map(card).collect::<String>())
        }
        Block::Charts(charts) => {
            format!(r#"<div class="charts">{}</div>"#, charts.iter().filter_map(figure).collect::<String>())
        }
        Block::Details(label, inner) => {
            format!("<details>{}\n{}</details>", element("summary", label), blocks(inner))
        }
    }
}

fn row(tag: &str, cells: &Row) -> String {
    format!("<tr>{}</tr>\n", cells.iter().map(|cell| element(tag, cell)).collect::<String>())
}

/// The title and the legend are HTML, so that they wrap, and so that no one's text enters the drawing.
fn figure(chart: &Chart) -> Option<String> {
    let drawing = chart.draw()?;
    let key = |key: &Key| {
        format!(
            r#"<span><i class="{}" style="color:{}"></i>{}</span>"#,
            key.shape,
            key.colour,
            escaped(key.label)
        )
    };
    let legend: String = drawing.legend.iter().map(key).collect();
    let caption = element("b", &chart.title);
    let svg = drawing.svg.replacen(
        "<svg ",
        &format!(r#"<svg role="img" aria-label="{}" "#, escaped(&chart.title)),
        1,
    );
    Some(format!("<figure><figcaption>{caption}{legend}</figcaption>\n{svg}</figure>\n"))
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escaped(text))
}

fn escaped(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities
        .into_iter()
        .fold(Printable(text).to_string(), |text, (character, entity)| text.replace(character, entity))
}
