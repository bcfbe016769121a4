//! Colours.

use eframe::egui::{Color32, Style, vec2};
use retick::PlayerId;

pub const VOID: Color32 = Color32::from_rgb(9, 11, 18);
pub const PANEL: Color32 = Color32::from_rgb(17, 21, 32);
pub const FLOOR: Color32 = Color32::from_rgb(27, 34, 52);
pub const GRID: Color32 = Color32::from_rgb(35, 44, 66);
pub const WALL: Color32 = Color32::from_rgb(62, 76, 112);
pub const EDGE: Color32 = Color32::from_rgb(104, 124, 176);
pub const TEXT: Color32 = Color32::from_rgb(226, 232, 244);
pub const FAINT: Color32 = Color32::from_rgb(144, 156, 184);
pub const ACCENT: Color32 = Color32::from_rgb(76, 201, 240);
pub const GOOD: Color32 = Color32::from_rgb(96, 222, 150);
pub const FIRE: Color32 = Color32::from_rgb(255, 176, 72);
pub const HURT: Color32 = Color32::from_rgb(255, 96, 112);

/// One's own is always the accent.
pub fn of(player: PlayerId, me: Option<PlayerId>) -> Color32 {
    const OTHERS: [Color32; 7] = [
        Color32::from_rgb(255, 112, 150),
        Color32::from_rgb(255, 200, 87),
        Color32::from_rgb(178, 140, 255),
        Color32::from_rgb(132, 224, 112),
        Color32::from_rgb(255, 142, 88),
        Color32::from_rgb(240, 130, 236),
        Color32::from_rgb(132, 156, 255),
    ];
    if Some(player) == me { ACCENT } else { OTHERS[player.0 as usize % OTHERS.len()] }
}

pub fn style(style: &mut Style) {
    (style.spacing.item_spacing, style.spacing.slider_width) = (vec2(8.0, 5.0), 120.0);
    style.interaction.selectable_labels = false;
    let visuals = &mut style.visuals;
    (visuals.extreme_bg_color, visuals.selection.bg_fill) = (VOID, ACCENT.gamma_multiply(0.6));
    (visuals.override_text_color, visuals.slider_trailing_fill) = (Some(TEXT), true);
    (visuals.widgets.inactive.bg_fill, visuals.widgets.inactive.weak_bg_fill) = (GRID, FLOOR);
}
