//! The records of the reliable layer.

use super::{Blend, Field, Member, Policy, Record, Visitor};

/// A message that arrives exactly once and in order: a remote procedure call.
///
/// [`Client::send`](crate::Client::send) and [`Server::send`](crate::Server::send) send one, and it
/// arrives as a [`Call`](crate::Call). A field can take `#[net(step = 0.01)]`.
///
/// ```
/// #[derive(retick::Rpc, Clone, Default)]
/// #[net(from = anyone, reply = bool)]
/// struct Buy {
///     item: u32,
/// }
/// ```
///
/// | `#[net(..)]` on the struct | Meaning |
/// |---|---|
/// | `from = anyone` | Any client that has the identity or entity may address it. By default only its owner may. |
/// | `reply = Type` | The receiver answers with this [`Field`], which makes the RPC a [`Request`]. |
/// | `buffered` | The server keeps its latest call to each identity, and to none, for those who come later. |
///
/// No field's type can contain itself, so a peer cannot nest a message deeper than you have:
///
/// ```compile_fail,E0391
/// #[derive(retick::Field, Clone, Default)]
/// struct Tree(Vec<Tree>);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an RPC",
    note = "add `#[derive(retick::Rpc, Clone, Default)]` to `{Self}`"
)]
pub trait Rpc: Record {
    /// What the receiver answers with, if this is a [`Request`].
    type Reply: Field;

    #[doc(hidden)]
    const RULES: RpcRules;
}

/// An [`Rpc`] with `#[net(reply = Type)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` takes no reply",
    note = "add `#[net(reply = Type)]` to `{Self}`"
)]
pub trait Request: Rpc {}

/// A value that the server keeps on an [identity](crate::Identity), and that its observers get
/// reliably. It is never predicted or rolled back.
///
/// A field can take `#[net(step = 0.01)]` and `#[net(to = owner)]`. The others read such a field as
/// its default, and do not get a value at all if every field is the owner's.
///
/// ```
/// #[derive(retick::Synced, Clone, Default)]
/// struct Profile {
///     name: String,
///     #[net(to = owner)]
///     items: Vec<u32>,
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a synced value",
    note = "add `#[derive(retick::Synced, Clone, Default)]` to `{Self}`"
)]
pub trait Synced: Record {}

/// What the attributes of an RPC ask for.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RpcRules {
    pub from_anyone: bool,
    pub has_reply: bool,
    pub buffered: bool,
}

/// A reply as a record. It is an option only in order to have a default.
#[derive(Clone)]
pub(crate) struct Answer<F>(pub Option<F>);

impl<F> Default for Answer<F> {
    fn default() -> Self {
        Self(None)
    }
}

impl<F: Field> Record for Answer<F> {
    const NAME: &'static str = "reply";

    fn visit(visitor: &mut impl Visitor<Self>) {
        visitor.field(Member {
            name: "0",
            bit: 1,
            policy: Policy::PLAIN,
            blend: Blend::None,
            get: |this: &Self| &this.0,
            get_mut: |this| &mut this.0,
        });
    }
}
