//! How the user's type wants a row, and which column is which of its fields.

use std::cell::Cell;

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use super::misfit::{Misfit, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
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
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        let shape = Cell::new(Self::Single);
        // The probe always fails, once it has heard what `T` asks for.
        let _ = T::deserialize(Probe(&shape));
        shape.get()
    }
}

/// Whether two names differ only in letter case, or in what parts their words.
pub(super) fn are_alike(first: &str, second: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let is_filler = |c: char| c.is_whitespace() || matches!(c, '_' | '-' | '"');
        name.chars().filter(move |&c| !is_filler(c)).flat_map(char::to_lowercase)
    }
    letters(first).eq(letters(second))
}

/// Each column's place and the name under which the type gets it. Fields come first, in the type's
/// order, so that the order of the columns changes nothing.
pub(super) fn assign<'a>(
    fields: &'static [&'static str],
    columns: &[&'a str],
) -> Result<Vec<(usize, &'a str)>, Misfit> {
    let (mut assigned, mut is_taken) = (Vec::new(), vec![false; columns.len()]);
    for &field in fields {
        let is_exact = columns.contains(&field);
        let fits = |name| match is_exact {
            true => name == field,
            false => are_alike(name, field) && !fields.contains(&name),
        };
        let mut fitting = (0..columns.len()).filter(|&at| !is_taken[at] && fits(columns[at]));
        match (fitting.next(), fitting.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (quoted(columns[first]), quoted(columns[second]));
                return Err(Misfit::Row(format!(
                    "the columns {first} and {second} could both be {field:?}; rename one"
                )));
            }
            (Some(place), None) => {
                assigned.push((place, field));
                is_taken[place] = true;
            }
            (None, _) => {}
        }
    }
    let others = columns.iter().copied().enumerate();
    assigned.extend(others.filter(|&(place, name)| !is_taken[place] && !name.is_empty()));
    Ok(assigned)
}

struct Probe<'a>(&'a Cell<Shape>);

macro_rules! shapes {
    ($($method:ident($($argument:ty),*) => $shape:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Misfit> {
            self.found(Shape::$shape)
        }
    )+};
}

impl Probe<'_> {
    fn found<V>(self, shape: Shape) -> Result<V, Misfit> {
        self.0.set(shape);
        Err(de::Error::custom("only probed"))
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Misfit;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Misfit> {
        self.found(Shape::Struct(fields))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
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
