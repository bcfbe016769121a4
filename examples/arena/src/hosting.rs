//! One match of the arena on a server.

use crate::crew::Crew;
use crate::game::Arena;
use crate::social::Host;
use retick::{Server, ServerEvent};
use retick_net::{Listener, Stop};

/// Runs a match with `bots` in this process, until it has been stopped and has drained. `watch` is
/// called after each update.
pub fn run(
    mut listener: Listener,
    bots: usize,
    stop: &Stop,
    mut watch: impl FnMut(&Server<Arena>, &[ServerEvent]),
) {
    let (mut host, mut crew) =
        (Host::default(), Crew::new((0..bots).map(|_| listener.connect_local())));
    listener.run(&mut Server::new(Arena::default()), stop, |server, _, events| {
        host.update(server, events);
        crew.update();
        watch(server, events);
    });
}
