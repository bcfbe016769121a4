//! The last seconds of one figure.

use super::palette;
use eframe::egui::{Align2, Color32, FontId, Mesh, Sense, Ui, pos2, vec2};
use std::collections::VecDeque;

const SAMPLES: usize = 60;

#[derive(Default)]
pub(super) struct Graph(VecDeque<f32>);

impl Graph {
    pub fn push(&mut self, sample: f32) {
        self.0.push_back(sample);
        self.0.drain(..self.0.len().saturating_sub(SAMPLES));
    }

    /// The scale runs from zero to at least `floor`.
    pub fn show(&self, ui: &mut Ui, (title, unit): (&str, &str), floor: f32, colour: Color32) {
        let (area, painter) = ui.allocate_painter(vec2(ui.available_width(), 50.0), Sense::hover());
        let (rect, top) = (area.rect, self.0.iter().copied().fold(floor, f32::max));
        painter.rect_filled(rect, 6, palette::VOID);
        let point = |(age, value): (usize, &f32)| {
            let x = rect.right() - 4.0 - (rect.width() - 8.0) * age as f32 / (SAMPLES - 1) as f32;
            pos2(x, rect.bottom() - 4.0 - (rect.height() - 26.0) * value / top)
        };
        let (points, mut fill): (Vec<_>, _) =
            (self.0.iter().rev().enumerate().map(point).collect(), Mesh::default());
        for (n, &point) in (0u32..).zip(&points) {
            fill.colored_vertex(point, colour.gamma_multiply(0.35));
            fill.colored_vertex(pos2(point.x, rect.bottom() - 2.0), colour.gamma_multiply(0.04));
            for first in (2 * n.saturating_sub(1)..2 * n).rev() {
                fill.add_triangle(first, first + 1, first + 2);
            }
        }
        painter.add(fill);
        painter.line(points, (1.5, colour));
        let (text, font) = (rect.shrink2(vec2(8.0, 4.0)), FontId::proportional(12.0));
        let latest = format!("{:.0} {unit}", self.0.back().copied().unwrap_or(0.0));
        painter.text(text.left_top(), Align2::LEFT_TOP, title, font.clone(), palette::FAINT);
        painter.text(text.right_top(), Align2::RIGHT_TOP, latest, font, colour);
    }
}
