//! The values that a sweep tries.

use std::str::FromStr;

use firebox_core::{Error, Result, bail, ensure};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

const MOST_TRIALS: usize = 100_000;

/// The `KEY=VALUE` arguments of one trial.
pub(super) type Settings = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dimension {
    pub(super) key: String,
    values: Values,
}

#[derive(Clone, Debug, PartialEq)]
enum Values {
    List(Vec<String>),
    /// It includes both ends. If both are whole numbers, only whole numbers are drawn.
    Range {
        low: f64,
        high: f64,
        is_whole: bool,
        is_logarithmic: bool,
    },
}

impl FromStr for Dimension {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((key, values)) = text.split_once('=').filter(|(key, _)| !key.is_empty()) else {
            bail!("it is not like `rate=0.1,0.01`, `width=8..64` or `rate=log:1e-5..1e-2`");
        };
        let (ends, is_logarithmic) =
            values.strip_prefix("log:").map_or((values, false), |it| (it, true));
        let values = match (range::<f64>(ends), is_logarithmic) {
            (Some((low, high)), _) => {
                ensure!(
                    low < high && (high - low).is_finite(),
                    "a range must rise, between finite numbers"
                );
                ensure!(low > 0.0 || !is_logarithmic, "a logarithmic range must lie above 0");
                Values::Range { low, high, is_whole: range::<i64>(ends).is_some(), is_logarithmic }
            }
            (None, true) => bail!("`log:` must be followed by a range, such as `1e-5..1e-2`"),
            (None, false) => Values::List(list(values)?),
        };
        Ok(Self { key: key.into(), values })
    }
}

pub(super) fn range<N: FromStr>(text: &str) -> Option<(N, N)> {
    let (low, high) = text.split_once("..")?;
    low.parse().ok().zip(high.parse().ok())
}

/// Splits at the commas that are in no brackets or quotes. Quotes around a whole value are removed.
fn list(text: &str) -> Result<Vec<String>> {
    let (mut depth, mut is_quoted) = (0usize, false);
    let pieces = text.split(|c| {
        match c {
            '"' => is_quoted ^= true,
            '[' | '{' if !is_quoted => depth += 1,
            ']' | '}' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0 && !is_quoted
    });
    let pieces = Vec::from_iter(pieces.map(str::trim));
    ensure!(depth == 0 && !is_quoted, "it has an open bracket or quote");
    ensure!(!pieces.contains(&""), "it has an empty value; write that as \"\"");
    let unquoted = |piece: &str| {
        piece.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(piece).into()
    };
    Ok(pieces.into_iter().map(unquoted).collect())
}

/// Every combination. The last key changes fastest.
pub(super) fn grid(space: &[Dimension]) -> Result<Vec<Settings>> {
    let mut all = vec![Settings::new()];
    for Dimension { key, values } in space {
        let Values::List(values) = values else {
            bail!("`{key}` has a range, which only a random search can take: add --trials");
        };
        ensure!(
            all.len() * values.len() <= MOST_TRIALS,
            "the grid has over {MOST_TRIALS} trials: add --trials"
        );
        let extended = |settings: &Settings| {
            Vec::from_iter(
                values
                    .iter()
                    .map(|value| [&settings[..], &[(key.clone(), value.clone())]].concat()),
            )
        };
        all = all.iter().flat_map(extended).collect();
    }
    Ok(all)
}

/// Each key has a random stream of its own, so a search with more `trials` begins with the same ones.
pub(super) fn random(space: &[Dimension], trials: usize, seed: u64) -> Result<Vec<Settings>> {
    ensure!(trials <= MOST_TRIALS, "a sweep has at most {MOST_TRIALS} trials");
    let mut all = vec![Settings::new(); trials];
    for (Dimension { key, values }, stream) in space.iter().zip(0..) {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(stream);
        for settings in &mut all {
            let share = (generator.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
            settings.push((key.clone(), values.at(share)));
        }
    }
    Ok(all)
}

impl Values {
    /// The value that lies `share` of the way through, from 0 to below 1.
    fn at(&self, share: f64) -> String {
        let (low, high, is_whole, is_logarithmic) = match *self {
            Self::List(ref values) => {
                return values[(share * values.len() as f64) as usize].clone();
            }
            Self::Range { low, high, is_whole, is_logarithmic } => {
                (low, high, is_whole, is_logarithmic)
            }
        };
        let end = high + f64::from(is_whole);
        let value = match is_logarithmic {
            true => (low.ln() + share * (end.ln() - low.ln())).exp(),
            false => low + share * (end - low),
        };
        if is_whole {
            return value.floor().clamp(low, high).to_string();
        }
        // Short enough to type, and still a hundred values or more in a narrow range.
        let decimals =
            2 + (high.abs().max(low.abs()) / (high - low)).log10().round().max(0.0) as usize;
        format!("{:?}", format!("{value:.decimals$e}").parse().unwrap_or(value).clamp(low, high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str, trials: Option<usize>) -> Result<Vec<String>> {
        let space = [text.parse()?];
        let all = trials.map_or_else(|| grid(&space), |trials| random(&space, trials, 0))?;
        Ok(all.into_iter().map(|mut settings| settings.remove(0).1).collect())
    }

    #[test]
    fn a_list_is_split_outside_brackets_and_quotes() {
        assert_eq!(
            values(r#"x=[1,2], "a,b",../up,"""#, None).unwrap(),
            ["[1,2]", "a,b", "../up", ""]
        );
    }

    #[test]
    fn a_range_is_drawn_evenly_with_both_its_ends() {
        let numbers = |text| {
            Vec::from_iter(
                values(text, Some(3000)).unwrap().iter().map(|it| it.parse::<f64>().unwrap()),
            )
        };
        let is_a_third = |all: &[f64], low, high| {
            (900..1100).contains(&all.iter().filter(|it| (low..=high).contains(*it)).count())
        };
        let (whole, rates, narrow) =
            (numbers("x=-1..1"), numbers("x=log:1e-5..1e-2"), numbers("x=0.997..1.0"));
        assert!([-1.0, 0.0, 1.0].iter().all(|&it| is_a_third(&whole, it, it)));
        assert!(
            is_a_third(&rates, 1e-5, 1e-4)
                && is_a_third(&rates, 1e-3, 1e-2)
                && is_a_third(&narrow, 0.997, 0.998)
        );
        assert_eq!(values("x=1..9", Some(3)).unwrap(), values("x=1..9", Some(9)).unwrap()[..3]);
    }

    #[test]
    fn what_makes_no_sense_is_refused() {
        for text in
            ["x", "=1", "x=", "x=1,,2", "x=[1", "x=2..1", "x=0..inf", "x=log:0..1", "x=log:3"]
        {
            assert!(values(text, Some(1)).is_err(), "{text}");
        }
    }
}
