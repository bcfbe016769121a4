//! What lies over the arena: the kill feed, chat, the weapons and the state of the connection.

use super::controls::{Hands, WEAPONS};
use super::link::Link;
use super::palette;
use crate::social::{CHAT_CHARS, Killed, Said, Say};
use eframe::egui::text::LayoutJob;
use eframe::egui::{Align2, Color32, FontId, Key, Pos2, Rect, TextEdit, TextFormat, Ui, vec2};
use retick::Event;
use std::collections::VecDeque;

const LINES: usize = 5;
const LINE_SECONDS: f64 = 9.0;
const KEYS: &str = "WASD move    mouse fire    Space dash    E turret    Enter chat";

/// Pieces of text in their colours, and when they came.
type Line = (Vec<(String, Color32)>, f64);

#[derive(Default)]
pub(super) struct Hud {
    feed: VecDeque<Line>,
    chat: VecDeque<Line>,
    /// While the player is typing.
    draft: Option<String>,
}

impl Hud {
    pub fn hear(&mut self, event: &Event, now: f64) {
        let Event::Call(call) = event else { return };
        if let Some(Said { by, text }) = call.get() {
            self.chat.push_back((
                vec![(format!("{by}  "), palette::ACCENT), (text.clone(), palette::TEXT)],
                now,
            ));
        } else if let Some(Killed { by, with, victim }) = call.get() {
            let line = [
                (by.clone(), palette::TEXT),
                (format!("  {with}  "), palette::FIRE),
                (victim.clone(), palette::FAINT),
            ];
            self.feed.push_back((line.into(), now));
        }
    }

    pub fn show(&mut self, ui: &mut Ui, floor: Rect, link: &mut Link, hands: &Hands, now: f64) {
        let area = floor.shrink(14.0);
        for lines in [&mut self.feed, &mut self.chat] {
            lines.drain(..lines.len().saturating_sub(LINES));
            lines.retain(|(_, came)| now < came + LINE_SECONDS);
        }
        let mut at = area.right_top();
        self.feed
            .iter()
            .for_each(|(line, _)| at.y = chip(ui, at, Align2::RIGHT_TOP, line).bottom() + 4.0);
        let mut at = area.left_bottom() - vec2(0.0, 30.0);
        self.chat
            .iter()
            .rev()
            .for_each(|(line, _)| at.y = chip(ui, at, Align2::LEFT_BOTTOM, line).top() - 4.0);
        let mut at = area.right_bottom();
        for (key, weapon, name) in WEAPONS.iter().rev() {
            let colour = if *weapon == hands.weapon { palette::ACCENT } else { palette::FAINT };
            at.x =
                chip(ui, at, Align2::RIGHT_BOTTOM, &[(format!("{}  {name}", key.name()), colour)])
                    .left()
                    - 6.0;
        }
        self.type_chat(ui, area, link);
        if let Some(status) = status(link) {
            chip(
                ui,
                area.center() - vec2(0.0, area.height() / 4.0),
                Align2::CENTER_CENTER,
                &[status],
            );
        }
    }

    fn type_chat(&mut self, ui: &mut Ui, area: Rect, link: &mut Link) {
        let Some(draft) = &mut self.draft else {
            chip(ui, area.left_bottom(), Align2::LEFT_BOTTOM, &[(KEYS.into(), palette::FAINT)]);
            let opens = ui.input(|input| input.key_pressed(Key::Enter))
                && !ui.ctx().egui_wants_keyboard_input();
            self.draft = opens.then(String::new);
            return;
        };
        let place = Align2::LEFT_BOTTOM.anchor_size(area.left_bottom(), vec2(380.0, 22.0));
        let field = ui.put(
            place,
            TextEdit::singleline(draft).char_limit(CHAT_CHARS).hint_text("say something"),
        );
        if !field.lost_focus() {
            field.request_focus();
        } else if let Some(text) =
            self.draft.take().filter(|_| ui.input(|input| input.key_pressed(Key::Enter)))
        {
            // The status line says so if the connection has gone.
            _ = link.client.send((), Say(text));
        }
    }
}

fn status(link: &Link) -> Option<(String, Color32)> {
    match link.client.disconnect_reason() {
        Some(reason) => Some((format!("Disconnected: {reason}"), palette::HURT)),
        None if link.client.is_playing() => None,
        None if link.retries > 0 => Some(("Reconnecting…".into(), palette::FIRE)),
        None => Some(("Connecting…".into(), palette::TEXT)),
    }
}

/// Draws text on a dark ground, and returns where.
fn chip(ui: &Ui, at: Pos2, anchor: Align2, pieces: &[(String, Color32)]) -> Rect {
    let (mut job, padding) = (LayoutJob::default(), vec2(8.0, 4.0));
    job.wrap.max_width = 520.0;
    for (text, colour) in pieces {
        job.append(text, 0.0, TextFormat::simple(FontId::proportional(13.0), *colour));
    }
    let galley = ui.painter().layout_job(job);
    let rect = anchor.anchor_size(at, galley.size() + 2.0 * padding);
    ui.painter().rect_filled(rect, 6, palette::VOID.gamma_multiply(0.8));
    ui.painter().galley(rect.min + padding, galley, palette::TEXT);
    rect
}
