//! Figures over time, as SVG. The style sheet finds each part by its colour here, and gives it the theme's.

use maud::{Html, html};
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::words;
use crate::domain::Time;

pub const FIRST: RGBColor = RGBColor(0x4f, 0x46, 0xe5);
pub const SECOND: RGBColor = RGBColor(0x0d, 0x94, 0x88);
pub const MUTED: RGBColor = RGBColor(0x64, 0x74, 0x8b);
const GRID: RGBColor = RGBColor(0xe2, 0xe8, 0xf0);
const ALARM: RGBColor = RGBColor(0xdc, 0x26, 0x26);
/// The pixels that the label of a mark takes.
const LABEL_ROOM: f64 = 84.0;

pub struct Line {
    pub colour: RGBColor,
    pub dashed: bool,
    /// Oldest first. It breaks where there is no value.
    pub points: Vec<(Time, Option<f64>)>,
}

#[derive(Default)]
pub struct Chart {
    /// For those who cannot see it.
    pub label: &'static str,
    pub lines: Vec<Line>,
    pub from_zero: bool,
    /// When each model came, with its version. Oldest first.
    pub models: Vec<(Time, i64)>,
    pub alarms: Vec<(Time, Time)>,
}

impl Chart {
    /// Across a whole card. The style sheet shows the widest of three drawings that fits, so that no label shrinks.
    pub fn draw_across(&self, now: Time) -> Html {
        let sizes = [("on-wide", (1000, 250)), ("on-medium", (580, 230)), ("on-narrow", (290, 210))];
        html! { div.across { @for (class, size) in sizes { div.(class) { (self.draw(size, now)) } } } }
    }

    pub fn has_values(&self) -> bool {
        self.values().next().is_some()
    }

    pub fn draw(&self, size: (u32, u32), now: Time) -> Html {
        let mut svg = String::new();
        if !self.has_values() || self.plot(&mut svg, size, now).is_err() {
            return html! { p.blank { "No data in this time" } };
        }
        html! { div.chart role="img" aria-label=(self.label) { (Html::from_already_escaped(svg)) } }
    }

    fn values(&self) -> impl Iterator<Item = (Time, f64)> + Clone {
        let points = self.lines.iter().flat_map(|line| &line.points);
        points.filter_map(|&(time, value)| Some((time, value.filter(|value| value.is_finite())?)))
    }

    fn plot(&self, svg: &mut String, size: (u32, u32), now: Time) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        // Gaps count, so that charts side by side span the same time.
        let starts = self.lines.iter().filter_map(|line| line.points.first());
        let seconds = starts.map(|(time, _)| now.seconds() - time.seconds()).fold(30.0, f64::max);
        let (unit, length) = words::unit(seconds);
        let x = |time: Time| (time.seconds() - now.seconds()) / length;
        let (low, high) =
            self.values().fold((f64::MAX, 0.0), |(low, high), (_, value)| (value.min(low), value.max(high)));
        let margin = Some(0.1 * high.max(-low)).filter(|&margin| margin > 0.0).unwrap_or(1.0);
        let low = match low {
            ..0.0 => low - margin,
            _ if self.from_zero => 0.0,
            _ => (low - margin).max(0.0),
        };
        let high = high + margin;

        let area = SVGBackend::with_string(svg, size).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder
            .margin_top(if self.models.is_empty() { 8 } else { 22 })
            .margin_right(16)
            .x_label_area_size(24)
            .y_label_area_size(42);
        let mut chart = builder.build_cartesian_2d(-seconds / length..0.0, low..high)?;
        let text = ("sans-serif", 15).into_font().color(&MUTED);
        let ago = |x: &f64| if x.abs() < 1e-9 { "now".into() } else { format!("−{} {unit}", words::short(-x, 1)) };
        let (across, down) = (size.0 as usize / 130 + 2, size.1 as usize / 70 + 2);
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(TRANSPARENT)
            .label_style(text.clone());
        mesh.x_labels(across)
            .y_labels(down)
            .x_label_formatter(&ago)
            .y_label_formatter(&|y| words::short(*y, 3))
            .draw()?;

        let band =
            |&(from, to): &(Time, Time)| Rectangle::new([(x(from), low), (x(to), high)], ALARM.mix(0.16).filled());
        chart.draw_series(self.alarms.iter().map(band))?;
        // Every model has a tick on top. Where they crowd, one line and one label stand for several.
        let pixel = |time: Time| x(time) * length / seconds * f64::from(size.0);
        let mut rest = &self.models[..];
        while let [.., (newest, last)] = *rest {
            let crowd;
            (rest, crowd) = rest.split_at(rest.partition_point(|&(time, _)| pixel(newest) - pixel(time) > LABEL_ROOM));
            let tick = |&(time, _): &(Time, i64)| {
                EmptyElement::at((x(time), high)) + PathElement::new([(0, -5), (0, 3)], MUTED)
            };
            chart.draw_series(crowd.iter().map(tick))?;
            chart.draw_series([PathElement::new([(x(newest), low), (x(newest), high)], MUTED.mix(0.4))])?;
            let label = if crowd.len() > 1 { format!("v{last} +{}", crowd.len() - 1) } else { format!("v{last}") };
            let style = text.pos(Pos::new(HPos::Right, VPos::Bottom));
            chart.draw_series([EmptyElement::at((x(newest), high)) + Text::new(label, (4, -7), style)])?;
        }
        for line in &self.lines {
            for run in line.points.split(|point| point.1.is_none()) {
                let points = run.iter().filter_map(|&(time, value)| Some((x(time), value?)));
                match run.len() {
                    0 => continue,
                    1 => {
                        chart
                            .draw_series(points.map(|point| {
                                Circle::new(point, if line.dashed { 1 } else { 2 }, line.colour.filled())
                            }))?
                    }
                    _ if line.dashed => chart.draw_series(LineSeries::new(points, line.colour.stroke_width(1)))?,
                    _ => chart.draw_series(LineSeries::new(points, line.colour.stroke_width(2)))?,
                };
            }
        }
        area.present()
    }
}
