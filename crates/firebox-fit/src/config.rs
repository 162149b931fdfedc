//! A struct of the user's, filled from its defaults, TOML files and `key=value` arguments.
//!
//! The struct is kept as a tree of JSON. After each change the tree is read into the struct and written
//! back, so an error is about that one key, and a key that does not come back is unknown.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::{env, fs, process};

use firebox_core::internal::near::did_you_mean;
use firebox_core::internal::text::printable;
use firebox_core::{Context, Error, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// `defaults`, changed by the program's arguments: see [`config_from`].
pub fn config<C: Serialize + DeserializeOwned>(defaults: C) -> Result<C> {
    config_from(defaults, env::args_os().skip(1))
}

/// `defaults`, changed first by the TOML files among `arguments`, and then by each `key=value`.
///
/// The key of a nested struct's field is written `optimizer.rate`. A text or a path whose default is
/// empty must be given. For `--help` it prints the keys, and ends the process.
///
/// ```
/// #[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
/// struct Job { data: String, rate: f64, epochs: u64 }
///
/// let defaults = || Job { rate: 1e-3, epochs: 5, ..Job::default() };
/// let job = firebox_fit::config_from(defaults(), ["data=2024", "rate=3e-4"])?;
/// assert_eq!((&*job.data, job.rate, job.epochs), ("2024", 3e-4, 5));
///
/// let error = firebox_fit::config_from(defaults(), ["epoch=9"]).unwrap_err();
/// assert_eq!(error.to_string(), "there is no key `epoch`; did you mean `epochs`?");
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// # Errors
///
/// For an unknown or missing key, and for a value that does not fit its field.
pub fn config_from<C: Serialize + DeserializeOwned>(
    defaults: C,
    arguments: impl IntoIterator<Item: Into<OsString>>,
) -> Result<C> {
    let mut tree = to_tree(&defaults)?;
    ensure!(tree.is_object(), "a configuration must be a struct");
    let required =
        Vec::from_iter(leaves(&tree).into_iter().filter(|(_, v)| v == "").map(|(key, _)| key));
    let text = |argument: OsString| {
        argument.into_string().or_else(|other| bail!("the argument {other:?} is not UTF-8"))
    };
    let arguments = arguments.into_iter().map(Into::into).map(text).collect::<Result<Vec<_>>>()?;
    if arguments.iter().any(|argument| argument == "--help" || argument == "-h") {
        let _ = stdout().write_all(help(&tree).as_bytes());
        process::exit(0);
    }
    let (settings, files): (Vec<_>, Vec<_>) = arguments.iter().partition(|text| text.contains('='));
    for file in files {
        ensure!(
            file.to_ascii_lowercase().ends_with(".toml"),
            "{file:?} is neither `key=value` nor a `.toml` file; see --help"
        );
        set_from_file::<C>(&mut tree, file)
            .context(|| format!("cannot use {}", printable(file)))?;
    }
    for (key, text) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        set_from_text::<C>(&mut tree, &Vec::from_iter(key.split('.')), text)?;
    }
    if let Some((key, _)) = leaves(&tree).iter().find(|(key, v)| v == "" && required.contains(key))
    {
        bail!("`{key}` is not set; add `{key}=...`, or see --help");
    }
    C::deserialize(&tree).map_err(Error::new)
}

fn set_from_file<C: Serialize + DeserializeOwned>(tree: &mut Value, path: &str) -> Result<()> {
    let table: Map<_, _> = toml::from_str(&fs::read_to_string(path)?).map_err(Error::new)?;
    table.iter().try_for_each(|(key, value)| merge::<C>(tree, &[key], value))
}

/// A table changes only the fields that it names, unless it fits only whole, as an enum's variant does.
fn merge<C: Serialize + DeserializeOwned>(
    tree: &mut Value,
    key: &[&str],
    value: &Value,
) -> Result<()> {
    let Value::Object(table) = value else { return set::<C>(tree, key, value) };
    let merged = table
        .iter()
        .try_for_each(|(name, value)| merge::<C>(tree, &[key, &[name]].concat(), value));
    merged.or_else(|error| set::<C>(tree, key, value).map_err(|_| error))
}

/// Text that looks like a number or a list is that, unless the field takes only text.
fn set_from_text<C: Serialize + DeserializeOwned>(
    tree: &mut Value,
    key: &[&str],
    text: &str,
) -> Result<()> {
    let as_toml = || Value::deserialize(toml::de::ValueDeserializer::parse(text).ok()?).ok();
    let parsed = serde_json::from_str(text).ok().or_else(as_toml);
    match parsed.filter(|_| !find(tree, key).is_some_and(Value::is_string)) {
        Some(value) => merge::<C>(tree, key, &value)
            .or_else(|error| set::<C>(tree, key, &text.into()).map_err(|_| error)),
        None => set::<C>(tree, key, &text.into()),
    }
}

/// After an error, `tree` is as it was.
fn set<C: Serialize + DeserializeOwned>(
    tree: &mut Value,
    key: &[&str],
    value: &Value,
) -> Result<()> {
    let mut changed = tree.clone();
    *key.iter().fold(&mut changed, |node, name| {
        if !node.is_object() {
            *node = Value::Null;
        }
        &mut node[*name]
    }) = value.clone();
    let name = printable(&key.join("."));
    let unknown = || {
        let hint = did_you_mean(&name, leaves(tree).into_iter().map(|(key, _)| key));
        let hint = if hint.is_empty() { "; --help lists them".into() } else { hint };
        Error::new(format!("there is no key `{name}`{hint}"))
    };
    let read_back = match C::deserialize(&changed) {
        Ok(config) => to_tree(&config)?,
        Err(_) if find(tree, key).is_none() => return Err(unknown()),
        Err(cause) => bail!("`{name}` cannot be {value}: {}", printable(&cause.to_string())),
    };
    if !find(&read_back, key).is_some_and(|kept| has_keys_of(kept, value)) {
        return Err(unknown());
    }
    *tree = read_back;
    Ok(())
}

fn has_keys_of(kept: &Value, given: &Value) -> bool {
    let mut fields = given.as_object().into_iter().flatten();
    fields.all(|(name, given)| kept.get(name).is_some_and(|kept| has_keys_of(kept, given)))
}

fn find<'a>(tree: &'a Value, key: &[&str]) -> Option<&'a Value> {
    key.iter().try_fold(tree, |node, name| node.get(name))
}

/// By way of text, so that an `f32` keeps its short form.
fn to_tree(config: &impl Serialize) -> Result<Value> {
    let text = serde_json::to_string(config).context(|| "cannot write the configuration")?;
    serde_json::from_str(&text).map_err(Error::new)
}

fn leaves(tree: &Value) -> Vec<(String, Value)> {
    let below = |(name, value): (&String, &Value)| match leaves(value) {
        none if none.is_empty() => vec![(name.clone(), value.clone())],
        some => some.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect(),
    };
    tree.as_object().into_iter().flatten().flat_map(below).collect()
}

fn help(tree: &Value) -> String {
    let keys = leaves(tree);
    let width = keys.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
    let line = |(key, default): &(String, Value)| match default {
        Value::String(text) if text.is_empty() => format!("  {key:width$}  (required)\n"),
        Value::String(text) => format!("  {key:width$}  {text}\n"),
        Value::Null => format!("  {key:width$}  (not set)\n"),
        other => format!("  {key:width$}  {other}\n"),
    };
    let lines = String::from_iter(keys.iter().map(line));
    format!("Arguments: [FILE.toml]... [KEY=VALUE]...\n\nKeys, with their defaults:\n{lines}")
}
