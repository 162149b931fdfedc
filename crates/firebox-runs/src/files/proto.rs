//! The parts of TensorBoard's protocol buffers that hold scalars and hyper-parameters.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
pub(super) struct Event {
    #[prost(int64, tag = "2")]
    pub(super) step: i64,
    #[prost(message, optional, tag = "5")]
    pub(super) summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    pub(super) session_log: Option<Outcome>,
}

/// A session's log or its end, which both begin with a status.
#[derive(Message)]
pub(super) struct Outcome {
    #[prost(int32, tag = "1")]
    pub(super) status: i32,
}

pub(super) const SESSION_START: i32 = 1;
pub(super) const SUCCESS: i32 = 1;
pub(super) const FAILURE: i32 = 2;

#[derive(Message)]
pub(super) struct Summary {
    #[prost(message, repeated, tag = "1")]
    pub(super) values: Vec<Value>,
}

#[derive(Message)]
pub(super) struct Value {
    #[prost(string, tag = "1")]
    pub(super) tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    #[prost(message, optional, boxed, tag = "8")]
    tensor: Option<Box<Tensor>>,
    #[prost(message, optional, boxed, tag = "9")]
    metadata: Option<Box<Metadata>>,
}

#[derive(Message)]
struct Metadata {
    #[prost(message, optional, tag = "1")]
    plugin: Option<Plugin>,
}

#[derive(Message)]
pub(super) struct Plugin {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) content: Vec<u8>,
}

#[derive(Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(bytes = "vec", tag = "4")]
    bytes: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
}

const FLOAT: i32 = 1;
const DOUBLE: i32 = 2;

impl Value {
    pub(super) fn plugin(&self) -> Option<&Plugin> {
        self.metadata.as_ref()?.plugin.as_ref()
    }

    /// The number, from `simple_value` or from a tensor with one element.
    pub(super) fn scalar(&self) -> Option<f64> {
        let Some(tensor) = &self.tensor else { return self.simple_value.map(f64::from) };
        let bytes = &tensor.bytes[..];
        match (tensor.dtype, &tensor.floats[..], &tensor.doubles[..]) {
            (_, &[value], _) => Some(value.into()),
            (_, _, &[value]) => Some(value),
            (FLOAT, ..) => Some(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            (DOUBLE, ..) => Some(f64::from_le_bytes(bytes.try_into().ok()?)),
            _ => None,
        }
    }
}

#[derive(Message)]
pub(super) struct Hyperparams {
    #[prost(message, optional, tag = "3")]
    pub(super) start: Option<SessionStart>,
    #[prost(message, optional, tag = "4")]
    pub(super) end: Option<Outcome>,
}

#[derive(Message)]
pub(super) struct SessionStart {
    #[prost(btree_map = "string, message", tag = "1")]
    pub(super) values: BTreeMap<String, Hyperparam>,
}

#[derive(PartialEq, Message)]
pub(super) struct Hyperparam {
    #[prost(double, optional, tag = "2")]
    pub(super) number: Option<f64>,
    #[prost(string, optional, tag = "3")]
    pub(super) text: Option<String>,
    #[prost(bool, optional, tag = "4")]
    pub(super) flag: Option<bool>,
}
