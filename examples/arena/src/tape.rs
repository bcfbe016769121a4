//! Records a match to a file, if there is one.

use crate::game::Arena;
use crate::social::Name;
use retick::{Client, Event, Identities, Identity, IdentityEvent, Recorder, Server, ServerEvent};
use std::fs::File;
use std::io::{Error, Result};
use std::path::Path;

/// A disk that is full ends the recording, and not the match.
pub struct Tape(Result<Option<Recorder<File>>>);

impl Tape {
    /// # Errors
    ///
    /// If the file exists, or cannot be made.
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let create = |path: &Path| {
            File::create_new(path).map_err(|it| {
                Error::new(it.kind(), format!("cannot create {}: {it}", path.display()))
            })
        };
        Ok(Self(Ok(path.map(create).transpose()?.map(Recorder::new))))
    }

    /// Call it after each update of a client.
    pub fn add_client(&mut self, client: &Client<Arena>, events: &[Event]) {
        let news = events
            .iter()
            .filter_map(|it| if let Event::Identity(id, it) = it { Some((*id, it)) } else { None });
        self.add(client.identities(), news, |recorder| recorder.add_client(client, events));
    }

    /// Call it after each update of a server.
    pub fn add_server(&mut self, server: &Server<Arena>, events: &[ServerEvent]) {
        let news = events.iter().filter_map(|it| {
            if let ServerEvent::Identity(id, it) = it { Some((*id, it)) } else { None }
        });
        self.add(server.identities(), news, |recorder| recorder.add_server(server, events));
    }

    fn add<'a>(
        &mut self,
        identities: &Identities,
        news: impl Iterator<Item = (Identity, &'a IdentityEvent)>,
        add: impl FnOnce(&mut Recorder<File>) -> Result<()>,
    ) {
        let Ok(Some(recorder)) = &mut self.0 else { return };
        // A player's profile is the identity that has no entity.
        for (profile, _) in news.filter(|it| identities.entity(it.0).is_none()) {
            if let Some((player, Name(name))) =
                identities.owner(profile).zip(identities.get(profile))
            {
                recorder.name(player, name);
            }
        }
        if let Err(error) = add(recorder) {
            self.0 =
                Err(Error::new(error.kind(), format!("the recording has ended early: {error}")));
        }
    }

    /// # Errors
    ///
    /// If writing has failed at any time.
    pub fn finish(self) -> Result<()> {
        self.0.map(drop)
    }
}
