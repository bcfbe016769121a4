//! A game's own field types.

use super::{Field, Leaves, Reader, Shape, Writer};
use std::fmt;

/// Makes a type a [`Field`] by converting it to and from one. It is for types that cannot derive
/// `Field`, or that hold more than they send.
///
/// ```
/// #[derive(Clone, Default)]
/// struct Route {
///     stops: Vec<u16>,
///     /// Worked out from `stops` when it is needed.
///     length: Option<f32>,
/// }
///
/// impl retick::CustomField for Route {
///     const NAME: &str = "Route";
///     const AFTER_ROLLBACK: Option<fn(&mut Self)> = Some(|route| route.length = None);
///
///     type Wire = Vec<u16>;
///
///     fn to_wire(&self) -> Vec<u16> {
///         self.stops.clone()
///     }
///
///     fn from_wire(stops: Vec<u16>) -> Self {
///         Self { stops, length: None }
///     }
/// }
/// ```
pub trait CustomField: Clone + Send + Sync + 'static {
    /// The type's name in the handshake.
    const NAME: &'static str;

    /// Runs on each such field of the predicted entities when a rollback has restored them and laid
    /// the server's values over them, before the replay.
    const AFTER_ROLLBACK: Option<fn(&mut Self)> = None;

    /// Whether the type holds nothing besides its wire form.
    #[doc(hidden)]
    const PLAIN: bool = false;

    /// What is sent, compared, rounded and blended in its place.
    type Wire: Field;

    /// What to send.
    fn to_wire(&self) -> Self::Wire;

    #[doc(hidden)]
    fn print_custom(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_wire().print(out)
    }

    /// The inverse of [`Self::to_wire`]. It must not panic, whatever it is given.
    fn from_wire(wire: Self::Wire) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: CustomField> Field for T {
    const SHAPE: Shape =
        T::Wire::SHAPE.and(Shape { hooked: T::AFTER_ROLLBACK.is_some(), ..Shape::EMPTY });

    fn describe() -> String {
        if T::PLAIN { T::NAME.into() } else { format!("{}({})", T::NAME, T::Wire::describe()) }
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print_custom(out)
    }

    #[inline(always)]
    fn same(&self, other: &Self) -> bool {
        self.to_wire().same(&other.to_wire())
    }

    #[inline(always)]
    fn write(&self, out: &mut Writer<'_>) {
        self.to_wire().write(out);
    }

    #[inline(always)]
    fn read(from: &mut Reader<'_>) -> Self {
        T::from_wire(T::Wire::read(from))
    }

    #[inline(always)]
    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
        let mut wire = self.to_wire();
        wire.leaves(&other.to_wire(), visit);
        // What the type holds besides its wire form survives a visit that changes nothing.
        if T::PLAIN || !wire.same(&self.to_wire()) {
            *self = T::from_wire(wire);
        }
        if let Some(hook) = T::AFTER_ROLLBACK.filter(|_| visit.is_rollback()) {
            hook(self);
        }
    }
}

/// Implements [`CustomField`] for a `Copy` type.
macro_rules! field_as {
    ($type:ty, $name:expr, $wire:ty, $to:expr, $from:expr) => {
        impl $crate::field::CustomField for $type {
            const NAME: &'static str = $name;
            const PLAIN: bool = true;

            type Wire = $wire;

            fn print_custom(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(out, "{self:?}")
            }

            #[inline(always)]
            fn to_wire(&self) -> $wire {
                $to(*self)
            }

            #[inline(always)]
            fn from_wire(wire: $wire) -> Self {
                $from(wire)
            }
        }
    };
}
pub(crate) use field_as;
