//! The fields whose size varies. Each is one blob, and a change to it is sent as a patch.
//!
//! Hash maps are left out on purpose: their order differs between peers, and so would a `tick` that
//! loops over one.

use super::{Field, Flat, Leaves, Printed, Reader, Shape, Writer};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

/// No count comes first, so that appending changes only the end.
fn write_all<T>(
    out: &mut Writer<'_>,
    shape: Shape,
    items: impl Iterator<Item = T>,
    write: impl Fn(T, &mut Writer<'_>),
) {
    let (mut flat, mut bytes) = (Flat::new(shape, out.step), Vec::new());
    for item in items {
        flat.write(&mut bytes, |out| write(item, out));
    }
    out.blob(&bytes);
}

fn read_all<F: Field, C: FromIterator<F>>(from: &mut Reader<'_>) -> C {
    let (mut flat, mut bytes, mut items) =
        (Flat::new(F::SHAPE, from.step), from.blob(), Vec::new());
    // A remnant that is too short for an item could otherwise stand for a large one.
    while bytes.len() >= (F::SHAPE.lanes + F::SHAPE.blobs).max(1) {
        items.push(flat.read(&mut bytes, F::read));
    }
    items.into_iter().collect()
}

impl Field for String {
    const SHAPE: Shape = Shape::EMPTY.collection();

    fn describe() -> String {
        "String".into()
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self:?}")
    }

    fn same(&self, other: &Self) -> bool {
        self == other
    }

    fn write(&self, out: &mut Writer<'_>) {
        out.blob(self.as_bytes());
    }

    fn read(from: &mut Reader<'_>) -> Self {
        Self::from_utf8_lossy(from.blob()).into()
    }

    fn leaves(&mut self, _: &Self, _: &mut impl Leaves) {}
}

macro_rules! sequence {
    ($name:literal, $type:ident<F $(: $bound:ident)?>, $leaves:ident) => {
        impl<F: Field $(+ $bound)?> Field for $type<F> {
            const SHAPE: Shape = F::SHAPE.collection();

            fn describe() -> String {
                format!("{}<{}>", $name, F::describe())
            }

            fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.debug_list().entries(self.iter().map(Printed)).finish()
            }

            fn same(&self, other: &Self) -> bool {
                self.len() == other.len() && self.iter().zip(other).all(|(a, b)| a.same(b))
            }

            fn write(&self, out: &mut Writer<'_>) {
                write_all(out, F::SHAPE, self.iter(), F::write);
            }

            fn read(from: &mut Reader<'_>) -> Self {
                read_all(from)
            }

            fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
                $leaves(self, other, visit);
            }
        }
    };
}

sequence!("List", Vec<F>, list_leaves);
sequence!("List", VecDeque<F>, list_leaves);
sequence!("Set", BTreeSet<F: Ord>, set_leaves);

fn list_leaves<'a, F: Field>(
    list: impl IntoIterator<Item = &'a mut F>,
    other: impl IntoIterator<Item = &'a F>,
    visit: &mut impl Leaves,
) {
    list.into_iter().zip(other).for_each(|(item, other)| item.leaves(other, visit));
}

/// Keys cannot be changed in place, and only ids among them ever need to be.
fn set_leaves<F: Field + Ord>(set: &mut BTreeSet<F>, _: &BTreeSet<F>, visit: &mut impl Leaves) {
    if F::SHAPE.refers {
        *set = set.iter().map(|key| visited(key, visit)).collect();
    }
}

fn visited<F: Field>(key: &F, visit: &mut impl Leaves) -> F {
    let mut copy = key.clone();
    copy.leaves(key, visit);
    copy
}

impl<K: Field + Ord, V: Field> Field for BTreeMap<K, V> {
    const SHAPE: Shape = K::SHAPE.and(V::SHAPE).collection();

    fn describe() -> String {
        format!("Map<{}, {}>", K::describe(), V::describe())
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.iter().map(|(k, v)| (Printed(k), Printed(v)))).finish()
    }

    fn same(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self.iter().zip(other).all(|(a, b)| a.0.same(b.0) && a.1.same(b.1))
    }

    fn write(&self, out: &mut Writer<'_>) {
        write_all(out, <(K, V)>::SHAPE, self.iter(), |(key, value), out| {
            key.write(out);
            value.write(out);
        });
    }

    fn read(from: &mut Reader<'_>) -> Self {
        read_all::<(K, V), _>(from)
    }

    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
        for (key, value) in self.iter_mut() {
            other.get(key).inspect(|other| value.leaves(other, visit));
        }
        if K::SHAPE.refers {
            *self = std::mem::take(self)
                .into_iter()
                .map(|(key, value)| (visited(&key, visit), value))
                .collect();
        }
    }
}

/// A large value that seldom changes is then neither copied nor compared in each tick.
impl<F: Field> Field for Arc<F> {
    const SHAPE: Shape = F::SHAPE;

    fn describe() -> String {
        F::describe()
    }

    fn print(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        F::print(self, out)
    }

    fn same(&self, other: &Self) -> bool {
        Arc::ptr_eq(self, other) || F::same(self, other)
    }

    fn write(&self, out: &mut Writer<'_>) {
        F::write(self, out);
    }

    fn read(from: &mut Reader<'_>) -> Self {
        Arc::new(F::read(from))
    }

    fn leaves(&mut self, other: &Self, visit: &mut impl Leaves) {
        let mut visited = F::clone(self);
        visited.leaves(other, visit);
        if F::SHAPE.hooked || !visited.same(self) {
            *self = Arc::new(visited);
        }
    }
}
