//! Every message says which call sent it, so that ranks in different calls find out.

use std::fmt;

use firebox_core::{Result, bail};

use crate::pool::Pool;
use crate::transport::name_ranks;

/// One call of a collective in words, such as `barrier "saved" (collective 12)`.
///
/// Ranks agree if the words are equal, and if not, the words are the error message. A message is
/// the payload, the words and their length, in that order, so that taking the stamp off moves no
/// bytes.
pub(crate) struct Stamp(String);

const LENGTH_BYTES: usize = size_of::<u64>();

impl Stamp {
    pub(crate) fn new(collective: impl fmt::Display, label: &str, sequence: u64) -> Self {
        Self(format!("{collective} {label:?} (collective {sequence})"))
    }

    pub(crate) fn seal(&self, payload: &[u8], pool: &mut Pool) -> Vec<u8> {
        let length = (self.0.len() as u64).to_le_bytes();
        let parts = [payload, self.0.as_bytes(), &length];
        let mut message = pool.take(parts.iter().map(|part| part.len()).sum());
        message.clear();
        parts.iter().for_each(|part| message.extend_from_slice(part));
        message
    }

    /// The payloads of one message from each rank, if all bear this stamp.
    pub(crate) fn open(&self, mut messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if messages.iter().any(|message| stamp_of(message) != Some(self.0.as_bytes())) {
            bail!("the ranks are in different collectives: {}", who_called_what(&messages));
        }
        for message in &mut messages {
            message.truncate(message.len() - self.0.len() - LENGTH_BYTES);
        }
        Ok(messages)
    }
}

fn stamp_of(message: &[u8]) -> Option<&[u8]> {
    let (rest, length) = message.split_last_chunk::<LENGTH_BYTES>()?;
    let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
    rest.get(rest.len().checked_sub(length)?..)
}

fn who_called_what(messages: &[Vec<u8>]) -> String {
    let mut calls: Vec<(&[u8], Vec<usize>)> = Vec::new();
    for (rank, message) in messages.iter().enumerate() {
        let stamp = stamp_of(message).unwrap_or(b"an unknown collective");
        match calls.iter_mut().find(|(call, _)| *call == stamp) {
            Some((_, ranks)) => ranks.push(rank),
            None => calls.push((stamp, vec![rank])),
        }
    }
    let describe = |(call, ranks): (&[u8], Vec<usize>)| {
        format!("{} called {}", name_ranks(&ranks), String::from_utf8_lossy(call))
    };
    calls.into_iter().map(describe).collect::<Vec<_>>().join("; ")
}
