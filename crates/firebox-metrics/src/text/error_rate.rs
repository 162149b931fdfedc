use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::words::{samples, words};
use crate::Input;
use crate::builtin::{builtin, declare};
use crate::error::require;
use crate::totals::{merge_fields, require_samples};

declare! {
    /// The word error rate of `(predictions, references)`, with one reference for each sample.
    ///
    /// It is the total edit distance over the total length of the references, so it may exceed 1,
    /// and is undefined when that length is 0.
    Wer(Edits)
}

builtin!(Wer, "wer", {
    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.totals.add(batch, words)
    }

    fn compute(&self) -> Result<Value> {
        self.totals.rate()
    }
});

declare! {
    /// Like [`Wer`], for Unicode scalar values, whitespace included.
    Cer(Edits)
}

builtin!(Cer, "cer", {
    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.totals.add(batch, |text| text.chars().collect())
    }

    fn compute(&self) -> Result<Value> {
        self.totals.rate()
    }
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Edits {
    samples: u64,
    edits: u64,
    length: u64,
}

merge_fields!(Edits { samples, edits, length });

impl Edits {
    fn add<'a, U: PartialEq>(
        &mut self,
        batch: &'a Input,
        units: impl Fn(&'a str) -> Vec<U>,
    ) -> Result<()> {
        let most = samples(batch)?.map(|(_, references)| references.len()).max().unwrap_or(1);
        require!(most == 1, ShapeMismatch, "expected one reference for each sample, found {most}");
        for (prediction, references) in samples(batch)? {
            let reference = units(&references[0]);
            self.samples += 1;
            self.edits += strsim::generic_levenshtein(&units(prediction), &reference) as u64;
            self.length += reference.len() as u64;
        }
        Ok(())
    }

    fn rate(&self) -> Result<Value> {
        require_samples(self.samples > 0)?;
        require!(self.length > 0, Undefined, "every reference is empty");
        Ok((self.edits as f64 / self.length as f64).into())
    }
}
