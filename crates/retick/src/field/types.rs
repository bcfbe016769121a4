//! The standard types that are fields.

use super::{Field, Leaves, Printed, Reader, Shape, Writer, field_as};
use crate::time::{Tick, Timer};
use std::{array, fmt};

macro_rules! number {
    ($($number:ty: $lanes:literal, $put:ident, $carrier:ty;)*) => {$(
        impl Field for $number {
            const SHAPE: Shape = Shape::lanes($lanes);

            fn describe() -> String {
                stringify!($number).into()
            }

            fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, "{self:?}")
            }

            #[inline(always)]
            fn same(&self, other: &Self) -> bool {
                self == other
            }

            #[inline(always)]
            fn write(&self, out: &mut Writer<'_>) {
                out.$put(*self as $carrier);
            }

            #[inline(always)]
            fn read(from: &mut Reader<'_>) -> Self {
                from.$put() as Self
            }

            #[inline(always)]
            fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
                let mut value = *self as i128;
                visit.integer(&mut value, *other as i128);
                *self = value.clamp(Self::MIN as i128, Self::MAX as i128) as Self;
            }
        }
    )*};
}

number! {
    i8: 1, lane, i32;
    u8: 1, lane, i32;
    i16: 1, lane, i32;
    u16: 1, lane, i32;
    i32: 1, lane, i32;
    u32: 1, lane, i32;
    i64: 2, wide, i64;
    u64: 2, wide, i64;
    isize: 2, wide, i64;
    usize: 2, wide, i64;
}

macro_rules! float {
    ($($float:ty: $lanes:literal, $put:ident;)*) => {$(
        impl Field for $float {
            const SHAPE: Shape = Shape { floats: 1, ..Shape::lanes($lanes) };

            fn describe() -> String {
                stringify!($float).into()
            }

            fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, "{self:?}")
            }

            #[inline(always)]
            fn same(&self, other: &Self) -> bool {
                self.to_bits() == other.to_bits()
            }

            #[inline(always)]
            fn write(&self, out: &mut Writer<'_>) {
                let number = out.float(*self);
                out.$put(number as _);
            }

            #[inline(always)]
            fn read(from: &mut Reader<'_>) -> Self {
                let number = from.$put();
                from.float(number as i64)
            }

            #[inline(always)]
            fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
                visit.float(self, *other);
            }
        }
    )*};
}

float! {
    f32: 1, lane;
    f64: 2, wide;
}

field_as!(bool, "bool", u8, u8::from, |number| number != 0);
field_as!(char, "char", u32, u32::from, |code| char::from_u32(code).unwrap_or_default());
field_as!(Tick, "Tick", u64, |tick: Tick| tick.0, Tick);
field_as!(Timer, "Timer", Tick, Timer::ends, Timer::until);

impl<F: Field, const N: usize> Field for [F; N] {
    const SHAPE: Shape = F::SHAPE.times(N);

    fn describe() -> String {
        format!("[{}; {N}]", F::describe())
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.iter().map(Printed)).finish()
    }

    #[inline(always)]
    fn same(&self, other: &Self) -> bool {
        (0..N).fold(true, |same, k| same & self[k].same(&other[k]))
    }

    #[inline(always)]
    fn write(&self, out: &mut Writer<'_>) {
        for item in self {
            item.write(out);
        }
    }

    #[inline(always)]
    fn read(from: &mut Reader<'_>) -> Self {
        if N == 0 || F::SHAPE.blobs > 0 {
            return array::from_fn(|_| F::read(from));
        }
        // `from_fn` is not always inlined, and then takes the reader out of its registers.
        let mut all = array::repeat(F::read(from));
        for item in &mut all[1..] {
            *item = F::read(from);
        }
        all
    }

    #[inline(always)]
    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
        for (item, other) in self.iter_mut().zip(other) {
            item.leaves(other, visit);
        }
    }
}

impl<F: Field> Field for Option<F> {
    const SHAPE: Shape = Shape::TAG.and(F::SHAPE);

    fn describe() -> String {
        format!("Option<{}>", F::describe())
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.as_ref().map(Printed))
    }

    #[inline]
    fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Some(value), Some(other)) => value.same(other),
            _ => self.is_none() && other.is_none(),
        }
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_>) {
        self.is_some().write(out);
        match self {
            Some(value) => value.write(out),
            None => out.pad(F::SHAPE),
        }
    }

    #[inline]
    fn read(from: &mut Reader<'_>) -> Self {
        if bool::read(from) {
            return Some(F::read(from));
        }
        from.skip(F::SHAPE);
        None
    }

    #[inline]
    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
        if let (Some(value), Some(other)) = (self, other) {
            value.leaves(other, visit);
        }
    }
}

macro_rules! tuple {
    ($($item:ident $index:tt),*) => {
        impl<$($item: Field),*> Field for ($($item,)*) {
            const SHAPE: Shape = Shape::EMPTY$(.and($item::SHAPE))*;

            fn describe() -> String {
                format!("({})", [$($item::describe()),*].join(", "))
            }

            fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.debug_tuple("")$(.field(&Printed(&self.$index)))*.finish()
            }

            #[inline(always)]
            fn same(&self, other: &Self) -> bool {
                $(self.$index.same(&other.$index))&&*
            }

            #[inline(always)]
            fn write(&self, out: &mut Writer<'_>) {
                $(self.$index.write(out);)*
            }

            #[inline(always)]
            fn read(from: &mut Reader<'_>) -> Self {
                ($($item::read(from),)*)
            }

            #[inline(always)]
            fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
                $(self.$index.leaves(&other.$index, visit);)*
            }
        }
    };
}

field_as!((), "()", [u8; 0], |()| [], |_| ());

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);

/// Spells a struct, or one variant of an enum, from the names and types of its fields.
pub fn describe_variant(name: &str, fields: &[(&str, String)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| format!("{name}: {kind}")).collect();
    if fields.is_empty() { name.into() } else { format!("{name} {{ {} }}", fields.join(", ")) }
}
