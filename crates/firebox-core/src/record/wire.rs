//! A record as a message to another rank.

use std::collections::BTreeMap;

use ciborium::Value;
use serde::{Deserialize, Serialize};

use crate::{Context, DType, HostTensor, Record, Result, Role, bail};

impl Record {
    /// The whole tree as bytes, to send to another rank. This is not a storage format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        pack(self, &mut |_| None)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        unpack(bytes, &mut |_, _, _| bail!("a tensor was left out of it"))
    }
}

/// Returns a number to send in place of a tensor's bytes, or `None` to send the bytes.
type LeaveOut<'a> = &'a mut dyn FnMut(&HostTensor) -> Option<u64>;

/// Provides a tensor that was left out, from its number, type and shape.
type FillIn<'a> = &'a mut dyn FnMut(u64, DType, &[usize]) -> Result<HostTensor>;

/// Like [`Record::to_bytes`], without the content of the tensors that `leave_out` numbers.
pub fn pack(record: &Record, leave_out: LeaveOut<'_>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let node = Node::of(record, leave_out)?;
    ciborium::into_writer(&node, &mut bytes).context(|| "cannot pack a record")?;
    Ok(bytes)
}

/// The inverse of [`pack`].
pub fn unpack(bytes: &[u8], fill_in: FillIn<'_>) -> Result<Record> {
    let node = ciborium::from_reader::<Node, _>(bytes).context(|| "cannot unpack a record")?;
    node.into_record(fill_in).context(|| "cannot unpack a record")
}

/// Byte strings are `Value`s because serde would write a `Vec<u8>` number by number.
#[derive(Serialize, Deserialize)]
struct Node {
    values: BTreeMap<String, Value>,
    /// The `Value` is the tensor's bytes, or its number if they were left out.
    tensors: BTreeMap<String, (DType, Vec<usize>, Option<Role>, Value)>,
    children: BTreeMap<String, Node>,
    role: Option<Role>,
    is_shared: bool,
}

impl Node {
    fn of(record: &Record, leave_out: LeaveOut<'_>) -> Result<Self> {
        let values = record.entries()?.values.iter();
        let mut node = Self {
            values: values.map(|(name, cbor)| (name.clone(), cbor.as_slice().into())).collect(),
            tensors: BTreeMap::new(),
            children: BTreeMap::new(),
            role: record.role(),
            is_shared: record.is_shared(),
        };
        for (name, tensor) in record.tensors() {
            let content = match leave_out(tensor) {
                Some(number) => number.into(),
                None => tensor.fetched()?.bytes().into(),
            };
            let packed = (tensor.dtype(), tensor.shape().into(), record.role_of(name), content);
            node.tensors.insert(name.clone(), packed);
        }
        for (name, child) in record.children() {
            node.children.insert(name.clone(), Self::of(child, leave_out)?);
        }
        Ok(node)
    }

    fn into_record(self, fill_in: FillIn<'_>) -> Result<Record> {
        let mut record = self.role.into_iter().fold(Record::new(), Record::with_role);
        for (name, value) in self.values {
            let Value::Bytes(cbor) = value else { bail!("`{name}` is not a byte string") };
            record = record.with_cbor(&name, cbor);
        }
        for (name, (dtype, shape, role, content)) in self.tensors {
            let tensor = match content {
                Value::Bytes(bytes) => HostTensor::from_bytes(dtype, shape, bytes)?,
                number => fill_in(number.deserialized().context(|| &name)?, dtype, &shape)?,
            };
            record = record.with_tensor(&name, tensor);
            record = role.into_iter().fold(record, |record, role| record.with_role_of(&name, role));
        }
        for (name, child) in self.children {
            record = record.with_child(&name, child.into_record(fill_in)?);
        }
        Ok(if self.is_shared { record.shared() } else { record })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_survives_the_trip_to_another_rank() {
        let model = (Record::new().with_role(Role::Weight).shared())
            .with_tensors([("w".into(), vec![1.5f32; 5000].into()), ("n".into(), 1i64.into())])
            .with_role_of("n", Role::Buffer);
        let record = Record::new().with("odd", &[f64::NAN, 0.1]).unwrap().with_child("a/b", model);
        let copy = Record::from_bytes(&record.to_bytes().unwrap()).unwrap();
        assert_eq!(copy, record);
        assert_eq!(copy.child("a/b").unwrap().role_of("n"), Some(Role::Buffer));
        let [nan, tenth] = copy.get::<[f64; 2]>("odd").unwrap();
        assert!(nan.is_nan() && tenth == 0.1);
    }
}
