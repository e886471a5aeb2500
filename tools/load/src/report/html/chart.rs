//! Line charts in SVG.

use super::page::escape;

/// The style sheet has this many colours.
pub const MAX_LINES: usize = 6;
const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 190.0;
/// The plot's left edge, its margin on the right, and its top and bottom edges.
pub const LEFT: f64 = 44.0;
pub const RIGHT_MARGIN: f64 = 24.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 26.0;

pub struct Line {
    name: String,
    /// `None` breaks the line, so that a time without data does not look like its neighbours.
    points: Vec<Option<(f64, f64)>>,
}

impl Line {
    pub fn new(name: &str, points: Vec<Option<(f64, f64)>>) -> Self {
        Self { name: escape(name), points }
    }

    fn path(&self, place: impl Fn((f64, f64)) -> String) -> String {
        let stretch = |points: &[Option<(f64, f64)>]| {
            // The first point is given twice, so that a lone one shows as a dot.
            let places: Vec<String> =
                points.first().into_iter().chain(points).flatten().copied().map(&place).collect();
            if places.is_empty() { String::new() } else { format!("M{}", places.join(" ")) }
        };
        self.points.split(Option::is_none).map(stretch).collect()
    }
}

/// The least of 1, 2, 5, 10 and so on that covers `most` in five steps.
pub fn round_step(most: f64) -> f64 {
    let unit = 10f64.powf((most.max(1e-3) / 5.0).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * unit)
        .find(|step| 5.0 * step >= most)
        .unwrap_or(10.0 * unit)
}

fn short(value: f64) -> String {
    let (scale, suffix) =
        [(1e6, "M"), (1e3, "k")].into_iter().find(|&(scale, _)| value >= scale).unwrap_or((1.0, ""));
    format!("{}{suffix}", (value / scale * 1e4).round() / 1e4)
}

/// `x_labels` are the labelled places on the horizontal axis, which runs from 0 to `end`. Nothing is
/// drawn if no line has a point.
pub fn figure(title: &str, lines: &[Line], end: f64, x_labels: &[(f64, String)]) -> String {
    figure_of_width(WIDTH, title, lines, end, x_labels)
}

pub fn figure_of_width(
    width: f64,
    title: &str,
    lines: &[Line],
    end: f64,
    x_labels: &[(f64, String)],
) -> String {
    let right = width - RIGHT_MARGIN;
    let values = lines.iter().flat_map(|line| line.points.iter().flatten()).map(|point| point.1);
    let Some(most) = values.filter(|value| value.is_finite()).reduce(f64::max) else { return String::new() };
    let step = round_step(if most > 0.0 { most } else { 5.0 });
    let steps = (most / step).ceil().max(1.0);
    let x = |value: f64| LEFT + (right - LEFT) * value / end;
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / (step * steps);
    let mut svg = String::new();
    for value in (0..=steps as u32).map(|index| f64::from(index) * step) {
        let (y, label, end) = (y(value), short(value), LEFT - 6.0);
        svg += &format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{right}"/><text x="{end}" y="{:.1}" text-anchor="end">{label}</text>"#,
            y + 4.0
        );
    }
    for (value, label) in x_labels {
        svg += &format!(
            r#"<text x="{:.1}" y="{}" text-anchor="middle">{label}</text>"#,
            x(*value),
            HEIGHT - 8.0
        );
    }
    let mut legend = String::new();
    for (index, line) in lines.iter().enumerate() {
        let path = line.path(|(value_x, value_y)| format!("{:.1},{:.1}", x(value_x), y(value_y)));
        if !path.is_empty() {
            svg += &format!(r#"<path class="line s{index}" d="{path}"/>"#);
            legend += &format!(r#" <span class="s{index}">{}</span>"#, line.name);
        }
    }
    let title = escape(title);
    format!(
        r#"<figure><figcaption><b>{title}</b>{legend}</figcaption><svg viewBox="0 0 {width} {HEIGHT}" role="img" aria-label="{title}">{svg}</svg></figure>"#
    )
}
