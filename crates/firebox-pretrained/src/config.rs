//! The `config.json` of an export: the pretrained model's, changed to fit what was trained.

use firebox_core::{DType, HostTensor, Tensors};
use serde_json::{Map, Value};

pub(crate) type Config = Map<String, Value>;

/// What transformers and timm say about the classes of a head.
const CLASS_KEYS: [&str; 7] = [
    "_num_labels",
    "num_labels",
    "problem_type",
    "id2label",
    "label2id",
    "label_names",
    "label_descriptions",
];

pub(crate) fn classes(config: &Config) -> Option<usize> {
    let number = |key| usize::try_from(config.get(key)?.as_u64()?).ok();
    let labels = config.get("id2label").and_then(Value::as_object).map(Map::len);
    number("num_classes").or(labels).or_else(|| number("num_labels"))
}

/// Replaces all that `config` says about the pretrained model's classes.
pub(crate) fn set_classes(config: &mut Config, count: usize, labels: Option<&[String]>) {
    config.retain(|key, _| !CLASS_KEYS.contains(&&**key));
    // timm's has the count twice.
    if let Some(Value::Object(inner)) = config.get_mut("pretrained_cfg") {
        inner.retain(|key, _| !CLASS_KEYS.contains(&&**key));
        inner.insert("num_classes".into(), count.into());
    }
    if let Some(old) = config.get_mut("num_classes") {
        *old = count.into();
        config.extend(labels.map(|labels| ("label_names".into(), labels.into())));
    } else if let Some(labels) = labels {
        let numbered = || labels.iter().cloned().enumerate();
        let by_id = numbered().map(|(id, name)| (id.to_string(), name));
        config.insert("id2label".into(), by_id.collect());
        config.insert("label2id".into(), numbered().map(|(id, name)| (name, id)).collect());
    } else {
        config.insert("num_labels".into(), count.into());
    }
}

/// transformers loads the weights in the type that the config names.
pub(crate) fn set_dtype(config: &mut Config, weights: &Tensors<HostTensor>) {
    let dtype = weights.values().find_map(|weight| match weight.dtype() {
        DType::F16 => Some("float16"),
        DType::BF16 => Some("bfloat16"),
        DType::F32 => Some("float32"),
        DType::F64 => Some("float64"),
        _ => None,
    });
    for key in ["dtype", "torch_dtype"] {
        config.entry(key).and_modify(|old| *old = dtype.into());
    }
}
