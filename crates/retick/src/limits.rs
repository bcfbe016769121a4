//! The fixed limits on what a game can declare and a peer can make the other side hold.

use std::time::Duration;

/// The largest datagram that retick sends or accepts. Every QUIC path carries it.
pub const MAX_DATAGRAM_BYTES: usize = 1_150;

/// The largest message that a client may send on a reliable channel.
pub const MAX_CLIENT_MESSAGE_BYTES: usize = MAX_UNREAD_BYTES + 16;

/// The largest message that a server may send on a reliable channel.
pub const MAX_SERVER_MESSAGE_BYTES: usize = 64 << 20;

/// The most replicated fields in one component or input. A nested struct counts as one.
pub const MAX_FIELDS: usize = 64;

/// The most 32-bit numbers in all registered components together.
pub const MAX_STATE_NUMBERS: usize = 1 << 16;

/// The most 32-bit numbers in an input.
pub const MAX_INPUT_NUMBERS: usize = 96;

/// The most bytes that one string, list, set or map may take on the wire.
pub const MAX_COLLECTION_BYTES: usize = 1 << 20;

/// The most bytes that one effect may take on the wire.
pub const MAX_EFFECT_BYTES: usize = 1_024;

/// How many groups a field's audience can be chosen from.
pub const GROUPS: u8 = 8;

/// The furthest back that lag compensation can be set to look.
pub const MAX_REWIND: Duration = Duration::from_secs(2);

/// The smallest budget for each tick. It leaves room for state besides a snapshot's header.
pub const MIN_BUDGET_BYTES: usize = 32;

/// The highest tick rate, in ticks per second.
pub const MAX_TICK_RATE: u32 = 1_000;

/// The highest tick at which a server can start.
pub const MAX_START_TICK: u64 = 1 << 63;

/// How far from the server's own time an input may be stamped.
pub const INPUT_WINDOW: Duration = Duration::from_secs(4);

/// How late a press may reach the server and still count.
pub const MAX_PRESS_DELAY: Duration = Duration::from_secs(1);

/// The most presses that wait on a client for a tick of their own.
pub const MAX_WAITING_PRESSES: usize = 8;

/// How long both sides keep the states that deltas are built on. A client that acknowledges
/// nothing for this long is sent no state until it does.
pub const HISTORY: Duration = Duration::from_secs(4);

/// How much lost time a stalled server makes up. It lets the rest go.
pub const MAX_CATCH_UP: Duration = Duration::from_secs(1);

/// The longest interpolation delay or input margin that a client can be set to.
pub const MAX_BUFFER: Duration = Duration::from_secs(1);

/// How long a connection may take to complete the handshake.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The most despawns and effects that wait for one client's acknowledgement before it is disconnected.
pub const MAX_BACKLOG: usize = 1 << 20;

/// The most blocks that one client follows. A block holds up to 64 entities of one kind.
pub const MAX_BLOCKS: usize = 1 << 18;

/// The most bytes that one RPC, reply or synced value may take on the wire.
pub const MAX_CALL_BYTES: usize = 256 << 10;

/// How many RPCs a client may send in a second. Each full KiB of one counts as another.
pub const CALLS_PER_SECOND: u32 = 100;

/// How many RPCs a client that has been quiet may send at once.
pub const CALL_BURST: u32 = 300;

/// The most bytes of RPCs and identities that are on their way to a peer, or wait there.
pub const MAX_UNREAD_BYTES: usize = 1 << 20;

/// The most bytes of RPCs and identities that wait for one client before it is disconnected. From
/// half of this on, an RPC for such clients alone is refused.
pub const MAX_MAIL_BYTES: usize = 32 << 20;

/// How long a client may leave [`MAX_UNREAD_BYTES`] unread before it is disconnected.
pub const READ_TIMEOUT: Duration = Duration::from_secs(90);

/// How long a request waits for its reply.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// How long an RPC waits for an entity that the client has not been sent, once it has joined.
pub const ENTITY_WAIT: Duration = Duration::from_secs(10);
