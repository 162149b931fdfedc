//! The TOML form of the rules.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use firebox_core::{Context, Error, Result, ensure};
use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::{Base, Pattern, Rules, Settings, Shards, check_tolerance};
use crate::einops::Rearrangement;
use crate::limits;

const VERSION: u32 = 1;

/// Read first, as a later version may have fields that are unknown here.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    base: Base,
    threshold: Option<f64>,
    floor: Option<f64>,
    #[serde(default)]
    rename: Vec<Spanned<RenameTable>>,
    #[serde(default)]
    tensor: Vec<Spanned<TensorTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RenameTable {
    from: String,
    to: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TensorTable {
    name: String,
    threshold: Option<f64>,
    floor: Option<f64>,
    ignore: Option<bool>,
    rearrange: Option<String>,
    #[serde(default)]
    axes: BTreeMap<String, usize>,
    shards: Option<Shards>,
    baseline_shards: Option<Shards>,
    target_shards: Option<Shards>,
}

impl Rules {
    /// Reads rules in TOML. Fails, naming the place, on anything unknown or contradictory.
    pub fn from_toml(text: &str) -> Result<Self> {
        parse(text)
    }

    /// Reads a TOML file of at most 1 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(limits::RULES_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= limits::RULES_BYTES, "the limit is 1 MiB");
            Self::from_toml(str::from_utf8(&bytes).context(|| "save the file as UTF-8")?)
        };
        read().context(|| format!("cannot read the rules in {}", path.display()))
    }
}

fn parse(text: &str) -> Result<Rules> {
    let Versioned { version } = toml::from_str(text).map_err(Error::new)?;
    let version = version.unwrap_or(VERSION);
    ensure!(version == VERSION, "this firebox reads rules of version {VERSION}, not {version}");
    let file: RulesFile = toml::from_str(text).map_err(Error::new)?;
    check_tolerance(file.threshold, file.floor)?;
    Ok(Rules {
        base: file.base,
        threshold: file.threshold,
        floor: file.floor.unwrap_or_default(),
        renames: compile(text, file.rename, rename)?,
        tensors: compile(text, file.tensor, tensor)?,
    })
}

/// Turns each table into a rule, or names the line of one that is wrong.
fn compile<T, R>(text: &str, tables: Vec<Spanned<T>>, rule: fn(T) -> Result<R>) -> Result<Vec<R>> {
    let compile_one = |table: Spanned<T>| {
        let before = text.bytes().take(table.span().start);
        rule(table.into_inner())
            .context(|| format!("the table at line {}", before.filter(|&c| c == b'\n').count() + 1))
    };
    tables.into_iter().map(compile_one).collect()
}

fn rename(RenameTable { from, to }: RenameTable) -> Result<(Pattern, String)> {
    let from = pattern(from)?;
    ensure!(!to.contains('\\'), "`{to}` has a backslash; write a group as `${{1}}`");
    // The regex crate puts nothing in place of an unknown group, and reads `$1_x` as group `1_x`.
    for reference in to.replace("$$", "").split('$').skip(1) {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let group = reference.trim_start_matches('{').split(is_end).next().unwrap_or_default();
        let exists = match group.parse::<usize>() {
            Ok(number) => number < from.whole_name.captures_len(),
            Err(_) => from.whole_name.capture_names().any(|name| name == Some(group)),
        };
        ensure!(exists, "`{}` has no group `{group}`; write a group as `${{1}}`", from.written);
    }
    Ok((from, to))
}

fn tensor(table: TensorTable) -> Result<(Pattern, Settings)> {
    check_tolerance(table.threshold, table.floor)?;
    ensure!(table.axes.is_empty() || table.rearrange.is_some(), "`axes` needs `rearrange`");
    let rearrange = table.rearrange.map(|pattern| Rearrangement::parse(&pattern, table.axes));
    let settings = Settings {
        threshold: table.threshold,
        floor: table.floor,
        ignore: table.ignore,
        rearrange: rearrange.transpose()?,
        baseline_shards: table.baseline_shards.or(table.shards),
        target_shards: table.target_shards.or(table.shards),
    };
    Ok((pattern(table.name)?, settings))
}

fn pattern(written: String) -> Result<Pattern> {
    // On its own first: the error then shows the user's text, and `a)(b` cannot pass.
    let whole_name = Regex::new(&written).and_then(|_| Regex::new(&format!("^(?s:{written})$")));
    Ok(Pattern { whole_name: whole_name.map_err(Error::new)?, written })
}
