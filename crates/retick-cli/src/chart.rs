//! The timeline's charts, as SVG.

use crate::report::Report;
use maud::{Markup, html};
use retick::Sample;

pub const WIDTH: f64 = 1_000.0;
const HEIGHT: f64 = 130.0;
/// The most points in a line.
const BUCKETS: usize = 400;
pub const COLORS: [&str; 8] =
    ["#2f7ed8", "#e8862e", "#2ba77a", "#cf4a68", "#8b66d4", "#c2a21a", "#2aa6bd", "#8a93a3"];

/// A name, and a value for each bucket of time that has one.
pub struct Series<'a>(pub &'a str, pub Vec<Option<f64>>);

/// The samples of each stretch of time. A short recording has a stretch for each half second.
pub fn buckets<'a>(report: &Report<'a>) -> Vec<Vec<&'a Sample>> {
    let count = ((2.0 * report.seconds) as usize).clamp(1, BUCKETS);
    let mut buckets = vec![Vec::new(); count];
    for sample in report.recording.samples() {
        buckets[((report.progress(sample.tick) * count as f64) as usize).min(count - 1)]
            .push(sample);
    }
    buckets
}

pub fn lines(series: &[Series<'_>]) -> Markup {
    let top = ceiling(series.iter().flat_map(|it| &it.1).flatten().copied());
    frame(
        series,
        top,
        html! {
            @for (Series(name, values), color) in series.iter().zip(COLORS) {
                polyline points=(points(values, top).join(" ")) fill="none" stroke=(color) { title { (name) } }
            }
        },
    )
}

pub fn stack(series: &[Series<'_>]) -> Markup {
    let mut tops: Vec<Vec<_>> = Vec::new();
    for Series(_, values) in series {
        let below = |at: usize| tops.last().and_then(|it| it[at]).unwrap_or(0.0);
        tops.push(
            values.iter().enumerate().map(|(at, it)| Some(below(at) + it.unwrap_or(0.0))).collect(),
        );
    }
    let top = ceiling(tops.iter().flatten().flatten().copied());
    frame(
        series,
        top,
        html! {
            @for ((Series(name, _), values), color) in series.iter().zip(&tops).zip(COLORS).rev() {
                polygon points={ "0," (HEIGHT) " " (points(values, top).join(" ")) " " (WIDTH) "," (HEIGHT) } fill=(color) { title { (name) } }
            }
        },
    )
}

/// Each bucket is a level step.
fn points(values: &[Option<f64>], top: f64) -> Vec<String> {
    let x = |at: usize| at as f64 * WIDTH / values.len() as f64;
    let point = |(at, value): (usize, &Option<f64>)| {
        let y = HEIGHT * (1.0 - (*value)? / top);
        Some(format!("{:.1},{y:.1} {:.1},{y:.1}", x(at), x(at + 1)))
    };
    values.iter().enumerate().filter_map(point).collect()
}

/// A round number above all of them.
fn ceiling(values: impl Iterator<Item = f64>) -> f64 {
    let most = values.fold(1.0, f64::max) * 1.05;
    let unit = 10f64.powf(most.log10().floor());
    (most / unit).ceil() * unit
}

fn frame(series: &[Series<'_>], top: f64, marks: Markup) -> Markup {
    html! {
        .row {
            .scale { span { (top) } span { (top / 2.0) } span { "0" } }
            svg.chart viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img" { (marks) }
        }
        .row {
            span {}
            .legend { @for (Series(name, _), color) in series.iter().zip(COLORS) { span { i style={ "background:" (color) } {} bdi { (name) } } } }
        }
    }
}

pub fn time_axis(report: &Report<'_>) -> Markup {
    html! {
        .row { span {} .axis { @for step in 0..=10 { span { (clock(report.seconds * f64::from(step) / 10.0)) } } } }
    }
}

pub fn clock(seconds: f64) -> String {
    let tenths = (seconds * 10.0).round() as u64;
    format!("{}:{:02}.{}", tenths / 600, tenths / 10 % 60, tenths % 10)
}
