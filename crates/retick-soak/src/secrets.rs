//! Checks that a client is told nothing that it must not know.

use crate::game::{Bang, Figure, TREASURE, Treasure, password};
use anyhow::{Result, ensure};
use retick::{Event, PlayerId, View};
use retick_lab::Packet;

pub fn check_view(player: PlayerId, events: &[Event], view: &View) -> Result<()> {
    ensure!(view.iter::<Treasure>().next().is_none(), "the treasure is shown");
    for (_, figure) in view.iter::<Figure>() {
        let known = &figure.password;
        ensure!(known.is_empty() || *known == password(player), "it knows {known}");
    }
    let tells = |event: &Event| matches!(event, Event::Effect(it) if it.get().is_some_and(|Bang(text)| text == TREASURE));
    ensure!(!events.iter().any(tells), "the treasure is heard");
    Ok(())
}

/// This also finds what a client would throw away unread. Text is sent as it is, but from any bit on.
pub fn check_packet(packet: &Packet) -> Result<()> {
    for shift in (0..8).filter(|_| !packet.to_server) {
        let pairs = packet.bytes.windows(2);
        let bytes: Vec<_> =
            pairs.map(|it| (u16::from_le_bytes([it[0], it[1]]) >> shift) as u8).collect();
        for rest in (0..bytes.len()).filter(|&at| bytes[at] == b'<').map(|at| &bytes[at..]) {
            ensure!(!rest.starts_with(TREASURE.as_bytes()), "the treasure is sent");
            if rest.starts_with(b"<password") {
                let own = password(packet.player);
                ensure!(own.bytes().zip(rest).all(|(a, b)| a == *b), "another's password is sent");
            }
        }
    }
    Ok(())
}
