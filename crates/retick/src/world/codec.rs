//! Turns the records that travel whole, such as effects and RPCs, into bytes and back.

use super::{Entity, Fields};
use crate::field::{Audience, FieldMask, Flat, Packed, Place, Precision, Record, RecordOps, Shape};
use std::any::{Any, TypeId};
use std::sync::Arc;

pub(crate) type Erased = Arc<dyn Any + Send + Sync>;

/// Whether a reference to an entity is to be left out.
pub(crate) type Veil<'a> = &'a dyn Fn(Entity) -> bool;

/// Some fields of a record, and their shape.
type Subset = (FieldMask, Shape);

pub(crate) struct Codec {
    pub id: TypeId,
    pub fields: Fields,
    encode: fn(&dyn Any, Subset, Option<Veil<'_>>, &mut Vec<u8>) -> FieldMask,
    decode: fn(&mut &[u8], Subset, bool) -> Erased,
    pack: fn(&dyn Any, &mut Packed),
    unpack: fn(&Packed, &[Place]) -> Erased,
}

impl Codec {
    pub fn of<R: Record>() -> Self {
        let (id, fields) = (TypeId::of::<R>(), Fields::of::<R>());
        let pack = |value: &dyn Any, out: &mut _| own::<R>(value).pack(out);
        let unpack = |from: &_, places: &_| Arc::new(R::unpack(from, places)) as Erased;
        Self { id, fields, encode: encode::<R>, decode: decode::<R>, pack, unpack }
    }

    pub fn pack(&self, value: &dyn Any) -> Packed {
        let mut out = Packed::new(self.fields.shape(FieldMask::MAX).lanes);
        (self.pack)(value, &mut out);
        out
    }

    pub fn unpack(&self, from: &Packed, places: &[Place]) -> Erased {
        (self.unpack)(from, places)
    }

    /// Whether the record can name an entity.
    pub fn refers(&self) -> bool {
        self.fields.shape(FieldMask::MAX).refers
    }

    /// The fields that are not for the owner alone, with every unused bit set if that is all of them.
    pub fn public_fields(&self) -> FieldMask {
        match self.fields.mask(|field| field.policy.to == Audience::Owner) {
            0 => FieldMask::MAX,
            _ => self.fields.mask(|field| field.policy.to != Audience::Owner),
        }
    }

    /// Appends `fields` of the value, and returns those that did not fit.
    pub fn encode(
        &self,
        value: &dyn Any,
        fields: FieldMask,
        veil: Option<Veil<'_>>,
        out: &mut Vec<u8>,
    ) -> FieldMask {
        (self.encode)(value, (fields, self.fields.shape(fields)), veil, out)
    }

    /// Any bytes give a valid value. The fields outside `fields` have their defaults.
    pub fn decode(&self, mut bytes: &[u8], fields: FieldMask) -> Erased {
        (self.decode)(&mut bytes, (fields, self.fields.shape(fields)), false)
    }

    /// Reads what a client has sent, in which NaN and infinity become zero.
    pub fn decode_finite(&self, mut bytes: &[u8]) -> Erased {
        (self.decode)(&mut bytes, (FieldMask::MAX, self.fields.shape(FieldMask::MAX)), true)
    }
}

fn own<R: Record>(value: &dyn Any) -> &R {
    value.downcast_ref().expect("a codec gets its own type")
}

fn encode<R: Record>(
    value: &dyn Any,
    (fields, shape): Subset,
    veil: Option<Veil<'_>>,
    out: &mut Vec<u8>,
) -> FieldMask {
    let (value, mut faulty) = (own::<R>(value), 0);
    let veiled = veil.map(|hides| value.veiled(|id| hides(Entity::from_bits(id))));
    Flat::new(shape, None).write(out, |out| {
        let value = veiled.as_ref().unwrap_or(value);
        faulty = value.write((fields, FieldMask::MAX), Precision::Rounded, out);
    });
    faulty
}

fn decode<R: Record>(bytes: &mut &[u8], (fields, shape): Subset, finite: bool) -> Erased {
    let mut value = R::default();
    Flat::new(shape, None)
        .read(bytes, |from| value.read((fields, FieldMask::MAX), Precision::Rounded, from));
    if finite {
        value.make_finite();
    }
    Arc::new(value)
}
