//! Stirs the reliable layer, and checks that no call is lost, repeated, reordered or unroutable.

use crate::game::{Ask, Bag, Banner, Fair, Poke};
use anyhow::{Result, ensure};
use fastrand::Rng;
use retick::*;
use retick_lab::Lab;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The numbers of the calls that are on their way, each with whether it is certain to arrive.
#[derive(Default)]
struct Queue(VecDeque<(u64, bool)>);

impl Queue {
    /// Only a call whose target may have gone can be passed over.
    fn expect(&mut self, number: u64) -> Result<()> {
        while self.0.pop_front_if(|it| it.0 < number && !it.1).is_some() {}
        let due = self.0.pop_front().map(|it| it.0);
        ensure!(due == Some(number), "call {number} has come in place of {due:?}");
        Ok(())
    }
}

/// One connection.
#[derive(Default)]
struct Line {
    identities: BTreeSet<Identity>,
    down: Queue,
    up: Queue,
    /// The first call that it has sent. The server may still report some of an earlier connection.
    first: Option<u64>,
    open: BTreeSet<CallId>,
}

#[derive(Default)]
pub struct Mail {
    lines: BTreeMap<PlayerId, Line>,
    number: u64,
    pub calls: u64,
}

impl Mail {
    /// Forgets a connection that has ended.
    pub fn hang_up(&mut self, player: PlayerId) {
        self.lines.remove(&player);
    }

    pub fn check_client(
        &mut self,
        player: PlayerId,
        client: &Client<Fair>,
        events: &[Event],
    ) -> Result<()> {
        let it = self.lines.entry(player).or_default();
        for event in events {
            let is_legal = match event {
                Event::Identity(identity, IdentityEvent::Spawned) => {
                    it.identities.insert(*identity)
                }
                Event::Identity(identity, IdentityEvent::Despawned) => {
                    it.identities.remove(identity)
                }
                Event::Identity(identity, _) => it.identities.contains(identity),
                Event::Call(call) => {
                    self.calls += 1;
                    call.get().map(|Poke(number)| it.down.expect(*number)).transpose()?;
                    call.identity().is_none_or(|identity| it.identities.contains(&identity))
                }
                Event::Reply(reply) => it.open.remove(&reply.id()),
                _ => true,
            };
            ensure!(is_legal, "{event:?} is illegal");
        }
        ensure!(
            !client.is_playing() || client.identities().all().eq(it.identities.iter().copied()),
            "the events are not the identities"
        );
        Ok(())
    }

    pub fn check_server(&mut self, server: &mut Server<Fair>, event: &ServerEvent) -> Result<()> {
        if let ServerEvent::Call(player, call) = event
            && let Some((Ask(number), responder)) = call.request()
        {
            self.lines
                .get_mut(player)
                .filter(|it| it.first.is_some_and(|first| first <= *number))
                .map(|it| it.up.expect(*number))
                .transpose()?;
            _ = server.reply(responder, *number);
        }
        Ok(())
    }

    /// Does one thing at random. `None` if there was nothing to do it to.
    pub fn stir(&mut self, lab: &mut Lab<Fair>, rng: &mut Rng) -> Option<()> {
        self.number += 1;
        let (server, number) = (lab.server_mut(), self.number);
        let player = rng.choice(server.players().collect::<Vec<_>>())?;
        let identity = rng.choice(server.identities().all().collect::<Vec<_>>());
        let entity = identity.and_then(|it| server.identities().entity(it));
        let targets = [Some(Target::None), identity.map(Target::from), entity.map(Target::from)];
        match (rng.u8(..24), rng.choice(targets)?) {
            (0, _) => _ = server.spawn_identity(Some(player)),
            (1..=3, _) => _ = server.identity(identity?).ok()?.despawn(),
            (4, _) => _ = server.identity(identity?).ok()?.hide_from(player),
            (5 | 6, _) => _ = server.identity(identity?).ok()?.show_to(player),
            (7, _) => _ = server.identity(identity?).ok()?.set_owner(Some(player)),
            (8..=10, _) => {
                let change = |bag: &mut Bag| (bag.weight, _) = (number / 8, bag.items.push(number));
                server.identity(identity?).ok()?.update(change).ok()?;
            }
            (11, _) => _ = server.send(To::All, identity?, Banner(number)),
            (12..=18, target) => {
                let target = target?;
                server.send(To::All, target, Poke(number)).ok()?;
                let receivers: Vec<_> = match target {
                    Target::Identity(it) => server.observers(it).into(),
                    _ => server.players().chain(server.loading()).collect(),
                };
                for player in receivers {
                    let is_certain = !matches!(target, Target::Entity(_));
                    self.lines.entry(player).or_default().down.0.push_back((number, is_certain));
                }
            }
            (_, target) => {
                let (line, target) = (self.lines.get_mut(&player)?, target?);
                line.open.insert(lab.client_mut(player).send(target, Ask(number)).ok()?);
                line.first.get_or_insert(number);
                line.up.0.push_back((number, target == Target::None));
            }
        }
        Some(())
    }

    /// Call it once all has come to rest.
    pub fn check_end(&self, lab: &Lab<Fair>, player: PlayerId) -> Result<()> {
        let (line, truth, client) =
            (&self.lines[&player], lab.server().identities(), lab.client(player));
        for Queue(queue) in [&line.down, &line.up] {
            ensure!(queue.iter().all(|it| !it.1), "the calls {queue:?} are lost");
        }
        ensure!(line.open.is_empty(), "a request has no reply");
        let is_observed = |it: &Identity| lab.server().observers(*it).contains(&player);
        ensure!(
            truth.all().filter(is_observed).eq(client.identities().all()),
            "it has other identities than it observes"
        );
        for identity in client.identities().all() {
            let (entity, owner, ours) =
                (truth.entity(identity), truth.owner(identity), client.identities());
            let mut bag = truth.get::<Bag>(identity).cloned();
            bag.iter_mut().filter(|_| owner != Some(player)).for_each(|it| it.items.clear());
            let is_same = (ours.entity(identity), ours.owner(identity), ours.get(identity))
                == (entity, owner, bag.as_ref());
            ensure!(is_same, "{identity} differs");
            ensure!(
                entity.is_none_or(|it| client.view().contains(it)),
                "{identity} lacks its entity"
            );
        }
        Ok(())
    }
}
