//! The logged tensors of a profile, each under a name.

use std::collections::HashMap;

use firebox_core::{HostTensor, Result, bail};

use super::buffer::DebugBuffer;
use super::schema::{DebugEvent, Root, RunData};

/// A tensor from a profile's debug buffer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoggedTensor {
    /// The index of its run in [`EtDump::runs`](super::EtDump::runs).
    pub run: usize,
    /// The name under which it was logged.
    ///
    /// ExecuTorch names no tensors. Those go by their operator and instruction, as in
    /// `native_call_add.out@3`, or are called `output`. Within a run, a name that comes again gets
    /// `#1`, `#2` and so on.
    pub name: String,
    /// Its values.
    pub tensor: HostTensor,
}

/// Longer names are cut, as each may be copied for every tensor of a list.
const LONGEST_NAME: usize = 1024;

pub(super) fn collect(root: &Root, buffer: Option<&DebugBuffer>) -> Result<Vec<LoggedTensor>> {
    let mut logged = Vec::new();
    for (run, data) in root.run_data.iter().enumerate() {
        let mut names = Names::new(data);
        for event in data.events().iter().filter_map(|event| event.debug_event.as_deref()) {
            for tensor in event.debug_entry.tensors() {
                let Some(buffer) = buffer else {
                    bail!(
                        "the profile has tensors, but no debug buffer was named or lies beside it"
                    );
                };
                let tensor = buffer.tensor(tensor)?;
                logged.push(LoggedTensor { run, name: names.next(event), tensor });
            }
        }
    }
    Ok(logged)
}

struct Names<'a> {
    /// By chain and instruction.
    operators: HashMap<(i64, i32), &'a str>,
    uses: HashMap<String, usize>,
}

impl<'a> Names<'a> {
    fn new(run: &'a RunData) -> Self {
        let mut operators = HashMap::new();
        for event in run.profile_events() {
            if let Some(name) = &event.name {
                // The first to end is the operator itself, inside the runtime's `OPERATOR_CALL`.
                let place = (event.chain_index.into(), event.instruction_id);
                operators.entry(place).or_insert(name.as_str());
            }
        }
        Self { operators, uses: HashMap::new() }
    }

    fn next(&mut self, event: &DebugEvent) -> String {
        let cut = |name: &str| name[..name.floor_char_boundary(LONGEST_NAME)].to_owned();
        let name = match event.name.as_deref() {
            Some(name) if !name.is_empty() => cut(name),
            _ if event.debug_entry.is_output() => "output".into(),
            _ => {
                let place = (event.chain_index.cast_signed(), event.instruction_id);
                let operator = self.operators.get(&place).unwrap_or(&"instruction");
                format!("{}@{}", cut(operator), event.instruction_id)
            }
        };
        match *self.uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_default() {
            0 => name,
            repeat => format!("{name}#{repeat}"),
        }
    }
}
