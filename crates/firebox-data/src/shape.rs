//! Finds out whether the user's serde type is a struct, a map, a list or one value.
//!
//! serde has no reflection. So the type is deserialized from a probe, which notes the first thing
//! that the type asks for and then fails.

use std::cell::Cell;

use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// With the names of its fields, aliases included.
    Struct(&'static [&'static str]),
    /// It takes whatever columns there are, by name.
    Map,
    Tuple,
    List,
    /// One cell is the whole row.
    Single,
}

impl Shape {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        let shape = Cell::new(Self::Single);
        let _ = T::deserialize(Probe(&shape));
        shape.get()
    }

    /// The names of the fields, if it is a struct.
    pub(crate) fn fields(self) -> Option<&'static [&'static str]> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }
}

struct Probe<'a>(&'a Cell<Shape>);

macro_rules! shapes {
    ($($method:ident($($argument:ty),*) => $shape:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Error> {
            self.found(Shape::$shape)
        }
    )+};
}

impl Probe<'_> {
    fn found<V>(self, shape: Shape) -> Result<V, Error> {
        self.0.set(shape);
        Err(de::Error::custom("only probed"))
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Error> {
        self.found(Shape::Struct(fields))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    shapes! {
        deserialize_any() => Map
        deserialize_map() => Map
        deserialize_seq() => List
        deserialize_tuple(usize) => Tuple
        deserialize_tuple_struct(&'static str, usize) => Tuple
        deserialize_bool() => Single
        deserialize_i8() => Single
        deserialize_i16() => Single
        deserialize_i32() => Single
        deserialize_i64() => Single
        deserialize_u8() => Single
        deserialize_u16() => Single
        deserialize_u32() => Single
        deserialize_u64() => Single
        deserialize_f32() => Single
        deserialize_f64() => Single
        deserialize_char() => Single
        deserialize_str() => Single
        deserialize_string() => Single
        deserialize_option() => Single
        deserialize_enum(&'static str, &'static [&'static str]) => Single
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit unit_struct identifier ignored_any }
}
