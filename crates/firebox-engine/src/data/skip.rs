//! Reading past the batches that a run has used, for data that cannot seek.
//!
//! A read that failed gave the run no batch, and the run may have recovered from it. So this counts
//! the good batches, and passes over a failure only where the run met one.

use firebox_core::{Context, Result, bail, warning};

use crate::Source;

/// Reads `used` results, as the run did, and returns a batch that it had to read beyond them.
///
/// `failures` has, for each read that failed, the number of good batches before it.
pub(super) fn skip_used<T>(
    source: &mut dyn Source<T>,
    used: u64,
    mut failures: &[u64],
) -> Result<Option<T>> {
    let (wanted, mut good) = (used.saturating_sub(failures.len() as u64), 0);
    loop {
        let due = failures.iter().take_while(|&&before| before == good).count();
        if good == wanted && due == 0 {
            return Ok(None);
        }
        let batch = match source.next() {
            Err(_) if due > 0 => {
                failures = &failures[1..];
                continue;
            }
            read => read.context(|| format!("cannot read past the {wanted} used batches"))?,
        };
        if due > 0 {
            warning!(
                "the read after batch {good} of this pass failed in the saved run, and now does \
                 not; if a record was repaired there, one batch comes twice"
            );
            failures = &failures[due..];
        }
        match batch {
            _ if good == wanted => return Ok(batch),
            Some(_) => good += 1,
            None => bail!("the data ends before the {wanted} batches that were already used"),
        }
    }
}

/// Like [`skip_used`] for a run that recovered from errors, but did not note where. Returns the
/// failures.
pub(super) fn skip_used_or_failed<T>(source: &mut dyn Source<T>, used: u64) -> Result<Vec<u64>> {
    let mut failures = Vec::new();
    for read in 0..used {
        match source.next() {
            Ok(Some(_)) => {}
            Ok(None) => bail!("the data ends before the {used} batches that were already used"),
            Err(error) => {
                warning!("taking this for an error that the saved run recovered from: {error}");
                failures.push(read - failures.len() as u64);
            }
        }
    }
    Ok(failures)
}
