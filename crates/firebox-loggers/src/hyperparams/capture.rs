//! Turns any `Serialize` into a [`Hyperparam`].
//!
//! `serde_json::to_value` would turn NaN into null, `0.1f32` into `0.10000000149011612`, and
//! refuse maps whose keys are not strings.

use std::collections::BTreeMap;

use serde::de::value::Error;
use serde::ser::{self, Serialize, Serializer};

use super::value::{FLOAT, Hyperparam};

type Captured = Result<Hyperparam, Error>;
type Name = &'static str;

pub(super) struct Capture;

/// A sequence or map under construction. A map's keys and values alternate.
#[derive(Default)]
pub(super) struct Parts {
    variant: Option<Name>,
    items: Vec<Hyperparam>,
}

impl Parts {
    fn of(variant: Name) -> Self {
        Self { variant: Some(variant), items: Vec::new() }
    }

    fn push<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Error> {
        self.items.push(item.serialize(Capture)?);
        Ok(())
    }

    fn list(self) -> Captured {
        Ok(tagged(self.variant, Hyperparam::List(self.items)))
    }

    fn map(self) -> Captured {
        let pairs = self.items.as_chunks().0.iter();
        let map = pairs.map(|[key, value]| (key.to_string(), value.clone())).collect();
        Ok(tagged(self.variant, Hyperparam::Map(map)))
    }
}

fn tagged(variant: Option<Name>, value: Hyperparam) -> Hyperparam {
    match variant {
        Some(variant) => Hyperparam::Map(BTreeMap::from([(variant.into(), value)])),
        None => value,
    }
}

macro_rules! integers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Captured {
            let signed = value.try_into().map(Hyperparam::Integer);
            let whole = signed.or_else(|_| value.try_into().map(Hyperparam::Unsigned));
            Ok(whole.unwrap_or_else(|_| Hyperparam::Text(value.to_string())))
        }
    )*};
}

impl Serializer for Capture {
    type Ok = Hyperparam;
    type Error = Error;
    type SerializeSeq = Parts;
    type SerializeTuple = Parts;
    type SerializeTupleStruct = Parts;
    type SerializeTupleVariant = Parts;
    type SerializeMap = Parts;
    type SerializeStruct = Parts;
    type SerializeStructVariant = Parts;

    integers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    integers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    integers!(serialize_i128: i128, serialize_u128: u128);

    fn serialize_bool(self, value: bool) -> Captured {
        Ok(Hyperparam::Bool(value))
    }

    fn serialize_f32(self, value: f32) -> Captured {
        self.serialize_f64(value.to_string().parse().unwrap_or(value.into()))
    }

    fn serialize_f64(self, value: f64) -> Captured {
        Ok(Hyperparam::Float(value))
    }

    fn serialize_char(self, value: char) -> Captured {
        Ok(Hyperparam::Text(value.into()))
    }

    fn serialize_str(self, value: &str) -> Captured {
        Ok(Hyperparam::Text(value.into()))
    }

    fn serialize_bytes(self, value: &[u8]) -> Captured {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Captured {
        Ok(Hyperparam::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Captured {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Captured {
        Ok(Hyperparam::Null)
    }

    fn serialize_unit_struct(self, _: Name) -> Captured {
        Ok(Hyperparam::Null)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Captured {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Captured {
        match value.serialize(self)? {
            Hyperparam::Text(word) if name == FLOAT => {
                word.parse().map(Hyperparam::Float).map_err(ser::Error::custom)
            }
            other => Ok(other),
        }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Captured {
        Ok(tagged(Some(variant), value.serialize(self)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts, Error> {
        Ok(Parts::default())
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts, Error> {
        Ok(Parts::default())
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Parts, Error> {
        Ok(Parts::default())
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, tag: Name, _: usize) -> Result<Parts, Error> {
        Ok(Parts::of(tag))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts, Error> {
        Ok(Parts::default())
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Parts, Error> {
        Ok(Parts::default())
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        tag: Name,
        _: usize,
    ) -> Result<Parts, Error> {
        Ok(Parts::of(tag))
    }
}

macro_rules! compounds {
    ($($trait:ident: $($method:ident($($name:ident)?)),+ => $end:ident;)*) => {$(
        impl ser::$trait for Parts {
            type Ok = Hyperparam;
            type Error = Error;

            $(fn $method<T>(&mut self, $($name: Name,)? item: &T) -> Result<(), Error>
            where
                T: Serialize + ?Sized,
            {
                $(self.push($name)?;)?
                self.push(item)
            })+

            fn end(self) -> Captured {
                self.$end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() => list;
    SerializeTuple: serialize_element() => list;
    SerializeTupleStruct: serialize_field() => list;
    SerializeTupleVariant: serialize_field() => list;
    SerializeMap: serialize_key(), serialize_value() => map;
    SerializeStruct: serialize_field(name) => map;
    SerializeStructVariant: serialize_field(name) => map;
}
