//! Structs whose fields carry policies.
//!
//! A derive only lists the fields, in [`Record::visit`]. Each operation is a [`Visitor`] of that
//! list. Once inlined, the policies are constants and the walk is straight-line code.

use super::leaves::Step;
use super::{Blend, Field, Precision};

/// One bit for each replicated field of a record, in declaration order.
pub type FieldMask = u64;

/// A struct that lists its fields.
pub trait Record: Clone + Default + Send + Sync + 'static {
    /// The struct's name.
    const NAME: &'static str;

    /// Shows `visitor` every field in declaration order.
    fn visit(visitor: &mut impl Visitor<Self>);
}

/// An operation on the fields of `R`.
pub trait Visitor<R> {
    /// Visits a replicated field.
    fn field<F: Field>(&mut self, member: Member<R, F>);

    /// Visits a field that stays off the wire.
    #[inline(always)]
    fn local<F: Clone>(&mut self, _get: fn(&R) -> &F, _get_mut: fn(&mut R) -> &mut F) {}
}

/// A replicated field of `R`.
pub struct Member<R, F> {
    /// The field's name.
    pub name: &'static str,
    /// The field's bit in a mask of fields.
    pub bit: FieldMask,
    /// What the attributes ask for.
    pub policy: Policy,
    /// How the view moves between two values.
    pub blend: Blend<F>,
    /// Borrows the field.
    pub get: fn(&R) -> &F,
    /// Borrows the field mutably.
    pub get_mut: fn(&mut R) -> &mut F,
}

/// The attributes of a field, named as they are written.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Policy {
    pub step: Option<f64>,
    pub snap: Option<f64>,
    pub tolerance: Option<f64>,
    pub to: Audience,
    pub gather: Gather,
    pub rollback: Rollback,
    pub notify: bool,
    pub rewind: bool,
    pub position: bool,
}

/// Who receives a field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Audience {
    All,
    Owner,
    Others,
    Predictors,
    Group(u8),
}

/// What a rollback does to a field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Rollback {
    IfPredicted,
    Always,
    Never,
}

/// How the frames between two ticks make up an input field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Gather {
    Latest,
    Sum,
    AtPress,
}

impl Policy {
    /// A field without attributes.
    pub const PLAIN: Self = Self {
        step: None,
        snap: None,
        tolerance: None,
        to: Audience::All,
        gather: Gather::Latest,
        rollback: Rollback::IfPredicted,
        notify: false,
        rewind: false,
        position: false,
    };

    #[inline(always)]
    pub(super) fn wire_step(&self, precision: Precision) -> Option<Step> {
        let step = match (self.snap, precision) {
            (None, Precision::Rounded) => self.step,
            _ => self.snap,
        };
        step.map(Step::new)
    }
}

/// Runs `$body` for each replicated field of `$record`. The body sees the listed variables, which
/// stands in for a closure that is generic over the field's type.
macro_rules! for_fields {
    ($record:ty, [$($variable:ident: $type:ty),*], |$member:ident: $field:ident| $body:expr) => {{
        struct Operation<'a, 'b, R> {
            $($variable: $type,)*
            record: std::marker::PhantomData<&'a &'b R>,
        }

        impl<'a, 'b, R> $crate::field::Visitor<R> for Operation<'a, 'b, R> {
            #[inline(always)]
            fn field<$field: $crate::field::Field>(&mut self, $member: $crate::field::Member<R, $field>) {
                let Self { $($variable,)* .. } = self;
                $body;
            }
        }

        let mut operation = Operation::<$record> { $($variable,)* record: std::marker::PhantomData };
        <$record>::visit(&mut operation);
    }};
}
pub(super) use for_fields;
