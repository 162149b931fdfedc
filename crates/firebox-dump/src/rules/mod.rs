mod file;

use std::borrow::Cow;

use firebox_core::{DType, Result, ensure};
use regex::Regex;
use serde::Deserialize;

use crate::einops::Rearrangement;

const SGLANG_THRESHOLD: f64 = 1e-3;

/// When two tensors count as the same, and how a baseline is brought into the target's form.
///
/// By default integers and bools must be equal, an infinity that both sides share passes, NaN
/// fails, leading ones are dropped on either side, and the threshold on
/// [`rel_diff`](crate::Difference::rel_diff) follows the less precise of the two types:
///
/// | `f64` | `f32` | `f16` | `bf16` | `f8e4m3` | `f8e5m2` |
/// |---|---|---|---|---|---|
/// | 1e-16 | 1e-7 | 1e-5 | 2e-4 | 5e-3 | 2e-2 |
///
/// Rules for single tensors are written in TOML. Patterns are regular expressions for whole names.
///
/// ```
/// let rules = firebox_dump::Rules::from_toml(r#"
///     [[rename]]                  # applies to the baseline's names
///     from = '(.*norm)\.weight'
///     to = '${1}.gamma'
///
///     [[tensor]]                  # matches the target's names
///     name = '.*linear\.weight'
///     rearrange = "out in -> in out"
///     threshold = 1e-9
///     floor = 1e-7
/// "#)?;
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rules {
    pub(crate) base: Base,
    threshold: Option<f64>,
    floor: f64,
    renames: Vec<(Pattern, String)>,
    tensors: Vec<(Pattern, Settings)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Base {
    #[default]
    Default,
    Sglang,
}

/// How the ranks' parts of a tensor become one.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shards {
    Sum,
    /// Along this dimension, which counts from the end if it is negative.
    Concat(isize),
}

/// What one `[[tensor]]` table sets.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    threshold: Option<f64>,
    floor: Option<f64>,
    pub ignore: Option<bool>,
    pub rearrange: Option<Rearrangement>,
    pub baseline_shards: Option<Shards>,
    pub target_shards: Option<Shards>,
}

#[derive(Clone, Debug)]
struct Pattern {
    written: String,
    whole_name: Regex,
}

/// A tensor passes if its `rel_diff` is within the threshold or its largest gap within the floor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tolerance {
    pub threshold: f64,
    pub floor: f64,
}

impl Rules {
    /// SGLang's verdicts: one threshold of 1e-3 for all types, no infinities, leading ones dropped
    /// from the baseline only, and an unreadable file is only a skip.
    pub fn sglang() -> Self {
        Self { base: Base::Sglang, ..Self::default() }
    }

    /// Replaces the thresholds of all float types. A threshold for a name still comes first.
    ///
    /// A comparison fails to start if it is negative or NaN.
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    /// Passes any float tensor whose elements all differ by no more than `floor`.
    ///
    /// A comparison fails to start if it is negative or NaN.
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_tolerance(self.threshold, Some(self.floor))
    }

    /// The target's name for a tensor of the baseline.
    pub(crate) fn renamed<'a>(&self, name: &'a str) -> Cow<'a, str> {
        match self.renames.iter().find(|(from, _)| from.whole_name.is_match(name)) {
            Some((from, to)) => from.whole_name.replace(name, to),
            None => name.into(),
        }
    }

    /// A setting from the first table that matches `name` and has it.
    pub(crate) fn setting<'a, T>(
        &'a self,
        name: &str,
        get: impl Fn(&'a Settings) -> Option<T>,
    ) -> Option<T> {
        self.tensors.iter().find_map(|(pattern, settings)| {
            get(settings).filter(|_| pattern.whole_name.is_match(name))
        })
    }

    pub(crate) fn tolerance(&self, name: &str, types: [DType; 2]) -> Tolerance {
        let (threshold, floor) = match self.base {
            Base::Sglang => (self.threshold.unwrap_or(SGLANG_THRESHOLD), self.floor),
            Base::Default if types.iter().all(|dtype| dtype.is_float()) => {
                let [a, b] = types.map(threshold_of);
                (self.threshold.unwrap_or(a.max(b)), self.floor)
            }
            Base::Default => (0.0, 0.0),
        };
        Tolerance {
            threshold: self.setting(name, |settings| settings.threshold).unwrap_or(threshold),
            floor: self.setting(name, |settings| settings.floor).unwrap_or(floor),
        }
    }

    /// The patterns that match none of the names, which is usually a typo.
    pub(crate) fn unused(&self, baseline: &[&str], target: &[&str]) -> Vec<String> {
        let renamed: Vec<_> = baseline.iter().map(|name| self.renamed(name)).collect();
        let all: Vec<_> =
            renamed.iter().map(|name| &**name).chain(target.iter().copied()).collect();
        let renames = self.renames.iter().map(|(pattern, _)| (pattern, baseline));
        let tensors = self.tensors.iter().map(|(pattern, _)| (pattern, &*all));
        renames
            .chain(tensors)
            .filter(|(pattern, names)| !names.iter().any(|name| pattern.whole_name.is_match(name)))
            .map(|(pattern, _)| pattern.written.clone())
            .collect()
    }
}

/// Far above what rounding to the type causes, and below a 1% error wherever the type can show one.
fn threshold_of(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-16,
        DType::F32 => 1e-7,
        DType::F16 => 1e-5,
        DType::BF16 => 2e-4,
        DType::F8E4M3 => 5e-3,
        _ => 2e-2,
    }
}

fn check_tolerance(threshold: Option<f64>, floor: Option<f64>) -> Result<()> {
    for (what, number) in [("threshold", threshold), ("floor", floor)] {
        let number = number.unwrap_or_default();
        ensure!(number >= 0.0, "the {what} must be zero or more, not {number}");
    }
    Ok(())
}
