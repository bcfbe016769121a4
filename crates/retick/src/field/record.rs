//! Structs whose fields carry policies, and what can be done to them field by field.
//!
//! A derive only lists the fields, in [`Record::visit`]. Each operation is a [`Visitor`] of that
//! list. Once inlined, the policies are constants and the walk is straight-line code.

use super::leaves::{Clamp, Forgive, Round, Step, each_leaf, fits};
use super::{Blend, Field, Precision, Reader, Rows, Writer};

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
}

/// Who receives a field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Audience {
    All,
    Owner,
    Others,
    Predictors,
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
    pub const PLAIN: Self =
        Self { step: None, snap: None, tolerance: None, to: Audience::All, gather: Gather::Latest };

    #[inline(always)]
    fn wire_step(&self, precision: Precision) -> Option<Step> {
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

/// What the schema keeps about a field.
#[derive(Clone)]
pub(crate) struct FieldInfo {
    pub name: &'static str,
    pub lanes: usize,
    pub kind: String,
    pub policy: Policy,
}

pub(crate) trait RecordOps: Record {
    fn fields() -> Vec<FieldInfo> {
        let mut fields = Vec::new();
        let list = &mut fields;
        for_fields!(Self, [list: &'a mut Vec<FieldInfo>], |member: F| {
            list.push(FieldInfo {
                name: member.name,
                lanes: F::LANES,
                kind: F::describe(),
                policy: member.policy,
            })
        });
        fields
    }

    /// The fields whose bits differ.
    #[inline(always)]
    fn diff(&self, other: &Self) -> FieldMask {
        let mut differing = 0;
        let (this, mask) = (self, &mut differing);
        for_fields!(Self, [this: &'a R, other: &'a R, mask: &'a mut FieldMask], |member: F| {
            if !(member.get)(this).same((member.get)(other)) {
                **mask |= member.bit;
            }
        });
        differing
    }

    /// The fields that differ by more than their tolerance.
    #[inline(always)]
    fn mismatch(&self, other: &Self) -> FieldMask {
        let mut differing = 0;
        let (this, mask) = (self, &mut differing);
        for_fields!(Self, [this: &'a R, other: &'a R, mask: &'a mut FieldMask], |member: F| {
            let (ours, theirs) = ((member.get)(this), (member.get)(other));
            let forgiven = |tolerance| {
                let mut ours = ours.clone();
                ours.leaves(theirs, &mut Forgive(tolerance));
                ours.same(theirs)
            };
            if !ours.same(theirs) && !member.policy.tolerance.is_some_and(forgiven) {
                **mask |= member.bit;
            }
        });
        differing
    }

    #[inline(always)]
    fn copy(&mut self, from: &Self, fields: FieldMask) {
        let to = self;
        for_fields!(Self, [to: &'a mut R, from: &'a R, fields: FieldMask], |member: F| {
            if *fields & member.bit != 0 {
                (member.get_mut)(to).clone_from((member.get)(from));
            }
        });
    }

    /// Whether any field stays off the wire. Such a field cannot be compared.
    #[inline(always)]
    fn has_local_fields() -> bool {
        struct Finder(bool);

        impl<R> Visitor<R> for Finder {
            #[inline(always)]
            fn field<F: Field>(&mut self, _: Member<R, F>) {}

            #[inline(always)]
            fn local<F: Clone>(&mut self, _: fn(&R) -> &F, _: fn(&mut R) -> &mut F) {
                self.0 = true;
            }
        }

        let mut finder = Finder(false);
        Self::visit(&mut finder);
        finder.0
    }

    /// Rounds the fields that ask for it. Returns those that were NaN or too large.
    #[inline(always)]
    fn snap(&mut self) -> FieldMask {
        let mut faulty = 0;
        let (this, mask) = (self, &mut faulty);
        for_fields!(Self, [this: &'a mut R, mask: &'a mut FieldMask], |member: F| {
            if let Some(step) = member.policy.snap.map(Step::new) {
                let value = (member.get_mut)(this);
                if !fits(value, Some(step)) {
                    std::hint::cold_path();
                    **mask |= member.bit;
                    each_leaf(value, &mut Clamp(step));
                }
                each_leaf(value, &mut Round(step));
            }
        });
        faulty
    }

    /// Writes `fields`. Returns those that were NaN or too large.
    #[inline(always)]
    fn write(&self, fields: FieldMask, precision: Precision, mut out: Writer<'_>) -> FieldMask {
        let mut faulty = 0;
        let (this, mask, out) = (self, &mut faulty, &mut out);
        for_fields!(
            Self,
            [this: &'a R, fields: FieldMask, precision: Precision, out: &'a mut Writer<'b>, mask: &'a mut FieldMask],
            |member: F| if *fields & member.bit != 0 {
                let value = (member.get)(this);
                out.step = member.policy.wire_step(*precision);
                if fits(value, out.step) {
                    value.write(out);
                } else {
                    std::hint::cold_path();
                    **mask |= member.bit;
                    let mut value = value.clone();
                    out.step.inspect(|&step| each_leaf(&mut value, &mut Clamp(step)));
                    value.write(out);
                }
            }
        );
        faulty
    }

    /// Overwrites `fields` with what [`Self::write`] wrote.
    #[inline(always)]
    fn read(&mut self, fields: FieldMask, precision: Precision, mut from: Reader<'_>) {
        let (this, from) = (self, &mut from);
        for_fields!(
            Self,
            [this: &'a mut R, fields: FieldMask, precision: Precision, from: &'a mut Reader<'b>],
            |member: F| if *fields & member.bit != 0 {
                from.step = member.policy.wire_step(*precision);
                *(member.get_mut)(this) = F::read(from);
            }
        );
    }

    /// Overwrites the fields that `rows` holds.
    #[inline(always)]
    fn read_row(&mut self, rows: &Rows<'_>, row: usize) {
        self.read(rows.fields, rows.precision, rows.reader(row));
    }

    /// The value in `row`, with defaults for the fields that `rows` lacks.
    #[inline(always)]
    fn from_row(rows: &Rows<'_>, row: usize) -> Self {
        let mut value = Self::default();
        value.read_row(rows, row);
        value
    }
}

impl<R: Record> RecordOps for R {}
