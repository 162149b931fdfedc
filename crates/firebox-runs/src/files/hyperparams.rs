//! `hparams.json` and `hparams.yaml`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use firebox_core::{Context, Error, Result, ensure};
use serde_json::Value;
use yaml_rust2::Yaml;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

const LARGEST_FILE: u64 = 1 << 20;
const MAX_DEPTH: usize = 64;
/// An alias of anything larger is not filled in, or a small file could stand for a huge tree.
const LARGEST_ALIAS: usize = 256;

/// By their paths, such as `optimizer/rate`.
pub(crate) type Hyperparams = BTreeMap<String, Value>;

/// `None` if `folder` has neither file, or that is empty.
pub(super) fn read(folder: &Path) -> Result<Option<Hyperparams>> {
    let paths = ["hparams.json", "hparams.yaml"].map(|name| folder.join(name));
    let Some(path) = paths.iter().find(|path| path.is_file()) else { return Ok(None) };
    let parse = || -> Result<Value> {
        ensure!(path.metadata()?.len() <= LARGEST_FILE, "it has over {LARGEST_FILE} bytes");
        let text = std::fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let tree = if *path == paths[0] {
            serde_json::from_str(text).map_err(Error::new)?
        } else {
            from_yaml(text)?
        };
        ensure!(tree.is_object() || tree.is_null(), "it has no names with values");
        Ok(tree)
    };
    let mut flat = Hyperparams::new();
    flatten("", parse().context(|| path.display().to_string())?, &mut flat);
    Ok(Some(flat).filter(|flat| !flat.is_empty()))
}

fn flatten(path: &str, value: Value, flat: &mut Hyperparams) {
    match value {
        Value::Object(map) => {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
            map.into_iter()
                .for_each(|(name, value)| flatten(&format!("{prefix}{name}"), value, flat));
        }
        leaf if !path.is_empty() => _ = flat.insert(path.into(), leaf),
        _ => {}
    }
}

/// It goes by the parser's events, to pass over Python's tags and to bound what aliases expand to.
fn from_yaml(text: &str) -> Result<Value> {
    let (mut parser, mut anchors) = (Parser::new_from_str(text), HashMap::<usize, Value>::new());
    let mut open = Vec::<(usize, Vec<Value>)>::new();
    loop {
        let (anchor, value) = match parser.next_token().map_err(Error::new)?.0 {
            Event::StreamEnd => return Ok(Value::Null),
            Event::Scalar(text, TScalarStyle::Plain, anchor, _) => (anchor, plain(text)),
            Event::Scalar(text, _, anchor, _) => (anchor, text.into()),
            Event::Alias(anchor) => (0, anchors.get(&anchor).cloned().unwrap_or("…".into())),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                ensure!(open.len() < MAX_DEPTH, "it is nested over {MAX_DEPTH} deep");
                open.push((anchor, Vec::new()));
                continue;
            }
            Event::SequenceEnd => {
                open.pop().map(|(anchor, items)| (anchor, items.into())).unwrap_or_default()
            }
            Event::MappingEnd => {
                let (anchor, items) = open.pop().unwrap_or_default();
                let name = |key: &Value| key.as_str().map_or_else(|| key.to_string(), String::from);
                let pairs =
                    items.as_chunks().0.iter().map(|[key, value]| (name(key), value.clone()));
                (anchor, pairs.collect())
            }
            _ => continue,
        };
        if anchor > 0 && value.to_string().len() <= LARGEST_ALIAS {
            anchors.insert(anchor, value.clone());
        }
        match open.last_mut() {
            Some((_, items)) => items.push(value),
            None => return Ok(value),
        }
    }
}

fn plain(text: String) -> Value {
    match Yaml::from_str(&text) {
        Yaml::Null => Value::Null,
        Yaml::Boolean(flag) => flag.into(),
        Yaml::Integer(number) => number.into(),
        // JSON takes a seed above `i64::MAX` whole.
        Yaml::Real(_) => serde_json::from_str(&text)
            .ok()
            .or(text.parse().ok().and_then(serde_json::Number::from_f64))
            .map_or(text.into(), Value::Number),
        _ => text.into(),
    }
}
