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
/// Without the next three limits, a small file could stand for a huge tree. Aliases past them show as `…`.
const LARGEST_ALIAS: usize = 256;
const MOST_ALIASES: usize = 10_000;
/// A name is copied into the path of every value below it.
const LONGEST_NAME: usize = 1024;

/// Values by their paths, such as `optimizer/rate`.
pub(crate) type Hyperparams = BTreeMap<String, Value>;

/// `None` if `folder` has neither file, or that is empty.
pub(super) fn read(folder: &Path) -> Result<Option<Hyperparams>> {
    let paths = ["hparams.json", "hparams.yaml"].map(|name| folder.join(name));
    let Some(path) = paths.iter().find(|path| path.is_file()) else { return Ok(None) };
    let parse = || -> Result<Hyperparams> {
        ensure!(path.metadata()?.len() <= LARGEST_FILE, "it has over {LARGEST_FILE} bytes");
        let text = std::fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let tree = if *path == paths[0] {
            serde_json::from_str(text).map_err(Error::new)?
        } else {
            from_yaml(text)?
        };
        ensure!(tree.is_object() || tree.is_null(), "it has no names with values");
        let mut flat = Hyperparams::new();
        flatten("", tree, &mut flat).map(|()| flat)
    };
    let flat = parse().context(|| path.display().to_string())?;
    Ok(Some(flat).filter(|flat| !flat.is_empty()))
}

fn flatten(path: &str, value: Value, flat: &mut Hyperparams) -> Result<()> {
    check_name(path)?;
    match value {
        Value::Object(map) => {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
            for (name, value) in map {
                flatten(&format!("{prefix}{name}"), value, flat)?;
            }
        }
        leaf if !path.is_empty() => _ = flat.insert(path.into(), leaf),
        _ => {}
    }
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    ensure!(name.len() <= LONGEST_NAME, "it has a name of over {LONGEST_NAME} bytes");
    Ok(())
}

/// Builds the tree from the parser's events, to pass over Python's tags and to bound what aliases expand to.
fn from_yaml(text: &str) -> Result<Value> {
    let (mut parser, mut anchors) = (Parser::new_from_str(text), HashMap::<usize, Value>::new());
    let (mut open, mut aliases) = (Vec::<(usize, Vec<Value>)>::new(), 0);
    loop {
        let (anchor, value) = match parser.next_token().map_err(Error::new)?.0 {
            Event::StreamEnd => return Ok(Value::Null),
            Event::Scalar(text, TScalarStyle::Plain, anchor, _) => (anchor, plain(text)),
            Event::Scalar(text, _, anchor, _) => (anchor, text.into()),
            Event::Alias(anchor) => {
                aliases += 1;
                let value = anchors.get(&anchor).filter(|_| aliases <= MOST_ALIASES);
                (0, value.cloned().unwrap_or("…".into()))
            }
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
                let (mut items, mut map) = (items.into_iter(), serde_json::Map::new());
                while let (Some(key), Some(value)) = (items.next(), items.next()) {
                    // A key that is itself a map is quoted, which doubles its length at each level.
                    let name = key.as_str().map_or_else(|| key.to_string(), String::from);
                    check_name(&name)?;
                    map.insert(name, value);
                }
                (anchor, map.into())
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
