//! FlatBuffers tables as plain structs, with no generated code and no `unsafe`.
//!
//! Every byte is read through the `flatbuffers` verifier and written by its builder.

use firebox_core::{Context, Error, Result};
use flatbuffers::{
    FlatBufferBuilder, InvalidFlatbuffer, Push, SIZE_UOFFSET, UnionWIPOffset, VOffsetT, Verifiable,
    Verifier, VerifierOptions, WIPOffset,
};

/// Where the builder has put a string, a vector or a table.
pub(super) type Offset = WIPOffset<UnionWIPOffset>;

/// What a table's slot or a vector can hold.
pub(super) trait Field: Sized {
    /// What lies in the slot itself: a number, or the offset of anything larger.
    type Inline: Push + 'static;

    /// The value of an empty slot, or `None` if the slot must be filled.
    fn absent() -> Option<Self> {
        None
    }

    /// Reads the slot that lies at byte `at`.
    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self>;

    /// Writes what lies outside the slot, and returns what goes into it.
    fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<Self::Inline>;
}

/// Reads the table whose offset lies at byte `at`.
pub(super) fn read_root<T: Field>(bytes: &[u8], at: usize) -> Result<T> {
    // Offsets may share their targets, so a small file can unfold into a vast tree. A real table
    // takes 8 bytes or more, and only its vtable and its strings are visited more than once.
    let limits = VerifierOptions {
        max_tables: bytes.len() / 8,
        max_apparent_size: bytes.len().saturating_mul(16),
        ..VerifierOptions::default()
    };
    T::read(&mut Reader { verifier: Verifier::new(&limits, bytes), bytes }, at)
}

pub(super) struct Reader<'a> {
    verifier: Verifier<'a, 'a>,
    bytes: &'a [u8],
}

impl<'a> Reader<'a> {
    /// For the table whose offset lies at byte `at`, where each of the given slots lies.
    pub(super) fn slots<const N: usize>(
        &mut self,
        at: usize,
        slots: [VOffsetT; N],
    ) -> Result<[Option<usize>; N]> {
        let start = self.follow(at)?;
        let mut table = self.verifier.visit_table(start).map_err(explain)?;
        let mut places = [None; N];
        for (place, slot) in places.iter_mut().zip(slots) {
            *place = table.deref(vtable_entry(slot)).map_err(explain)?;
        }
        table.finish();
        Ok(places)
    }

    fn follow(&mut self, at: usize) -> Result<usize> {
        Ok(at.saturating_add(self.verifier.get_uoffset(at).map_err(explain)? as usize))
    }

    /// The first byte and the length of the vector whose offset lies at byte `at`.
    fn vector(&mut self, at: usize) -> Result<(usize, usize)> {
        let start = self.follow(at)?;
        let len = self.verifier.get_uoffset(start).map_err(explain)?;
        Ok((start + SIZE_UOFFSET, len as usize))
    }

    /// Alignment is not asked for: adding or removing a size prefix shifts all 8-byte values.
    fn take(&mut self, at: usize, len: usize) -> Result<&'a [u8]> {
        self.verifier.range_in_buffer(at, len).map_err(explain)?;
        Ok(&self.bytes[at..at + len])
    }
}

pub(super) const fn vtable_entry(slot: VOffsetT) -> VOffsetT {
    4 + 2 * slot
}

fn explain(fault: InvalidFlatbuffer) -> Error {
    Error::new(match fault {
        InvalidFlatbuffer::RangeOutOfBounds { range, .. } => {
            format!("bytes {} to {} lie outside the file", range.start, range.end)
        }
        InvalidFlatbuffer::SignedOffsetOutOfBounds { position, .. } => {
            format!("the table at byte {position} has its layout outside the file")
        }
        InvalidFlatbuffer::Unaligned { position, .. } => format!("byte {position} is misaligned"),
        InvalidFlatbuffer::TooManyTables | InvalidFlatbuffer::ApparentSizeTooLarge => {
            "its offsets lead to far more data than a file of its size can hold".into()
        }
        other => other.to_string().trim_end().into(),
    })
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            type Inline = Self;

            fn absent() -> Option<Self> {
                Some(Self::default())
            }

            fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                bytes.copy_from_slice(reader.take(at, size_of::<Self>())?);
                Ok(Self::from_le_bytes(bytes))
            }

            fn write(&self, _: &mut FlatBufferBuilder<'_>) -> Option<Self> {
                Some(*self)
            }
        }
    )*};
}

numbers!(i8, u8, i32, u32, i64, u64, f32, f64);

impl Field for bool {
    type Inline = Self;

    fn absent() -> Option<Self> {
        Some(false)
    }

    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
        Ok(u8::read(reader, at)? != 0)
    }

    fn write(&self, _: &mut FlatBufferBuilder<'_>) -> Option<Self> {
        Some(*self)
    }
}

impl Field for String {
    type Inline = Offset;

    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
        let target = reader.follow(at)?;
        <&str>::run_verifier(&mut reader.verifier, target).map_err(explain)?;
        let (start, len) = reader.vector(at)?;
        Ok(Self::from_utf8_lossy(&reader.bytes[start..start + len]).into_owned())
    }

    fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<Offset> {
        Some(builder.create_string(self).as_union_value())
    }
}

impl<T: Field> Field for Vec<T> {
    type Inline = Offset;

    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
        let (start, len) = reader.vector(at)?;
        let stride = T::Inline::size();
        reader.take(start, len.saturating_mul(stride))?;
        let item = |index| T::read(reader, start + index * stride).context(|| format!("#{index}"));
        (0..len).map(item).collect()
    }

    fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<Offset> {
        let items: Vec<_> = self.iter().filter_map(|item| item.write(builder)).collect();
        Some(builder.create_vector(&items).as_union_value())
    }
}

impl<T: Field> Field for Option<T> {
    type Inline = T::Inline;

    fn absent() -> Option<Self> {
        Some(None)
    }

    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
        T::read(reader, at).map(Some)
    }

    fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<T::Inline> {
        self.as_ref()?.write(builder)
    }
}

impl<T: Field> Field for Box<T> {
    type Inline = T::Inline;

    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
        T::read(reader, at).map(Self::new)
    }

    fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<T::Inline> {
        T::write(self, builder)
    }
}

/// Declares tables, field by field, as `slot => name: type` or `slot => name: type = default`.
///
/// An `Option` may be absent, a number defaults to 0, and anything else is required.
macro_rules! tables {
    (@absent $type:ty) => { <$type as $crate::etdump::flat::Field>::absent() };
    (@absent $type:ty, $default:expr) => { Some::<$type>($default) };
    ($(
        $(#[$doc:meta])*
        $table:ident { $($slot:literal => $field:ident: $type:ty $(= $default:expr)?,)+ }
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        pub(crate) struct $table {
            $(pub(crate) $field: $type,)+
        }

        impl Field for $table {
            type Inline = $crate::etdump::flat::Offset;

            fn read(reader: &mut Reader<'_>, at: usize) -> firebox_core::Result<Self> {
                let [$($field),+] = reader.slots(at, [$($slot),+])?;
                Ok(Self {$(
                    $field: match $field {
                        Some(at) => Field::read(reader, at),
                        None => tables!(@absent $type $(, $default)?)
                            .ok_or_else(|| firebox_core::Error::new("it is missing")),
                    }
                    .map_err(|error| error.context(stringify!($field)))?,
                )+})
            }

            fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<Self::Inline> {
                $(
                    let is_implied = tables!(@absent $type $(, $default)?)
                        .is_some_and(|absent| absent == self.$field);
                    let $field = if is_implied { None } else { self.$field.write(builder) };
                )+
                let table = builder.start_table();
                $(if let Some(inline) = $field {
                    builder.push_slot_always($crate::etdump::flat::vtable_entry($slot), inline);
                })+
                Some(builder.end_table(table).as_union_value())
            }
        }
    )+};
}

pub(super) use tables;
