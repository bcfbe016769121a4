//! One component or several, as a loop or a spawn takes them.

use super::shared::Lender;
use super::{Entity, Schema, Scope, World};
use crate::field::{Home, State};

/// A component, or a tuple of up to eight different ones.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a component nor a tuple of components",
    note = "derive `retick::State` for each, and write a closure's parameter as `body: &mut Body` or `(body, gun): &mut (Body, Gun)`"
)]
pub trait Bundle: Clone + 'static {
    #[doc(hidden)]
    type Lenders<'a>;

    #[doc(hidden)]
    fn lenders(world: &World) -> Self::Lenders<'_>;

    #[doc(hidden)]
    fn register(schema: &mut Schema);

    /// Calls `visit` with the id of each component.
    #[doc(hidden)]
    fn components(world: &World, visit: &mut impl FnMut(usize));

    #[doc(hidden)]
    fn take(lenders: &mut Self::Lenders<'_>, entity: Entity) -> Option<Self>;

    #[doc(hidden)]
    fn put(self, lenders: &mut Self::Lenders<'_>, entity: Entity);

    /// Visits those of `entities` that have all the components. As an argument, the `input` is known
    /// to stay as it is, so what follows from it alone is worked out before the loop.
    #[doc(hidden)]
    #[inline(never)]
    fn lend<I>(
        lenders: &mut Self::Lenders<'_>,
        entities: &[Entity],
        input: &I,
        visit: &mut impl FnMut(Entity, &I, &mut Self),
    ) {
        for &entity in entities {
            if let Some(mut components) = Self::take(lenders, entity) {
                visit(entity, input, &mut components);
                components.put(lenders, entity);
            }
        }
    }

    #[doc(hidden)]
    fn insert(self, world: &World, entity: Entity, accepts: &impl Fn(Home) -> bool);

    /// Reads an entity whether or not it is simulated.
    #[doc(hidden)]
    fn read(scope: &Scope<'_>, entity: Entity) -> Option<Self>;

    #[doc(hidden)]
    fn write_remote(self, old: &Self, scope: &Scope<'_>, entity: Entity);
}

impl<T: State> Bundle for T {
    type Lenders<'a> = Lender<'a, T>;

    #[inline]
    #[track_caller]
    fn lenders(world: &World) -> Lender<'_, T> {
        world.typed().lender()
    }

    fn register(schema: &mut Schema) {
        schema.state::<T>();
    }

    #[inline]
    #[track_caller]
    fn components(world: &World, visit: &mut impl FnMut(usize)) {
        visit(world.schema.id::<T>());
    }

    #[inline(always)]
    fn take(lender: &mut Lender<'_, T>, entity: Entity) -> Option<Self> {
        lender.take(entity)
    }

    #[inline(always)]
    fn put(self, lender: &mut Lender<'_, T>, entity: Entity) {
        lender.put(entity, self);
    }

    #[track_caller]
    fn insert(self, world: &World, entity: Entity, accepts: &impl Fn(Home) -> bool) {
        let column = world.typed();
        if accepts(T::HOME) {
            column.insert(entity, self);
        }
    }

    fn read(scope: &Scope<'_>, entity: Entity) -> Option<Self> {
        scope.get(entity)
    }

    fn write_remote(self, old: &Self, scope: &Scope<'_>, entity: Entity) {
        scope.write_remote(entity, old, self);
    }
}

macro_rules! tuple {
    ($($item:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($item: Bundle),*> Bundle for ($($item,)*) {
            type Lenders<'a> = ($($item::Lenders<'a>,)*);

            #[inline]
            #[track_caller]
            fn lenders(world: &World) -> Self::Lenders<'_> {
                ($($item::lenders(world),)*)
            }

            fn register(schema: &mut Schema) {
                $($item::register(schema);)*
            }

            #[inline]
            #[track_caller]
            fn components(world: &World, visit: &mut impl FnMut(usize)) {
                $($item::components(world, visit);)*
            }

            #[inline(always)]
            fn take(lenders: &mut Self::Lenders<'_>, entity: Entity) -> Option<Self> {
                Some(($($item::take(&mut lenders.$index, entity)?,)*))
            }

            #[inline(always)]
            fn put(self, lenders: &mut Self::Lenders<'_>, entity: Entity) {
                $(self.$index.put(&mut lenders.$index, entity);)*
            }

            #[track_caller]
            fn insert(self, world: &World, entity: Entity, accepts: &impl Fn(Home) -> bool) {
                $(self.$index.insert(world, entity, accepts);)*
            }

            fn read(scope: &Scope<'_>, entity: Entity) -> Option<Self> {
                Some(($($item::read(scope, entity)?,)*))
            }

            fn write_remote(self, old: &Self, scope: &Scope<'_>, entity: Entity) {
                $(self.$index.write_remote(&old.$index, scope, entity);)*
            }
        }
    };
}

tuple!();
tuple!(A 0);
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
