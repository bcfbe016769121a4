//! What can be done to a record, field by field. Every policy is a mask given to one of these.

use super::leaves::{
    Clamp, Coordinates, Finite, Forgive, Ids, RolledBack, Round, Step, each_leaf, fits,
};
use super::record::for_fields;
use super::{
    Blend, Field, FieldMask, Member, Packed, Place, Policy, Precision, Printed, Reader, Record,
    Rows, Shape, Visitor, Writer,
};

/// What the schema keeps about a field.
#[derive(Clone)]
pub(crate) struct FieldInfo {
    pub name: &'static str,
    pub shape: Shape,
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
                shape: F::SHAPE,
                kind: F::describe(),
                policy: member.policy,
            })
        });
        fields
    }

    /// The fields for which `test` holds, given whether they are interpolated. It folds to a
    /// constant.
    #[inline(always)]
    fn mask(test: fn(&Policy, Shape, bool) -> bool) -> FieldMask {
        let mut found = 0;
        let mask = &mut found;
        for_fields!(Self, [test: fn(&Policy, Shape, bool) -> bool, mask: &'a mut FieldMask], |member: F| {
            if test(&member.policy, F::SHAPE, !matches!(member.blend, Blend::None)) {
                **mask |= member.bit;
            }
        });
        found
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

    /// Rounds the fields as a trip over the wire at this precision would. Returns those that were
    /// NaN or too large.
    #[inline(always)]
    fn round(&mut self, precision: Precision) -> FieldMask {
        // Without a branch between them, the floats of all fields share vectors.
        let (this, mut all_fit) = (&*self, true);
        let fit = &mut all_fit;
        for_fields!(Self, [this: &'a R, precision: Precision, fit: &'a mut bool], |member: F| {
            if let Some(step) = member.policy.wire_step(*precision) {
                **fit &= fits((member.get)(this), Some(step));
            }
        });
        let faulty = if all_fit { 0 } else { self.clamp(precision) };
        let this = self;
        for_fields!(Self, [this: &'a mut R, precision: Precision], |member: F| {
            if let Some(step) = member.policy.wire_step(*precision) {
                each_leaf((member.get_mut)(this), &mut Round(step));
            }
        });
        faulty
    }

    /// Makes the fields fit their steps, and returns those that did not.
    #[cold]
    #[inline(never)]
    fn clamp(&mut self, precision: Precision) -> FieldMask {
        let mut faulty = 0;
        let (this, mask) = (self, &mut faulty);
        for_fields!(Self, [this: &'a mut R, precision: Precision, mask: &'a mut FieldMask], |member: F| {
            let (value, step) = ((member.get_mut)(this), member.policy.wire_step(*precision));
            if let Some(step) = step.filter(|_| !fits(value, step)) {
                **mask |= member.bit;
                each_leaf(value, &mut Clamp(step));
            }
        });
        faulty
    }

    /// Replaces NaN and infinity with zero.
    fn make_finite(&mut self) {
        let this = self;
        for_fields!(Self, [this: &'a mut R], |member: F| if F::SHAPE.floats > 0 {
            each_leaf((member.get_mut)(this), &mut Finite);
        });
    }

    /// Shows `visit` the id of each entity that the replicated fields name.
    fn visit_ids(&mut self, visit: &mut dyn FnMut(&mut u64)) {
        let (this, ids) = (self, &mut Ids(visit));
        for_fields!(Self, [this: &'a mut R, ids: &'a mut Ids<'b>], |member: F| if F::SHAPE.refers {
            each_leaf((member.get_mut)(this), &mut **ids);
        });
    }

    /// A copy in which each id that is `hidden` is zero.
    fn veiled(&self, hidden: impl Fn(u64) -> bool) -> Self {
        let mut copy = self.clone();
        copy.visit_ids(&mut |id| *id = if hidden(*id) { 0 } else { *id });
        copy
    }

    /// The field with `position`.
    #[inline(always)]
    fn position(&self) -> [f32; 3] {
        let mut found = Coordinates([0.0; 3], 0);
        let (this, coordinates) = (self, &mut found);
        for_fields!(Self, [this: &'a R, coordinates: &'a mut Coordinates], |member: F| if member.policy.position {
            each_leaf(&mut (member.get)(this).clone(), &mut **coordinates);
        });
        found.0
    }

    fn run_rollback_hooks(&mut self) {
        let this = self;
        for_fields!(Self, [this: &'a mut R], |member: F| if F::SHAPE.hooked {
            each_leaf((member.get_mut)(this), &mut RolledBack);
        });
    }

    /// Writes `fields`, except collections outside `changed`. Returns the fields that were NaN or
    /// too large.
    #[inline(always)]
    fn write(
        &self,
        (fields, changed): (FieldMask, FieldMask),
        precision: Precision,
        out: &mut Writer<'_>,
    ) -> FieldMask {
        let mut faulty = 0;
        let (this, mask) = (self, &mut faulty);
        for_fields!(
            Self,
            [this: &'a R, fields: FieldMask, changed: FieldMask, precision: Precision, out: &'a mut Writer<'b>, mask: &'a mut FieldMask],
            |member: F| if *fields & member.bit != 0 {
                if F::SHAPE.blobs > 0 && *changed & member.bit == 0 {
                    out.skip(F::SHAPE);
                } else {
                    let (value, step) = ((member.get)(this), member.policy.wire_step(*precision));
                    // An exact value has to fit its step too, since it may be rounded at any time.
                    let unused = member.policy.wire_step(Precision::Rounded).filter(|_| step.is_none());
                    if !write_field(value, step, out) || unused.is_some() && !fits(value, unused) {
                        **mask |= member.bit;
                    }
                }
            }
        );
        faulty
    }

    /// Reads what [`Self::write`] wrote of `fields`, into those that are also `wanted`.
    #[inline(always)]
    fn read(
        &mut self,
        (fields, wanted): (FieldMask, FieldMask),
        precision: Precision,
        from: &mut Reader<'_>,
    ) {
        let this = self;
        for_fields!(
            Self,
            [this: &'a mut R, fields: FieldMask, wanted: FieldMask, precision: Precision, from: &'a mut Reader<'b>],
            |member: F| if *fields & *wanted & member.bit != 0 {
                from.step = member.policy.wire_step(*precision);
                *(member.get_mut)(this) = F::read(from);
            } else if *fields & member.bit != 0 {
                from.skip(F::SHAPE);
            }
        );
    }

    fn pack(&self, out: &mut Packed) {
        self.write((FieldMask::MAX, FieldMask::MAX), Precision::Rounded, &mut out.writer());
    }

    /// The fields without a place have their defaults.
    fn unpack(from: &Packed, places: &[Place]) -> Self {
        let mut value = Self::default();
        for &(field, before) in places {
            value.read((field, field), Precision::Rounded, &mut from.reader(before));
        }
        value
    }

    fn print(&self, field: FieldMask) -> String {
        let mut text = String::new();
        let (this, out) = (self, &mut text);
        for_fields!(Self, [this: &'a R, field: FieldMask, out: &'a mut String], |member: F| if *field == member.bit {
            **out = format!("{:?}", Printed((member.get)(this)));
        });
        text
    }

    /// Overwrites the `wanted` fields that `rows` holds.
    #[inline(always)]
    fn read_row(&mut self, rows: &Rows<'_>, row: usize, wanted: FieldMask) {
        self.read((rows.fields, wanted), rows.precision, &mut rows.reader(row));
    }

    /// The value in `row`, with defaults for the fields that `rows` lacks.
    #[inline(always)]
    fn from_row(rows: &Rows<'_>, row: usize) -> Self {
        let mut value = Self::default();
        value.read_row(rows, row, FieldMask::MAX);
        value
    }
}

/// Returns whether the value fitted as it is.
#[inline(always)]
fn write_field<F: Field>(value: &F, step: Option<Step>, out: &mut Writer<'_>) -> bool {
    (out.step, out.overflowed) = (step, false);
    if fits(value, step) {
        value.write(out);
        return F::SHAPE.blobs == 0 || !out.overflowed;
    }
    std::hint::cold_path();
    let mut value = value.clone();
    step.inspect(|&step| each_leaf(&mut value, &mut Clamp(step)));
    value.write(out);
    false
}

impl<R: Record> RecordOps for R {}
