//! Hands rows and cells to serde.
//!
//! A cell has no type of its own. It becomes what its field asks for, if that loses nothing: `3.0`
//! a whole number, and `7` in JSON a string. Each value that a field takes goes into the table's
//! fingerprint. Checkpoints hold that, so what is hashed must not change.

use std::borrow::Cow;
use std::cell::RefCell;
use std::{fmt, slice};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use serde_json::Value;

use super::columns::assign;
use super::misfit::{Misfit, listed, quoted};
use super::number::Notation;
use crate::fingerprint::Fingerprint;

/// From here on a float may stand for more than one whole number.
const ROUNDED: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Text(&'a str),
    Json(&'a Value),
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) content: Content<'a>,
    pub(super) notation: Notation,
    pub(super) fingerprint: &'a RefCell<Fingerprint>,
}

impl<'a> Cell<'a> {
    /// Adds a value to the fingerprint.
    fn note(&self, kind: u8, value: &[u8]) {
        self.fingerprint.borrow_mut().add(kind, value);
    }

    fn is_missing(&self) -> bool {
        matches!(self.content, Content::Text("") | Content::Json(Value::Null))
    }

    fn is_not(&self, wanted: &str) -> Misfit {
        let found = match self.content {
            Content::Text("") => "an empty cell".into(),
            Content::Text(text) => quoted(text),
            Content::Json(Value::String(text)) => quoted(text),
            Content::Json(Value::Array(_)) => "a list".into(),
            Content::Json(Value::Object(_)) => "an object".into(),
            Content::Json(other) => other.to_string(),
        };
        Misfit::Row(format!("{found} is not {wanted}"))
    }

    fn text(&self, wanted: &str) -> Result<Cow<'a, str>, Misfit> {
        match self.content {
            Content::Text(text) => Ok(text.into()),
            Content::Json(Value::String(text)) => Ok(text.into()),
            Content::Json(Value::Bool(truth)) => Ok(truth.to_string().into()),
            Content::Json(Value::Number(number)) => match number.as_f64() {
                Some(float) if number.is_f64() && float.abs() >= ROUNDED => Err(Misfit::Row(
                    format!("{number} may have lost digits; store so long a number as a string"),
                )),
                _ => Ok(number.to_string().into()),
            },
            Content::Json(_) => Err(self.is_not(wanted)),
        }
    }

    fn whole<N: TryFrom<i128>>(&self, range: impl fmt::Display) -> Result<N, Misfit> {
        let text = self.text("a number")?;
        let number = match (text.parse(), self.content) {
            (Ok(number), _) => number,
            (_, Content::Json(Value::Number(number))) => match number.as_f64() {
                Some(float) if float.fract() == 0.0 => float as i128,
                _ => return Err(self.is_not("a whole number")),
            },
            _ => self.notation.whole(text.trim())?,
        };
        self.note(b'i', &number.to_le_bytes());
        N::try_from(number).map_err(|_| self.is_not(&format!("a number from {range}")))
    }

    fn float(&self) -> Result<f64, Misfit> {
        match self.content {
            Content::Json(Value::Number(number)) => {
                number.as_f64().ok_or_else(|| self.is_not("a number"))
            }
            _ => self.notation.float(self.text("a number")?.trim()),
        }
    }

    /// For a field that is a list or a struct. A cell of text must then hold JSON.
    fn as_json<V>(
        self,
        wanted: &str,
        visit: impl FnOnce(Cell<'_>, &Value) -> Result<V, Misfit>,
    ) -> Result<V, Misfit> {
        match self.content {
            Content::Json(value) => visit(self, value),
            Content::Text(text) => {
                let value = serde_json::from_str(text).map_err(|_| self.is_not(wanted))?;
                visit(Cell { content: Content::Json(&value), ..self }, &value)
            }
        }
    }

    fn part(self, value: &'a Value) -> Self {
        Self { content: Content::Json(value), ..self }
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty),+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            visitor.$visit(self.whole(format_args!("{} to {}", <$type>::MIN, <$type>::MAX))?)
        }
    )+};
}

macro_rules! same_as {
    ($other:ident: $($method:ident($($argument:ty),*))+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Misfit> {
            self.$other(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Misfit;

    /// The field names no type, so text is a number or a boolean only if JSON would write it so.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let value = match self.content {
            Content::Json(value) => Cow::Borrowed(value),
            Content::Text("") => Cow::Owned(Value::Null),
            Content::Text(text) => match serde_json::from_str(text) {
                Ok(scalar @ (Value::Bool(_) | Value::Number(_))) => Cow::Owned(scalar),
                _ => return self.deserialize_str(visitor),
            },
        };
        match &*value {
            Value::Null => self.deserialize_unit(visitor),
            Value::Bool(_) => self.deserialize_bool(visitor),
            Value::Number(number) if number.is_u64() => self.deserialize_u64(visitor),
            Value::Number(number) if number.is_i64() => self.deserialize_i64(visitor),
            Value::Number(_) => self.deserialize_f64(visitor),
            Value::String(_) => self.deserialize_str(visitor),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let truth = match self.text("true or false")?.trim().to_lowercase().as_str() {
            "true" | "yes" | "1" | "1.0" => true,
            "false" | "no" | "0" | "0.0" => false,
            _ => return Err(self.is_not("true or false")),
        };
        self.note(b'b', &[truth.into()]);
        visitor.visit_bool(truth)
    }

    whole_numbers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let wide = self.float()?;
        let narrow = wide as f32;
        if wide.is_finite() && !narrow.is_finite() {
            return Err(self.is_not("within the range of an f32"));
        }
        self.note(b'f', &narrow.to_le_bytes());
        visitor.visit_f32(narrow)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let number = self.float()?;
        self.note(b'f', &number.to_le_bytes());
        visitor.visit_f64(number)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let text = self.text("text")?;
        self.note(b's', text.as_bytes());
        visitor.visit_str(&text)
    }

    same_as!(deserialize_str: deserialize_string() deserialize_char() deserialize_identifier());

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if !self.is_missing() {
            return visitor.visit_some(self);
        }
        self.note(b'n', &[]);
        visitor.visit_none()
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.note(b'n', &[]);
        visitor.visit_unit()
    }

    same_as!(deserialize_unit: deserialize_unit_struct(&'static str));

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if let Content::Json(with_fields @ Value::Object(_)) = self.content {
            let mut value = with_fields.clone();
            value.sort_all_objects();
            self.note(b'e', value.to_string().as_bytes());
            return value.deserialize_enum(name, variants, visitor).map_err(de::Error::custom);
        }
        let text = self.text("a word")?;
        // Only the letter case may differ, or `-1` would be taken for `1`.
        let mut alike = variants.iter().filter(|name| name.to_lowercase() == text.to_lowercase());
        let variant = match (variants.contains(&&*text), alike.next(), alike.next()) {
            (false, Some(only), None) => only,
            _ => &*text,
        };
        self.note(b's', variant.as_bytes());
        visitor.visit_enum(StrDeserializer::new(variant))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.as_json("a list, such as [1, 2]", |cell, value| {
            let items = value.as_array().ok_or_else(|| cell.is_not("a list"))?;
            let entry = |(place, item)| Entry {
                key: "",
                column: Column::Item(place),
                cell: cell.part(item),
            };
            Row::new(items.iter().enumerate().map(entry), false).deserialize_seq(visitor)
        })
    }

    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    same_as!(deserialize_any: deserialize_bytes() deserialize_byte_buf());

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.as_json("a JSON object", |cell, value| {
            let object = value.as_object().ok_or_else(|| cell.is_not("a JSON object"))?;
            let mut members = Vec::from_iter(object.iter().map(|(key, value)| (&**key, value)));
            members.sort_unstable_by_key(|&(key, _)| key);
            let assigned = assign(fields, &Vec::from_iter(members.iter().map(|&(key, _)| key)))?;
            let entries = assigned.into_iter().map(|(place, key)| {
                let (written, value) = members[place];
                Entry { key, column: Column::Member(written), cell: cell.part(value) }
            });
            Row::new(entries, true).deserialize_struct(name, fields, visitor)
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_struct("", &[], visitor)
    }
}

/// Where a cell is, for a message.
#[derive(Clone, Copy)]
pub(super) enum Column<'a> {
    Delimited(usize, Option<&'a str>),
    Member(&'a str),
    Item(usize),
}

impl<'a> Column<'a> {
    fn name(self) -> Option<&'a str> {
        match self {
            Self::Delimited(_, name) => name,
            Self::Member(name) => Some(name),
            Self::Item(_) => None,
        }
    }
}

impl fmt::Display for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Delimited(place, Some(name)) => {
                write!(f, "column {} ({})", place + 1, quoted(name))
            }
            Self::Delimited(place, None) => write!(f, "column {}", place + 1),
            Self::Member(name) => write!(f, "column {}", quoted(name)),
            Self::Item(place) => write!(f, "item {}", place + 1),
        }
    }
}

pub(super) struct Entry<'a> {
    /// The name that the type knows it by.
    pub(super) key: &'a str,
    pub(super) column: Column<'a>,
    pub(super) cell: Cell<'a>,
}

impl Entry<'_> {
    fn give<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Misfit> {
        seed.deserialize(self.cell).map_err(|misfit| misfit.within(self.column))
    }
}

/// Several cells: a line of a file, or an object or list in JSON.
pub(super) struct Row<'a> {
    entries: Vec<Entry<'a>>,
    has_names: bool,
}

impl<'a> Row<'a> {
    pub(super) fn new(entries: impl Iterator<Item = Entry<'a>>, has_names: bool) -> Self {
        Self { entries: entries.collect(), has_names }
    }

    pub(super) fn only_cell<T: DeserializeOwned>(self) -> Result<T, Misfit> {
        <(T,) as de::Deserialize>::deserialize(self).map(|(cell,)| cell)
    }
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if !self.has_names {
            return self.deserialize_seq(visitor);
        }
        let entries = Entries { rest: self.entries.iter(), fields };
        visitor.visit_map(entries).map_err(|misfit| match misfit {
            Misfit::MissingColumn(_) if !self.entries.is_empty() => {
                let names = listed(self.entries.iter().filter_map(|entry| entry.column.name()));
                Misfit::Row(format!("{misfit}, only {names}"))
            }
            other => other,
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let mut entries = Entries { rest: self.entries.iter(), fields: &[] };
        let row = visitor.visit_seq(&mut entries)?;
        match entries.rest.find(|entry| !entry.cell.is_missing()) {
            Some(extra) => {
                Err(Misfit::Row("the type has no place for it".into()).within(extra.column))
            }
            None => Ok(row),
        }
    }

    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct map enum identifier ignored_any
    }
}

struct Entries<'r, 'a> {
    rest: slice::Iter<'r, Entry<'a>>,
    /// Empty for a map, which takes any.
    fields: &'static [&'static str],
}

impl<'de> de::SeqAccess<'de> for Entries<'_, '_> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let left = self.rest.len() as u64;
        let Some(entry) = self.rest.next() else { return Ok(None) };
        // So that [[1], [2]] is not [[1, 2]].
        entry.cell.note(b'l', &left.to_le_bytes());
        entry.give(seed).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let Some(&Entry { key, cell, .. }) = self.rest.as_slice().first() else { return Ok(None) };
        // The columns that a struct skips are no part of the content.
        if self.fields.is_empty() || self.fields.contains(&key) {
            cell.note(b'k', key.as_bytes());
        }
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        self.rest.next().ok_or_else(|| Misfit::Row("a value has no name".into()))?.give(seed)
    }
}
