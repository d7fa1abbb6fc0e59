//! Line charts, drawn as SVG by `plotters`.

use plotters::prelude::{
    ChartBuilder, Circle, Color, IntoDrawingArea, PathElement, RGBColor, Rectangle, SVGBackend, TRANSPARENT,
};

const SIZE: (u32, u32) = (360, 200);
/// Each has a contrast of 3 to 1 on both a light and a dark page. The style sheet colours the text.
const LINE_COLOURS: [RGBColor; 4] = [
    RGBColor(0x2f, 0x81, 0xd8),
    RGBColor(0xd9, 0x73, 0x0d),
    RGBColor(0x9a, 0x6a, 0xd8),
    RGBColor(0x1a, 0x9e, 0x77),
];
const MARK_COLOUR: RGBColor = RGBColor(0xe0, 0x44, 0x5a);
const GREY: RGBColor = RGBColor(0x88, 0x90, 0x99);
/// An axis ends within this range, whatever a server sent.
const AXIS_ENDS: (f64, f64) = (1e-9, 1e15);

type Point = (f64, f64);

pub struct Chart {
    pub title: String,
    x_label: &'static str,
    /// The other axis starts at 0.
    pub x_start: f64,
    /// Where the axes end, if not at the lines' greatest values. What lies beyond is drawn at the edge.
    pub x_end: Option<f64>,
    pub y_end: Option<f64>,
    pub lines: Vec<Line>,
    /// Each has the colour of the line with its index.
    pub bands: Vec<Band>,
    pub marks: Vec<Mark>,
}

pub struct Line {
    pub label: String,
    pub points: Vec<Point>,
}

pub struct Band {
    pub label: String,
    /// Opposite corners.
    pub boxes: Vec<[Point; 2]>,
}

/// A vertical line.
pub struct Mark {
    pub label: String,
    pub x: f64,
}

pub(super) struct Drawing<'a> {
    pub svg: String,
    pub legend: Vec<Key<'a>>,
}

pub(super) struct Key<'a> {
    pub label: &'a str,
    /// A class in the style sheet.
    pub shape: &'static str,
    pub colour: String,
}

/// Ticks are round numbers, but for an error in their last digits.
fn tick(value: &f64) -> String {
    let text = (*value as f32).to_string();
    if text.len() > 6 { format!("{:e}", *value as f32) } else { text }
}

impl Chart {
    pub fn new(title: &str, x_label: &'static str) -> Self {
        let (lines, bands, marks) = Default::default();
        Self { title: title.to_owned(), x_label, x_start: 0.0, x_end: None, y_end: None, lines, bands, marks }
    }

    /// `None` if no line has a point.
    pub(super) fn draw(&self) -> Option<Drawing<'_>> {
        let greatest =
            |of: fn(&Point) -> f64| self.lines.iter().flat_map(|it| &it.points).map(of).reduce(f64::max);
        let end = |end: f64| if end > 0.0 { end.clamp(AXIS_ENDS.0, AXIS_ENDS.1) } else { 1.0 };
        let x_end = end(self.x_end.unwrap_or(greatest(|point| point.0)?));
        let y_end = end(self.y_end.unwrap_or(greatest(|point| point.1)? * 1.05));
        let x_start = if (0.0..0.9999 * x_end).contains(&self.x_start) { self.x_start } else { 0.0 };
        let inside = |(x, y): Point| (x.min(x_end).max(x_start), y.min(y_end).max(0.0));

        let mut svg = String::new();
        let mut legend = Vec::new();
        let mut name = |label, shape, RGBColor(red, green, blue)| {
            legend.push(Key { label, shape, colour: format!("#{red:02x}{green:02x}{blue:02x}") });
        };
        {
            let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            builder.margin_top(8).margin_right(14).x_label_area_size(36).y_label_area_size(48);
            let mut plot = builder.build_cartesian_2d(x_start..x_end, 0.0..y_end).ok()?;
            let mut mesh = plot.configure_mesh();
            mesh.x_labels(8)
                .y_labels(6)
                .x_label_formatter(&tick)
                .y_label_formatter(&tick)
                .x_desc(self.x_label);
            mesh.max_light_lines(0).light_line_style(TRANSPARENT).bold_line_style(GREY.mix(0.25));
            mesh.axis_style(GREY).label_style(("sans-serif", 14)).draw().ok()?;
            let area = plot.plotting_area();
            let lines = self.lines.iter().zip(LINE_COLOURS).filter(|(line, _)| !line.points.is_empty());
            let bands = self.bands.iter().zip(LINE_COLOURS).filter(|(band, _)| !band.boxes.is_empty());
            for (band, colour) in bands.clone() {
                for corners in &band.boxes {
                    area.draw(&Rectangle::new(corners.map(inside), colour.mix(0.16).filled())).ok()?;
                }
            }
            for (line, colour) in lines {
                let points: Vec<Point> = line.points.iter().copied().map(inside).collect();
                match points[..] {
                    [only] => area.draw(&Circle::new(only, 3, colour.filled())).ok()?,
                    _ => area.draw(&PathElement::new(points, colour.stroke_width(2))).ok()?,
                }
                name(line.label.as_str(), "line", colour);
            }
            bands.for_each(|(band, colour)| name(band.label.as_str(), "band", colour));
            for mark in &self.marks {
                let ends = [(mark.x, 0.0), (mark.x, y_end)].map(inside);
                area.draw(&PathElement::new(ends, MARK_COLOUR.stroke_width(2))).ok()?;
                name(mark.label.as_str(), "mark", MARK_COLOUR);
            }
        }
        // HTML needs no namespace, and without it the file names no address at all.
        Some(Drawing { svg: svg.replacen(r#" xmlns="http://www.w3.org/2000/svg""#, "", 1), legend })
    }
}
