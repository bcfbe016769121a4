//! What a value must offer to be compared, blended and sent, and the policies that apply to it.
//!
//! On the wire a value is a fixed number of 32-bit *lanes*, and of *blobs* for what varies in size.
//! Everything else that retick does to a
//! value is a walk over its *leaves*: the floats, integers and presses inside it.

mod blend;
mod collections;
mod custom;
mod glam;
mod input;
mod lanes;
mod leaves;
mod ops;
mod print;
mod record;
mod rpc;
mod table;
mod types;

pub use blend::Blend;
pub(crate) use blend::{blend, offset, shift};
pub use custom::CustomField;
pub(crate) use custom::field_as;
pub use input::{Input, Press, Pressed};
pub(crate) use input::{InputOps, PressId};
pub(crate) use lanes::{Blob, Flat, Packed, Place, word_at};
pub use lanes::{Reader, Shape, Writer};
pub use leaves::Leaves;
pub(crate) use ops::{FieldInfo, RecordOps};
pub use print::Printed;
pub(crate) use print::excerpts;
pub use record::{Audience, FieldMask, Gather, Member, Policy, Record, Rollback, Visitor};
pub(crate) use rpc::Answer;
pub use rpc::{Request, Rpc, RpcRules, Synced};
pub(crate) use table::{
    Precision, ROWS, RowMask, Rows, RowsMut, Table, is_same_blob, mask_of, rows_of, rows_where,
};
pub use types::describe_variant;

/// A type that can be a field of a [`State`], an [`Input`], an [`Effect`], an [`Rpc`] or a
/// [`Synced`] value.
///
/// - Numbers, `bool`, `char`, [`Entity`](crate::Entity), [`PlayerId`](crate::PlayerId),
///   [`Identity`](crate::Identity),
///   [`Tick`](crate::Tick) and [`Timer`](crate::Timer).
/// - glam's vectors and quaternions, with the `glam032`, `glam033` or `glam034` feature.
/// - Arrays, tuples, `Option` and `Arc` of fields.
/// - `String`, `Vec`, `VecDeque`, `BTreeSet` and `BTreeMap`, except in an input.
/// - Any [`CustomField`].
/// - Your own structs and enums, by deriving it:
///
/// ```
/// #[derive(retick::Field, Clone, Default)]
/// enum Stance {
///     #[default]
///     Standing,
///     Sliding { speed: f32 },
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be replicated",
    label = "not a retick field",
    note = "add `#[derive(retick::Field, Clone)]` to `{Self}`, or keep it off the wire with `#[net(local)]`",
    note = "for a `HashMap` or `HashSet`, write `BTreeMap` or `BTreeSet`: all peers must loop in one order",
    note = "glam's types need retick's `glam032`, `glam033` or `glam034` feature"
)]
pub trait Field: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    const SHAPE: Shape;

    /// The type as the handshake spells it.
    #[doc(hidden)]
    fn describe() -> String;

    #[doc(hidden)]
    fn print(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result;

    /// Whether the two are the same bit for bit.
    #[doc(hidden)]
    fn same(&self, other: &Self) -> bool;

    #[doc(hidden)]
    fn write(&self, out: &mut Writer<'_>);

    /// Gives a valid value whatever the lanes hold.
    #[doc(hidden)]
    fn read(from: &mut Reader<'_>) -> Self;

    /// Visits each leaf together with its counterpart in `other`, where it has one.
    #[doc(hidden)]
    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves);
}

/// A component: a piece of an entity's state, which is replicated and rolled back.
///
/// ```
/// #[derive(retick::State, Clone, Default)]
/// struct Body {
///     #[net(step = 0.001, interpolate)]
///     position: [f32; 3],
///     #[net(to = predictors)]
///     velocity: [f32; 3],
/// }
/// ```
///
/// | `#[net(..)]` on a field | Meaning |
/// |---|---|
/// | `step = 0.01` | Clients that only display the field get it rounded to this step while it moves. The simulation is unchanged, and a client that predicts it gets the exact bits. |
/// | `snap = 0.01` | The field is rounded to this step after every tick, on both sides, which makes it cheap for predicting clients too. |
/// | `tolerance = 0.01` | A prediction this close to the server's value costs no rollback. |
/// | `interpolate` | The view blends the field between ticks and eases its corrections. |
/// | `interpolate = angle` | The same for radians, the short way round. |
/// | `interpolate = rotation` | The same for a quaternion. |
/// | `interpolate = path` | Blends with your `fn(&T, &T, f32) -> T`. The fraction is negative when extrapolating. |
/// | `to = owner` | Who receives the field: `all` (the default), `owner`, `others`, `predictors`, `server`, or `group(n)` for the owner and the players in that [group](crate::EntityMut::set_group). |
/// | `notify` | A change makes an [`Event::Changed`](crate::Event::Changed). |
/// | `rewind` | [`Sim::seen`](crate::Sim::seen) reads the field as a player saw it. |
/// | `position` | The field says where the entity is, for [`EntityMut::visible_nearby`](crate::EntityMut::visible_nearby). |
/// | `always_rollback` | A client's write shows at once even if it does not predict the entity, as for damage to an enemy. |
/// | `never_rollback` | A rollback neither restores nor replays the field, and the field causes none. |
/// | `local` | The field is rolled back but never sent. It can be of any `Clone` type. |
///
/// | `#[net(..)]` on the struct | Meaning |
/// |---|---|
/// | `local` | Every field is `local`. A client that predicts the entity has the component whenever the server does, starting from its default. |
/// | `server` | Only the server has the component. On a client, inserting it does nothing. |
/// | `client` | Only clients have the component, each its own. On the server, inserting it does nothing. |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    note = "add `#[derive(retick::State, Clone, Default)]` to `{Self}`"
)]
pub trait State: Record {
    #[doc(hidden)]
    const HOME: Home;
}

/// Something for the presentation that happens once, such as a sound or a spark.
///
/// [`Caused::emit`](crate::Caused::emit) sends one, and it arrives as an
/// [`Event::Effect`](crate::Event::Effect). A field can take `#[net(step = 0.01)]`.
///
/// ```
/// #[derive(retick::Effect, Clone, Default)]
/// struct Bang {
///     #[net(step = 0.01)]
///     at: [f32; 2],
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an effect",
    note = "add `#[derive(retick::Effect, Clone, Default)]` to `{Self}`"
)]
pub trait Effect: Record {}

/// Which peers have a component.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Home {
    Everywhere,
    /// The server, and the clients that predict the entity.
    Predictors,
    Server,
    Client,
    /// Each peer keeps it for itself.
    Each,
}

impl Home {
    pub(crate) fn is_replicated(self) -> bool {
        matches!(self, Self::Everywhere | Self::Predictors)
    }
}
