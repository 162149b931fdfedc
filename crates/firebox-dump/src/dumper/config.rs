use std::env;
use std::ffi::OsString;
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;

use firebox_core::{Context, Result, bail, ensure};

use crate::steps::Steps;

/// Where a [`Dumper`](crate::Dumper) writes, and what.
///
/// ```
/// use firebox_dump::DumpConfig;
///
/// let config = DumpConfig::in_dir("dumps/flex").filter("^attention").steps(10..12);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct DumpConfig {
    pub(super) dir: PathBuf,
    pub(super) filter: Option<String>,
    pub(super) steps: Steps,
    pub(super) overwrite: bool,
}

impl DumpConfig {
    /// Dumps everything into `dir`, which all ranks share. It is made when it is first needed.
    pub fn in_dir(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), filter: None, steps: Steps::new(..), overwrite: false }
    }

    /// The configuration in the environment, or `None` if that names no folder.
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `FIREBOX_DUMP_DIR` | [`in_dir`](Self::in_dir) |
    /// | `FIREBOX_DUMP_FILTER` | [`filter`](Self::filter) |
    /// | `FIREBOX_DUMP_STEPS` | [`steps`](Self::steps): `3`, `0..5`, `0..=4` or `10..` |
    /// | `FIREBOX_DUMP_OVERWRITE` | [`overwrite`](Self::overwrite): `1`, `true`, `0` or `false` |
    ///
    /// A blank variable counts as unset, and a malformed one is an error.
    pub fn from_env() -> Result<Option<Self>> {
        Self::from_variables(|name| env::var_os(name))
    }

    /// Dumps only the tensors whose name contains a match of this regular expression.
    pub fn filter(self, pattern: impl Into<String>) -> Self {
        Self { filter: Some(pattern.into()), ..self }
    }

    /// Dumps only in these steps, which count from 0.
    pub fn steps(self, steps: impl RangeBounds<u64>) -> Self {
        Self { steps: Steps::new(steps), ..self }
    }

    /// Deletes the dumps of an earlier run in the folder. By default they are an error.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    fn from_variables(get: impl Fn(&str) -> Option<OsString>) -> Result<Option<Self>> {
        let get = |name| get(name).filter(|value| !value.to_string_lossy().trim().is_empty());
        let text = |name| get(name).map(|value| value.to_string_lossy().into_owned());
        let Some(dir) = get("FIREBOX_DUMP_DIR") else { return Ok(None) };
        let mut config = Self { filter: text("FIREBOX_DUMP_FILTER"), ..Self::in_dir(dir) };
        if let Some(steps) = text("FIREBOX_DUMP_STEPS") {
            config.steps = parse_steps(&steps)
                .context(|| format!("FIREBOX_DUMP_STEPS is `{steps}`, not like 3, 0..5 or 10.."))?;
        }
        if let Some(flag) = text("FIREBOX_DUMP_OVERWRITE") {
            config.overwrite = match &*flag.trim().to_lowercase() {
                "1" | "true" => true,
                "0" | "false" => false,
                _ => bail!("FIREBOX_DUMP_OVERWRITE is `{flag}`, not 1, true, 0 or false"),
            };
        }
        Ok(Some(config))
    }
}

fn parse_steps(text: &str) -> Result<Steps> {
    let bound = |number: &str, kind: fn(u64) -> Bound<u64>| match number.trim() {
        "" => Ok(Bound::Unbounded),
        digits => digits.parse().map(kind).context(|| format!("`{digits}`")),
    };
    let (start, end) = match (text.split_once("..="), text.split_once("..")) {
        (Some((start, last)), _) => (start, bound(last, Bound::Included)?),
        (_, Some((start, end))) => (start, bound(end, Bound::Excluded)?),
        _ => (text, bound(text, Bound::Included)?),
    };
    let steps = Steps::new((bound(start, Bound::Included)?, end));
    ensure!(!steps.is_empty(), "the range is empty");
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<DumpConfig>> {
        DumpConfig::from_variables(|name| {
            let found = variables.iter().find(|(key, _)| name == format!("FIREBOX_DUMP_{key}"));
            found.map(|(_, value)| value.into())
        })
    }

    #[test]
    fn the_environment_says_what_code_can() {
        let all = [("DIR", "d"), ("FILTER", "^x"), ("STEPS", "2..5"), ("OVERWRITE", "True")];
        let expected = DumpConfig::in_dir("d").filter("^x").steps(2..=4).overwrite(true);
        assert_eq!(read(&all).unwrap(), Some(expected));
        assert_eq!(read(&[("DIR", " "), ("STEPS", "1")]).unwrap(), None);
    }

    #[test]
    fn step_ranges_are_written_as_in_rust() {
        assert_eq!(parse_steps("3").unwrap(), Steps::new(3..4));
        assert_eq!(parse_steps(" 1 ..= 2").unwrap(), Steps::new(1..3));
        assert_eq!(parse_steps("..2").unwrap(), Steps::new(0..2));
        assert_eq!(parse_steps("7..").unwrap(), Steps::new(7..));
    }

    #[test]
    fn a_malformed_variable_is_named() {
        for (key, value) in [("STEPS", "1-3"), ("STEPS", "5..5"), ("OVERWRITE", "maybe")] {
            let error = read(&[("DIR", "d"), (key, value)]).unwrap_err().to_string();
            assert!(error.starts_with(&format!("FIREBOX_DUMP_{key} is `{value}`")), "{error}");
        }
    }
}
