//! Encodes the tables as an `.etdp` file, and decodes and checks one.

use std::io::Read;

use firebox_core::{Context, Result, bail, ensure};
use flatbuffers::{FLATBUFFERS_MAX_BUFFER_SIZE, FlatBufferBuilder, SIZE_SIZEPREFIX};

use super::flat::{self, Field};
use super::schema::{Event, Root, VERSION, Value, ValueType, Versioned};

const IDENTIFIER: &str = "ED00";
/// The size prefix, the offset of the root table and the identifier.
const HEADER: u64 = 12;

pub(crate) fn encode(root: &Root) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    if let Some(root) = root.write(&mut builder) {
        builder.finish_size_prefixed(root, Some(IDENTIFIER));
    }
    builder.finished_data().to_vec()
}

/// Reads a whole file. One of another format is refused after its first bytes.
pub(crate) fn decode(mut file: impl Read) -> Result<Root> {
    let mut bytes = Vec::new();
    file.by_ref().take(HEADER).read_to_end(&mut bytes)?;
    let stated = stated_length(&bytes)?;
    let limit = stated.unwrap_or(FLATBUFFERS_MAX_BUFFER_SIZE as u64);
    file.take((limit + 1).saturating_sub(HEADER)).read_to_end(&mut bytes)?;

    // The version comes first: a later one may keep everything else in another way.
    let start = if stated.is_some() { SIZE_SIZEPREFIX } else { 0 };
    if let Ok(Versioned { version }) = flat::read_root(&bytes, start) {
        ensure!(
            version == VERSION,
            "the ETDump has version {version}, which is newer than version {VERSION}, the last that \
             this version of firebox reads"
        );
    }
    let parse = || {
        let held = bytes.len() as u64;
        ensure!(held <= limit, "it goes on past its end at byte {limit}");
        ensure!(stated.is_none() || held == limit, "it is cut short, at {held} of {limit} bytes");
        let root = flat::read_root(&bytes, start)?;
        check(&root).map(|()| root)
    };
    parse().context(|| "the ETDump is damaged")
}

pub(crate) fn has_identifier(file: impl Read) -> bool {
    let mut header = Vec::new();
    file.take(HEADER).read_to_end(&mut header).is_ok() && stated_length(&header).is_ok()
}

/// The file's length by its size prefix. ExecuTorch's Python serializer writes no prefix.
fn stated_length(header: &[u8]) -> Result<Option<u64>> {
    match header.as_chunks::<4>().0 {
        [prefix, _, identifier] if identifier == IDENTIFIER.as_bytes() => {
            Ok(Some(u64::from(u32::from_le_bytes(*prefix)) + SIZE_SIZEPREFIX as u64))
        }
        [_, identifier, ..] if identifier == IDENTIFIER.as_bytes() => Ok(None),
        _ if header.is_empty() => bail!("this is no ETDump: the file is empty"),
        _ => bail!("this is no ETDump: the identifier `{IDENTIFIER}` is missing"),
    }
}

/// Checks what the FlatBuffers verifier cannot. The rest of the crate relies on it.
fn check(root: &Root) -> Result<()> {
    for (run, data) in root.run_data.iter().enumerate() {
        for (index, event) in data.events().iter().enumerate() {
            check_event(event).context(|| format!("event {index} of run {run}"))?;
        }
    }
    Ok(())
}

fn check_event(event: &Event) -> Result<()> {
    match (&event.profile_event, &event.allocation_event, &event.debug_event) {
        (Some(scope), None, None) => {
            let (start, end) = (scope.start_time, scope.end_time);
            ensure!(scope.nanos().is_some(), "it ends at {end}, before its start at {start}");
            Ok(())
        }
        (None, Some(_), None) => Ok(()),
        (None, None, Some(logged)) => check_value(&logged.debug_entry),
        _ => bail!("it is not exactly one of a profile, an allocation and a debug event"),
    }
}

fn check_value(value: &Value) -> Result<()> {
    let is_filled = match value.val {
        ValueType::Null | ValueType::String => true,
        ValueType::Int => value.int_value.is_some(),
        ValueType::Bool => value.bool_value.is_some(),
        ValueType::Float => value.float_value.is_some(),
        ValueType::Double => value.double_value.is_some(),
        ValueType::Tensor => value.tensor.is_some(),
        ValueType::TensorList => value.tensor_list.is_some(),
    };
    ensure!(is_filled, "its {:?} value is missing", value.val);
    value.tensors().iter().try_for_each(|tensor| tensor.extent().map(drop))
}

#[cfg(test)]
mod tests {
    use flatbuffers::{UnionWIPOffset, WIPOffset};

    use super::super::schema::{AllocationEvent, Allocator, Double, RunData, Tensor, UNSET};
    use super::*;

    fn holding(events: Vec<Event>) -> Root {
        let (allocators, events) = (Some(vec![Allocator { name: "arena".into() }]), Some(events));
        let run = RunData { name: "run".into(), bundled_input_index: UNSET, allocators, events };
        Root { version: VERSION, run_data: vec![run] }
    }

    fn tensor(scalar_type: i8, sizes: &[i64], offset: i64) -> Event {
        let tensor = Some(Tensor { scalar_type, sizes: sizes.into(), strides: vec![], offset });
        Event::value(0, "t".into(), Value { val: ValueType::Tensor, tensor, ..Value::default() })
    }

    #[test]
    fn events_that_firebox_never_records_survive_a_round_trip() {
        let allocation = AllocationEvent { allocator_id: 1, allocation_size: u64::MAX };
        let double_value = Some(Double { double_val: 0.1 });
        let double = Value { val: ValueType::Double, double_value, ..Value::default() };
        let root = holding(vec![
            Event { allocation_event: Some(allocation.into()), ..Event::default() },
            Event::value(UNSET, "größe".into(), double),
            Event::scope(3, "wrapped".into(), u64::from(u32::MAX) - 5, 10),
        ]);
        let bytes = encode(&root);
        assert_eq!(decode(&bytes[..]).unwrap(), root);
        assert_eq!(root.run_data[0].profile_events().next().unwrap().nanos(), Some(15));
    }

    #[test]
    fn a_newer_version_is_refused_and_not_taken_for_damage() {
        let newer = Root { version: 1, ..holding(vec![Event::default()]) };
        let error = decode(&encode(&newer)[..]).unwrap_err().to_string();
        assert!(error.starts_with("the ETDump has version 1, which is newer than"), "{error}");
    }

    #[test]
    fn senseless_events_are_refused_with_their_place() {
        let hollow = Value { val: ValueType::Tensor, ..Value::default() };
        for (event, cause) in [
            (Event::default(), "not exactly one"),
            (Event::scope(0, "s".into(), 1 << 40, 5), "before its start"),
            (Event::value(0, "v".into(), hollow), "Tensor value is missing"),
            (tensor(99, &[1], 0), "99 is no type of tensor"),
            (tensor(6, &[-2], 0), "the size -2"),
            (tensor(6, &[1], -1), "at byte -1"),
            (tensor(6, &[1 << 40, 1 << 40], 0), "no buffer holds"),
        ] {
            let error = decode(&encode(&holding(vec![event]))[..]).unwrap_err().to_string();
            assert!(error.contains("event 0 of run 0") && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_small_file_cannot_unfold_into_millions_of_events() {
        let mut builder = FlatBufferBuilder::new();
        let name = builder.create_string("run");
        let event = Event::scope(0, "scope".into(), 0, 1).write(&mut builder).unwrap();
        let mut table_of_copies = |name: Option<_>, slot, item: WIPOffset<UnionWIPOffset>| {
            let copies = builder.create_vector(&[item; 5000]);
            let table = builder.start_table();
            if let Some(name) = name {
                builder.push_slot_always::<WIPOffset<&str>>(flat::vtable_entry(0), name);
            }
            builder.push_slot_always(flat::vtable_entry(slot), copies);
            builder.end_table(table).as_union_value()
        };
        let run = table_of_copies(Some(name), 3, event);
        let root = table_of_copies(None, 1, run);
        builder.finish_size_prefixed(root, Some(IDENTIFIER));
        let error = decode(builder.finished_data()).unwrap_err().to_string();
        assert!(error.contains("far more data than a file of its size"), "{error}");
    }
}
