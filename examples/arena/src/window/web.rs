//! Starts the window on a page's canvas.

use super::{Remote, Window};
use crate::state::{Body, Health};
use eframe::{WebOptions, WebRunner};
use retick::Owner;
use retick_net::{Ticket, Trust};
use wasm_bindgen::prelude::*;
use web_sys::HtmlCanvasElement;

/// The running game.
#[wasm_bindgen]
pub struct Page(WebRunner);

#[wasm_bindgen]
impl Page {
    /// Joins the server at `address`. Without a fingerprint, the browser has to trust its certificate.
    pub async fn start(
        canvas: HtmlCanvasElement,
        address: String,
        fingerprint: Option<String>,
        token: Option<String>,
    ) -> Result<Self, JsValue> {
        let trust =
            fingerprint.map_or_else(Trust::system, |text| text.parse().map(Trust::fingerprint));
        let ticket = Ticket { token: token.unwrap_or_default(), ..Ticket::default() };
        let (remote, runner) =
            (Remote { address, trust: trust.map_err(JsError::from)?, ticket }, WebRunner::new());
        let window: eframe::AppCreator<'_> =
            Box::new(|it| Ok(Box::new(Window::remote(&it.egui_ctx, remote)?)));
        runner.start(canvas, WebOptions::default(), window).await?;
        Ok(Self(runner))
    }

    /// The scene in words, since a canvas has no text: a line for each fighter in sight.
    pub fn describe(&self) -> String {
        let Some(window) = self.0.app_mut::<Window>() else { return "stopped".into() };
        let (client, view) = (&window.link.client, window.link.client.view());
        let line = |(entity, _)| {
            let (player, at) =
                (view.get::<Owner>(entity)?.player, view.get::<Body>(entity)?.position);
            let you = if Some(player) == client.player() { " (you)" } else { "" };
            Some(format!("{player}{you} at {:.1} {:.1}\n", at.x, at.y))
        };
        client
            .disconnect_reason()
            .map_or_else(|| view.iter::<Health>().filter_map(line).collect(), ToString::to_string)
    }

    /// Leaves the game.
    pub fn leave(&self) {
        self.0.app_mut::<Window>().into_iter().for_each(|mut window| window.link.close());
    }
}
