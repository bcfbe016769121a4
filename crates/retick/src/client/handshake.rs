//! The control channel: being let in, and moving from level to level.

use super::inbox::Standing;
use super::session::{Admission, Session};
use super::{Client, Event, Status};
use crate::limits::{MAX_START_TICK, MAX_TICK_RATE};
use crate::time::TickRate;
use crate::wire::message::{self, ToClient, ToServer};
use crate::wire::{DisconnectReason, Dropped, require};
use crate::world::{Departure, Game};
use std::time::Duration;

impl<G: Game> Client<G> {
    pub(super) fn handle(&mut self, now: Duration, message: ToClient<'_>) -> Result<(), Dropped> {
        match (message, self.welcome, &self.status) {
            (ToClient::Goodbye(reason), ..) => self.close(reason),
            (ToClient::Welcome { player, tick_rate }, None, _)
                if (1..=MAX_TICK_RATE).contains(&tick_rate) =>
            {
                (self.welcome, self.status) =
                    (Some((player, TickRate(tick_rate))), Status::Loading(None));
                self.events.push(Event::Connected(player));
            }
            (ToClient::Load { epoch, level }, Some(_), _) => {
                self.read_last_letters()?;
                self.leave_level();
                self.status = Status::Loading(Some((epoch, level)));
                self.check_level();
            }
            // The margin above the highest start leaves room for any match.
            (
                ToClient::Start { epoch, tick, terms },
                Some((player, rate)),
                Status::Loading(None),
            ) if tick.0 / 3 * 2 < MAX_START_TICK => {
                let admission = Admission {
                    player,
                    level: self.host.game.level().name,
                    rate,
                    epoch,
                    tick,
                    terms,
                    since: self.began.unwrap_or(now),
                };
                self.status = Status::Playing(Box::new(Session::new(&self.host, now, admission)));
            }
            (ToClient::Mail(bytes), Some(_), _) => {
                require(self.post.incoming.push(bytes), "more letters than a client holds")?;
            }
            (ToClient::Read(bytes), Some(_), _) => self.post.outgoing.note_read(bytes)?,
            _ => return Err(Dropped::Malformed("a message out of turn")),
        }
        Ok(())
    }

    /// No more state is going to come, so no letter waits for any.
    fn read_last_letters(&mut self) -> Result<(), Dropped> {
        let view = &self.host.view;
        let standing = |it, _| if view.contains(it) { Standing::Ready } else { Standing::Unknown };
        self.welcome
            .map_or(Ok(()), |(player, _)| self.post.read(player, standing, &mut self.events))
    }

    fn leave_level(&mut self) {
        if let Status::Playing(session) = &self.status {
            self.host.used_ids = session.journal.last_id.get();
            self.events.extend(session.effects.cancel_all());
        }
        let entities = self.host.view.clear().into_iter();
        self.events.extend(entities.map(|entity| Event::Left(entity, Departure::Despawned)));
    }

    /// Tells the server if the game holds the level that it wants, or else asks the host for it.
    pub(super) fn check_level(&mut self) {
        let Status::Loading(Some((epoch, wanted))) = &self.status else { return };
        let (epoch, ours) = (*epoch, self.host.game.level());
        if let Some(difference) = message::level_mismatch(&ours, wanted) {
            self.disconnect(DisconnectReason::Mismatch(difference));
        } else if ours == *wanted {
            self.status = Status::Loading(None);
            self.tell(&ToServer::Loaded { epoch });
        } else {
            self.events.push(Event::LoadLevel(wanted.name.clone()));
        }
    }

    pub(super) fn tell(&mut self, message: &ToServer<'_>) {
        if self.disconnect_reason().is_none() {
            self.host.stats.traffic.bytes_sent += message::send(&mut self.host.outbox, (), message);
        }
    }

    pub(super) fn close(&mut self, reason: DisconnectReason) {
        if self.disconnect_reason().is_none() {
            _ = self.read_last_letters();
            self.post.close(&mut self.events);
            self.events.push(Event::Disconnected(reason.clone()));
            (self.welcome, self.status) = (None, Status::Closed(reason));
        }
    }
}
