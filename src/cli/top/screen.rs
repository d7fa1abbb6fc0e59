//! Draws the views: a row for each model, and the chosen model's recent past below.

use std::collections::VecDeque;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Max, Min};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Cell, HighlightSpacing, Paragraph, Row, Table, TableState, Wrap};

use super::columns::{LATENCIES, LOADS, ModelRow, QUANTILES, Unit, format_attainment};
use super::target_view::{RATE_SECONDS, TargetView};

/// Without the full block, which would touch the line above.
const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
const COLUMN_WIDTHS: [u16; 11] = [5, 5, 5, 4, 4, 4, 4, 5, 6, 6, 6];
const NARROWEST_NAME: u16 = 12;
/// A rule, the loads, a gap, a heading and the latencies.
const DETAIL_HEIGHT: u16 = (LOADS.len() + LATENCIES.len()) as u16 + 3;

struct Model<'a> {
    name: String,
    now: &'a ModelRow,
    past: &'a VecDeque<ModelRow>,
}

#[derive(Debug, Clone, Copy)]
pub enum Colors {
    On,
    Off,
}

impl Colors {
    /// Follows the `NO_COLOR` convention.
    pub fn from_environment() -> Self {
        match std::env::var_os("NO_COLOR") {
            Some(value) if !value.is_empty() => Self::Off,
            _ => Self::On,
        }
    }
}

pub struct Screen {
    table: TableState,
    colors: Colors,
}

impl Screen {
    pub fn new(colors: Colors) -> Self {
        Self { table: TableState::new().with_selected(0), colors }
    }

    pub fn step(&mut self, rows: isize) {
        self.table.select(Some(self.table.selected().unwrap_or(0).saturating_add_signed(rows)));
    }

    pub fn draw(&mut self, views: &[TargetView], frame: &mut Frame) {
        let area = frame.area();
        let models = models_of(views);
        let alerts = alerts(views, &models);
        // Wrapping at words can take a line more than the length alone would.
        let height_of = |alert: &Line| (alert.width() * 9 / 8).div_ceil(area.width.max(1).into());
        let alert_height =
            alerts.iter().map(height_of).sum::<usize>().clamp(1, (area.height / 3).max(1).into());
        let room = area.height.saturating_sub(alert_height as u16 + 2);
        // The rows matter most, so the detail shows only while a few of them fit above it.
        let wanted = u16::try_from(models.len() + 2).unwrap_or(u16::MAX);
        let detail_height = if room >= DETAIL_HEIGHT + wanted.min(4) { DETAIL_HEIGHT } else { 0 };
        let heights = [1, alert_height as u16, wanted.min(room - detail_height), detail_height].map(Length);
        let [body, foot] = Layout::vertical([Fill(1), Length(1)]).areas(area);
        let [head, alert_area, rows, detail] = Layout::vertical(heights).areas(body);

        self.draw_head(views, head, frame);
        frame.render_widget(
            Paragraph::new(alerts).wrap(Wrap { trim: true }).style(self.tint(Color::Red).bold()),
            alert_area,
        );
        let selected = self.table.selected().unwrap_or(0).min(models.len().saturating_sub(1));
        self.table.select(Some(selected));
        if let Some(model) = models.get(selected) {
            self.draw_rows(&models, rows, frame);
            self.draw_detail(model, detail, frame);
        } else if views.iter().any(|view| view.problem.is_none()) {
            frame.render_widget("Waiting for the first figures", rows);
        }
        let window = humantime::format_duration(views.first().map(|view| view.window).unwrap_or_default());
        let choice = if models.len() > 1 {
            format!("↑↓ model {}/{}   ", selected + 1, models.len())
        } else {
            String::new()
        };
        let help =
            format!("q quit   {choice}rates over {RATE_SECONDS}s, percentiles over {window} (rows: p50)");
        frame.render_widget(help.dim(), foot);
    }

    fn tint(&self, color: Color) -> Style {
        match self.colors {
            Colors::On => Style::new().fg(color),
            Colors::Off => Style::new(),
        }
    }

    fn draw_head(&self, views: &[TargetView], area: Rect, frame: &mut Frame) {
        let (place, server) = match views {
            [view] => (view.label.clone(), format!(" {}", view.server)),
            _ => (format!("{} targets", views.len()), String::new()),
        };
        let server = Line::styled(server, self.tint(Color::Green));
        let [left, right] = Layout::horizontal([Min(13), Max(server.width() as u16)]).areas(area);
        frame.render_widget(Line::from(vec!["infertap top  ".bold(), place.into()]), left);
        frame.render_widget(server, right);
    }

    fn draw_rows(&mut self, models: &[Model], area: Rect, frame: &mut Frame) {
        // A narrow terminal loses whole columns from the right, never digits.
        let mut used = NARROWEST_NAME + 1;
        let fits = |width: &u16| {
            used += width + 1;
            used <= area.width
        };
        let widths: Vec<u16> = COLUMN_WIDTHS.into_iter().take_while(fits).collect();
        let spare = area.width.saturating_sub(widths.iter().map(|width| width + 1).sum::<u16>() + 1);
        let longest = models.iter().map(|model| model.name.chars().count()).max().unwrap_or(0);
        let name_width = usize::from(spare).min(longest.max(20));
        let figures = || LOADS.iter().chain(&LATENCIES).take(widths.len());
        let cell = |text: String| Cell::from(Line::from(text).right_aligned());
        let rows = models.iter().map(|model| {
            let values = model.now.loads.into_iter().chain(model.now.latencies.map(|[median, ..]| median));
            let cells = figures().zip(values).map(|(column, value)| cell(column.unit.format(value)));
            Row::new([Cell::from(tail(&model.name, name_width))].into_iter().chain(cells))
        });
        let header = ["MODEL".into()].into_iter().chain(figures().map(|column| cell(column.heading.into())));
        let table = Table::new(rows, [name_width as u16].iter().chain(&widths).map(|width| Length(*width)))
            .header(Row::new(header).style(self.tint(Color::Cyan).bold()))
            .row_highlight_style(Style::new().bold())
            .highlight_symbol(">")
            .highlight_spacing(HighlightSpacing::Always);
        frame.render_stateful_widget(table, area, &mut self.table);
    }

    fn draw_detail(&self, model: &Model, area: Rect, frame: &mut Frame) {
        let line = |text: String, unit: Unit, color, pick: &dyn Fn(&ModelRow) -> Option<f64>| {
            let width = usize::from(area.width).saturating_sub(text.len());
            let values: Vec<_> =
                model.past.iter().skip(model.past.len().saturating_sub(width)).map(pick).collect();
            Line::from(vec![text.into(), Span::styled(sparkline(&values, unit), self.tint(color))])
        };
        let mut lines = Vec::new();
        for (index, (column, value)) in LOADS.iter().zip(model.now.loads).enumerate() {
            // A server that reports decode slots reports no KV cache, so they take its line.
            let shows_slots = column.key == "kv_cache" && value.is_none() && model.now.slots.is_some();
            let pick = |row: &ModelRow| if shows_slots { row.slots } else { *row.loads.get(index)? };
            let label = if shows_slots { "decode slots" } else { column.label };
            let text = format!(" {label:<16}{:>6}  ", column.unit.format(pick(model.now)));
            let color = match column.unit {
                Unit::Rate => Color::Green,
                Unit::Count => Color::Yellow,
                _ => Color::Blue,
            };
            lines.push(line(text, column.unit, color, &pick));
        }
        let columns = |label: &str, [a, b, c]: [String; 3]| format!(" {label:<16}{a:>6}  {b:>6}  {c:>6}  ");
        let heading = columns("", QUANTILES.map(|(name, _)| name.to_owned())) + "p90 over time";
        lines.extend([Line::default(), Line::styled(heading, self.tint(Color::Cyan).bold())]);
        for (index, (column, values)) in LATENCIES.iter().zip(model.now.latencies).enumerate() {
            let text = columns(column.label, values.map(|value| column.unit.format(value)));
            lines.push(line(text, column.unit, Color::Magenta, &|row| *row.trends.get(index)?));
        }
        let mut title = format!("─ {} ", model.name);
        for (name, attainment) in &model.now.objectives {
            title += &format!("─ {name}: {} met ", format_attainment(attainment.share()));
        }
        let rule = Block::new().borders(Borders::TOP).title(title);
        frame.render_widget(Paragraph::new(lines).block(rule), area);
    }
}

fn models_of(views: &[TargetView]) -> Vec<Model<'_>> {
    let mut models = Vec::new();
    for view in views {
        let place = if views.len() > 1 { format!("@{}", view.place) } else { String::new() };
        for (name, past) in &view.models {
            models.extend(past.back().map(|now| Model { name: format!("{name}{place}"), now, past }));
        }
    }
    models
}

fn alerts(views: &[TargetView], models: &[Model]) -> Vec<Line<'static>> {
    let problems = views.iter().filter_map(|view| Some(format!("{} {}", view.label, view.problem.as_ref()?)));
    let stalls = models.iter().filter_map(|Model { name, now, .. }| {
        Some(format!("{name} is stalled: work is pending, with no progress for {:.0}s", now.stalled?))
    });
    let misses = models.iter().flat_map(|model| {
        model.now.objectives.iter().filter_map(move |(name, attainment)| {
            if attainment.share()? >= attainment.target? {
                return None;
            }
            let [share, target] = [attainment.share(), attainment.target].map(format_attainment);
            Some(format!("{} misses the objective {name}: {share} met, of {target} wanted", model.name))
        })
    });
    problems.chain(stalls).chain(misses).map(Line::from).collect()
}

/// Shortens a name from the left, since models of one family differ at the end of their names.
fn tail(name: &str, width: usize) -> String {
    match name.chars().count().saturating_sub(width) {
        0 => name.to_owned(),
        excess => ['…'].into_iter().chain(name.chars().skip(excess + 1)).collect(),
    }
}

/// Scaled from 0 to the greatest value, or to 100% for a share. An unknown value leaves a gap.
pub fn sparkline(values: &[Option<f64>], unit: Unit) -> String {
    let top = if unit == Unit::Share {
        1.0
    } else {
        values.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max)
    };
    let bar =
        |value: f64| BARS.get(((value / top).min(1.0) * (BARS.len() - 1) as f64).round() as usize).copied();
    values.iter().map(|value| value.and_then(bar).unwrap_or(' ')).collect()
}
