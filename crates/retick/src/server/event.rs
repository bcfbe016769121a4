//! What a server tells its host.

use crate::reliable::{Call, IdentityEvent, Reply};
use crate::wire::DisconnectReason;
use crate::world::{Emitted, Entity, Identity, PlayerId};
use std::time::Duration;

/// Something that the server's host may want to know.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A player has completed the handshake.
    Joined(PlayerId),
    /// A player has completed the handshake again, after [`Server::reconnect`](crate::Server::reconnect).
    Rejoined(PlayerId),
    /// A player who was asked to load a level has done so, and has entered it.
    Loaded(PlayerId),
    /// The game has emitted an effect.
    Effect(Emitted),
    /// A client has sent an RPC. It has the target, and may address it.
    Call(PlayerId, Call),
    /// A request to this client has been answered, or never will be.
    Reply(PlayerId, Reply),
    /// Something has happened to an identity.
    Identity(Identity, IdentityEvent),
    /// A piece of a new instance carries another number of identities than its template, because
    /// children were despawned or moved in the tick of the spawn. It gets none. The other pieces get
    /// theirs.
    BadPiece {
        /// The instance's root.
        root: Entity,
        /// The name of the prefab.
        prefab: &'static str,
        /// How many the template has.
        expected: usize,
        /// How many the piece has.
        found: usize,
    },
    /// A player who had joined is gone.
    Left(PlayerId, DisconnectReason),
    /// A connection ended before it completed the handshake.
    Refused(PlayerId, DisconnectReason),
    /// The server was not updated, or too slow, for longer than it can make up. The game has lost
    /// this much time.
    FellBehind(Duration),
    /// A field is NaN, or too large for its `step` or `snap`. Where it is rounded, NaN becomes zero
    /// and excess is clamped. Or a collection or an effect is too large, and is not sent. Each field is reported once.
    BadValue {
        /// The first entity that had such a value. For an effect, [`Entity::NONE`].
        entity: Entity,
        /// The name of the component or effect.
        component: &'static str,
        /// The name of the field.
        field: &'static str,
    },
}
