//! A comparison for people, as text, Markdown or HTML.

use super::comparison::{Comparison, LABELS, Pair};
use super::figures::{Figure, Verdict};
use crate::cli::report::charts;
use crate::cli::sheet::{Block, Row, Sheet, percent};

const LEGEND: &str = "Rates and gauges are over the time that the server was working. \"Noise\" is how much a mean \
    or a rate can change by chance between runs like these. A percentile is an estimate, and counts as changed only \
    if the server's own buckets show that, with room for chance.";
const CARDS: [&str; 5] =
    ["requests.rate", "output_tokens.rate", "ttft.mean", "tpot.mean", "request_latency.mean"];

pub fn of(comparison: &Comparison) -> Sheet {
    let mut blocks = Vec::new();
    for (label, source) in LABELS.into_iter().zip([&comparison.a, &comparison.b]) {
        let report = source.report;
        let time = match (report.window.active_seconds, report.window.seconds) {
            (Some(active), Some(whole)) => format!(", active for {active:.1} s of {whole:.1} s"),
            (_, Some(whole)) => format!(", over {whole:.1} s"),
            (_, None) => String::new(),
        };
        blocks.push(Block::Text(format!(
            "{label} is {}: {}{time}.",
            source.path,
            report.server_and_version()
        )));
    }
    blocks
        .extend((!comparison.differences.is_empty()).then(|| Block::Text(comparison.differences.join(" "))));
    blocks.extend(comparison.tolerance.map(|tolerance| Block::Text(gate(comparison, tolerance))));
    blocks.extend(comparison.warnings.iter().cloned().map(Block::Warning));
    for pair in &comparison.models {
        let [a, b] = pair.runs;
        blocks.extend([
            Block::Heading(pair.name()),
            Block::Text(conclusion(pair)),
            Block::Cards(cards(pair)),
        ]);
        blocks.extend(Block::table(
            &["figure", "A", "B", "change", "noise", "B is"],
            pair.figures.iter().map(row),
        ));
        blocks
            .extend(charts::of_runs([("A", a.model, a.window), ("B", b.model, b.window)]).map(Block::Charts));
    }
    blocks.push(Block::Text(LEGEND.to_owned()));
    Sheet { title: "Run B against run A".to_owned(), blocks }
}

fn gate(comparison: &Comparison, tolerance: f64) -> String {
    let outcome = if comparison.failures.is_empty() { "passes" } else { "fails" };
    format!("B {outcome} the gate, which lets a figure be {} worse.", percent(Some(tolerance)))
}

fn conclusion(pair: &Pair) -> String {
    let list = |verdict: Verdict| {
        let figures = pair.figures.iter().filter(|figure| figure.verdict == verdict);
        let names: Vec<String> = figures.map(|figure| figure.name.replace('.', " ")).collect();
        (!names.is_empty()).then(|| format!("B is {} in {}.", words(verdict), names.join(", ")))
    };
    let sentences: Vec<String> = [Verdict::Worse, Verdict::Better].into_iter().filter_map(list).collect();
    if !sentences.is_empty() {
        sentences.join(" ")
    } else if pair.figures.iter().any(Figure::is_gated) {
        "B is neither better nor worse by more than noise.".to_owned()
    } else {
        "The runs have too few requests to test any figure.".to_owned()
    }
}

fn cards(pair: &Pair) -> Vec<(String, String)> {
    let shown = pair.figures.iter().filter(|figure| CARDS.contains(&figure.name.as_str()));
    let card = |figure: &Figure| {
        (format!("{}: {}", figure.name.replace(['.', '_'], " "), words(figure.verdict)), figure.change_text())
    };
    shown.map(card).collect()
}

fn words(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Better => "better",
        Verdict::Worse => "worse",
        Verdict::Higher => "higher",
        Verdict::Lower => "lower",
        Verdict::WithinNoise => "within noise",
        Verdict::NotTested => "not tested",
    }
}

fn row(figure: &Figure) -> Row {
    let [a, b] = figure.values();
    let noise = figure.noise.map_or(String::new(), |noise| format!("{:.0}%", noise * 100.0));
    vec![figure.label(), a, b, figure.change_text(), noise, words(figure.verdict).to_owned()]
}
