//! What happens exactly once: names, chat, scores and the kill feed.
//!
//! Each player has a standalone identity, its *profile*. A turret's two identities are mirrored.

use crate::game::Arena;
use crate::state::{Base, Knockout, Knockouts, Means, Weapon};
use retick::{Call, Entity, Identities, Identity, IdentityEvent, MessageError, PlayerId, Rpc};
use retick::{Schema, Server, ServerEvent, Synced, To};
use std::collections::BTreeMap;

/// The most characters in a name.
pub const NAME_CHARS: usize = 16;
/// The most characters in a line of chat.
pub const CHAT_CHARS: usize = 120;

/// What a profile or a turret is called.
#[derive(Synced, Clone, Default, Debug, PartialEq)]
pub struct Name(pub String);

/// The knockouts of a profile, or of a turret's barrel.
#[derive(Synced, Clone, Default, Debug, PartialEq)]
pub struct Score {
    /// Those that it has dealt.
    pub kills: u32,
    /// Those that it has suffered.
    pub deaths: u32,
}

/// Asks to name one's own profile or turret. The reply says whether the name was usable.
#[derive(Rpc, Clone, Default)]
#[net(reply = bool)]
pub struct Rename(pub String);

/// Asks to hand one's own turret to this player.
#[derive(Rpc, Clone, Default)]
pub struct GiveAway(pub PlayerId);

/// A line of chat, to the server.
#[derive(Rpc, Clone, Default)]
pub struct Say(pub String);

/// A line of chat, to everyone.
#[derive(Rpc, Clone, Default, Debug, PartialEq)]
pub struct Said {
    /// The speaker's name.
    pub by: String,
    /// What was said.
    pub text: String,
}

/// A line of the kill feed.
#[derive(Rpc, Clone, Default, Debug, PartialEq)]
pub struct Killed {
    /// The name of who did it.
    pub by: String,
    /// The weapon, or the turret's name.
    pub with: String,
    /// The name of who was knocked out.
    pub victim: String,
}

pub(crate) fn schema(schema: &mut Schema) {
    schema.synced::<Name>().synced::<Score>();
    schema.rpc::<Rename>().rpc::<GiveAway>().rpc::<Say>().rpc::<Said>().rpc::<Killed>();
}

/// A player's profile.
pub fn profile(identities: &Identities, player: PlayerId) -> Option<Identity> {
    identities
        .all()
        .find(|&it| identities.entity(it).is_none() && identities.owner(it) == Some(player))
}

/// The server's side of all this.
#[derive(Default)]
pub struct Host {
    profiles: BTreeMap<PlayerId, Identity>,
}

impl Host {
    /// Call it after each update of the server, with that update's events.
    pub fn update(&mut self, server: &mut Server<Arena>, events: &[ServerEvent]) {
        // Each error says that a player or a turret has gone meanwhile, and leaves nothing to do.
        for event in events {
            _ = self.handle(server, event);
        }
        let take = |Knockouts(list): &mut Knockouts| std::mem::take(list);
        for knockout in server.edit(|sim| sim.update(Entity::WORLD, take)).unwrap_or_default() {
            _ = self.announce(server, knockout);
        }
    }

    fn handle(
        &mut self,
        server: &mut Server<Arena>,
        event: &ServerEvent,
    ) -> Result<(), MessageError> {
        match *event {
            ServerEvent::Joined(player) => {
                let profile = server.spawn_identity(Some(player))?.set(Name(player.to_string()))?;
                self.profiles.insert(player, profile.set(Score::default())?.id());
            }
            ServerEvent::Left(player, _) => _ = self.profiles.remove(&player),
            ServerEvent::Identity(identity, IdentityEvent::Spawned)
                if base(server, identity).is_some() =>
            {
                server.identity(identity)?.set(Name("turret".into()))?;
            }
            ServerEvent::Call(player, ref call) => self.obey(server, player, call)?,
            _ => {}
        }
        Ok(())
    }

    /// The server has checked already that the player owns what the call addresses.
    fn obey(
        &self,
        server: &mut Server<Arena>,
        player: PlayerId,
        call: &Call,
    ) -> Result<(), MessageError> {
        if let Some(text) = call.get().and_then(|Say(text)| tidy(text, CHAT_CHARS)) {
            server.send(To::All, (), Said { by: self.name(server, player), text })?;
        } else if let Some((Rename(name), responder)) = call.request() {
            let change = call.identity().zip(tidy(name, NAME_CHARS));
            let done = change.is_some_and(|(it, name)| {
                server.identity(it).and_then(|it| it.set(Name(name))).is_ok()
            });
            server.reply(responder, done)?;
        } else if let Some(&GiveAway(heir)) = call.get()
            && let Some(turret) = call.identity().and_then(|it| base(server, it))
            && self.profiles.contains_key(&heir)
        {
            server.edit(|sim| _ = sim.entity(turret).owned_by(heir));
        }
        Ok(())
    }

    fn announce(
        &self,
        server: &mut Server<Arena>,
        Knockout { by, means, victim }: Knockout,
    ) -> Result<(), MessageError> {
        let first = |entity| server.identities().of(entity).first().copied();
        let (with, barrel) = match means {
            Means::Weapon(Weapon::Rifle) => ("rifle".into(), None),
            Means::Weapon(Weapon::Rocket) => ("rocket".into(), None),
            Means::Weapon(Weapon::Shotgun) => ("shotgun".into(), None),
            Means::Turret(barrel) => {
                (name_of(server, server.world().parent(barrel).and_then(first)), first(barrel))
            }
        };
        let killed = Killed { by: self.name(server, by), with, victim: self.name(server, victim) };
        server.send(To::All, (), killed)?;
        for &scorer in self.profiles.get(&by).filter(|_| by != victim).into_iter().chain(&barrel) {
            server.identity(scorer)?.update(|score: &mut Score| score.kills += 1)?;
        }
        if let Some(&victim) = self.profiles.get(&victim) {
            server.identity(victim)?.update(|score: &mut Score| score.deaths += 1)?;
        }
        Ok(())
    }

    fn name(&self, server: &Server<Arena>, player: PlayerId) -> String {
        name_of(server, self.profiles.get(&player).copied())
    }
}

fn name_of(server: &Server<Arena>, identity: Option<Identity>) -> String {
    identity
        .and_then(|it| server.identities().get(it))
        .map_or("someone".into(), |Name(name)| name.clone())
}

/// The turret whose base carries the identity.
fn base(server: &Server<Arena>, identity: Identity) -> Option<Entity> {
    server.identities().entity(identity).filter(|&it| server.world().get::<Base>(it).is_some())
}

/// One line of at most `chars` characters, unless nothing is left of the text.
fn tidy(text: &str, chars: usize) -> Option<String> {
    let line: String = text.trim().chars().filter(|it| !it.is_control()).take(chars).collect();
    Some(line.trim().to_owned()).filter(|line| !line.is_empty())
}
