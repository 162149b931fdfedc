//! The tables of an ETDump file. Their serde form is that of ExecuTorch's deserializer.

use firebox_core::{Error, Result};
use flatbuffers::FlatBufferBuilder;
use serde::Serialize;

use super::flat::{Field, Reader, tables};

/// An index or an id that is not set, and the offset of a tensor without elements.
pub(crate) const UNSET: i32 = -1;

/// The version that is written, and the newest that is read.
pub(crate) const VERSION: u32 = 0;

tables! {
    /// As much of the root as every version has.
    Versioned {
        0 => version: u32,
    }

    Root {
        0 => version: u32,
        1 => run_data: Vec<RunData>,
    }

    RunData {
        0 => name: String,
        1 => bundled_input_index: i32 = UNSET,
        2 => allocators: Option<Vec<Allocator>>,
        3 => events: Option<Vec<Event>>,
    }

    Allocator {
        0 => name: String,
    }

    /// Exactly one field is set.
    #[derive(Default)]
    Event {
        0 => profile_event: Option<Box<ProfileEvent>>,
        1 => allocation_event: Option<Box<AllocationEvent>>,
        2 => debug_event: Option<Box<DebugEvent>>,
    }

    /// Times are in nanoseconds.
    ProfileEvent {
        0 => name: Option<String>,
        1 => chain_index: i32,
        2 => instruction_id: i32 = UNSET,
        3 => delegate_debug_id_int: i32 = UNSET,
        4 => delegate_debug_id_str: Option<String>,
        5 => delegate_debug_metadata: Option<Vec<u8>>,
        6 => start_time: u64,
        7 => end_time: u64,
    }

    AllocationEvent {
        0 => allocator_id: i32,
        1 => allocation_size: u64,
    }

    DebugEvent {
        0 => chain_index: u64,
        1 => instruction_id: i32 = UNSET,
        2 => debug_entry: Value,
        3 => delegate_debug_id_int: i32 = UNSET,
        4 => delegate_debug_id_str: Option<String>,
        5 => name: Option<String>,
    }

    /// `val` says which of the next six fields is set.
    #[derive(Default)]
    Value {
        0 => val: ValueType = ValueType::Null,
        1 => tensor: Option<Tensor>,
        2 => tensor_list: Option<TensorList>,
        3 => int_value: Option<Int>,
        4 => float_value: Option<Float>,
        5 => double_value: Option<Double>,
        6 => bool_value: Option<Bool>,
        7 => output: Option<Bool>,
    }

    /// Strides count elements, and the offset counts bytes into the debug buffer.
    Tensor {
        0 => scalar_type: i8,
        1 => sizes: Vec<i64>,
        2 => strides: Vec<i64>,
        3 => offset: i64,
    }

    TensorList { 0 => tensors: Vec<Tensor>, }
    Int { 0 => int_val: i64, }
    Float { 0 => float_val: f32, }
    Double { 0 => double_val: f64, }
    Bool { 0 => bool_val: bool, }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) enum ValueType {
    #[default]
    Null,
    Int,
    Bool,
    Float,
    Double,
    Tensor,
    TensorList,
    String,
}

impl Field for ValueType {
    type Inline = i8;

    fn read(reader: &mut Reader<'_>, at: usize) -> Result<Self> {
        use ValueType::{Bool, Double, Float, Int, Null, String, Tensor, TensorList};
        let code = i8::read(reader, at)?;
        let all = [Null, Int, Bool, Float, Double, Tensor, TensorList, String];
        let known = all.into_iter().find(|&known| known as i8 == code);
        known.ok_or_else(|| Error::new(format!("{code} is no type of value")))
    }

    fn write(&self, _: &mut FlatBufferBuilder<'_>) -> Option<i8> {
        Some(*self as i8)
    }
}

impl Root {
    /// Each debug event, after the index of its run and its own index in that run.
    pub(crate) fn debug_events(&self) -> impl Iterator<Item = (usize, usize, &DebugEvent)> {
        self.run_data.iter().enumerate().flat_map(|(run, data)| {
            let events = data.events().iter().enumerate();
            events
                .filter_map(move |(index, event)| Some((run, index, event.debug_event.as_deref()?)))
        })
    }
}

impl RunData {
    pub(crate) fn events(&self) -> &[Event] {
        self.events.as_deref().unwrap_or_default()
    }

    pub(crate) fn profile_events(&self) -> impl Iterator<Item = &ProfileEvent> {
        self.events().iter().filter_map(|event| event.profile_event.as_deref())
    }
}

impl Event {
    /// A scope. The Inspector folds events with one `id` into one, so each needs its own.
    pub(crate) fn scope(id: i32, name: String, start_time: u64, end_time: u64) -> Self {
        let event = ProfileEvent {
            name: Some(name),
            chain_index: 0,
            instruction_id: id,
            delegate_debug_id_int: UNSET,
            delegate_debug_id_str: None,
            delegate_debug_metadata: None,
            start_time,
            end_time,
        };
        Self { profile_event: Some(event.into()), ..Self::default() }
    }

    /// A logged value, likewise with an `id` of its own.
    pub(crate) fn value(id: i32, name: String, value: Value) -> Self {
        let event = DebugEvent {
            chain_index: 0,
            instruction_id: id,
            debug_entry: value,
            delegate_debug_id_int: UNSET,
            delegate_debug_id_str: None,
            name: Some(name),
        };
        Self { debug_event: Some(event.into()), ..Self::default() }
    }
}

impl ProfileEvent {
    /// The nanoseconds that passed, or `None` if the times make no sense.
    pub(crate) fn nanos(&self) -> Option<u64> {
        // As in the Inspector, an end before the start is a 32-bit clock that has wrapped.
        let wrapped = || Some(u64::from(u32::MAX).checked_sub(self.start_time)? + self.end_time);
        self.end_time.checked_sub(self.start_time).or_else(wrapped)
    }
}

impl Value {
    pub(crate) fn tensors(&self) -> &[Tensor] {
        match (self.val, &self.tensor_list) {
            (ValueType::Tensor, _) => self.tensor.as_slice(),
            (ValueType::TensorList, Some(list)) => &list.tensors,
            _ => &[],
        }
    }

    pub(crate) fn is_output(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.bool_val)
    }
}
