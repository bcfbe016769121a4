//! Draws the table of `compare` as bars.

use crate::scenario::Name;
use anyhow::{Result, ensure};
use std::fmt::Write;

const PANELS: [&str; 3] = ["server µs", "client µs", "bytes down"];
const LEFT: usize = 110;
const PANEL: usize = 230;
const BAR: f64 = 150.0;
const ROW: usize = 46;

/// The values of lightyear and retick in a row of the table.
fn row(page: &str, scenario: &str, figure: &str) -> Option<(f64, f64)> {
    page.lines().find_map(|line| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        ["", name, label, theirs, ours, _, ""] if (name, label) == (scenario, figure) => {
            theirs.parse().ok().zip(ours.parse().ok())
        }
        _ => None,
    })
}

/// An SVG of the first such table in a Markdown page. Each pair of bars has its own scale.
pub fn draw(page: &str) -> Result<String> {
    let (width, height) = (LEFT + PANEL * PANELS.len(), 80 + ROW * Name::SHARED.len());
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="{}"><tspan fill="#aab">■</tspan> lightyear <tspan fill="#d9480f" dx="12">■</tspan> retick <tspan dx="12">Shorter is better. Each pair has its own scale.</tspan></text>
"##,
        height - 14
    );
    for (line, name) in Name::SHARED.iter().map(Name::to_string).enumerate() {
        let y = 48 + ROW * line;
        writeln!(svg, r#"<text x="12" y="{}" font-weight="bold">{name}</text>"#, y + 19)?;
        for (panel, figure) in PANELS.into_iter().enumerate() {
            let (x, values) = (LEFT + PANEL * panel, row(page, &name, figure));
            let (theirs, ours) = values.unwrap_or_default();
            ensure!(theirs > 0.0, "the page has no row for {name} and {figure}");
            if line == 0 {
                writeln!(svg, r#"<text x="{x}" y="30" font-weight="bold">{figure}</text>"#)?;
            }
            for (y, value, colour) in [(y, theirs, "#aab"), (y + 16, ours, "#d9480f")] {
                let bar = BAR * value / theirs.max(ours);
                let (text_x, text_y) = (x as f64 + bar + 5.0, y + 11);
                writeln!(
                    svg,
                    r#"<rect x="{x}" y="{y}" width="{bar:.1}" height="14" fill="{colour}"/>"#
                )?;
                writeln!(svg, r#"<text x="{text_x:.0}" y="{text_y}">{value:.0}</text>"#)?;
            }
        }
    }
    Ok(svg + "</svg>\n")
}
