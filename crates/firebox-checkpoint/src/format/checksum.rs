//! The length and the SHA-256 of a file, taken as it streams by.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum {
    pub(crate) bytes: u64,
    sha256: String,
}

impl Checksum {
    pub(crate) fn of(mut content: impl io::Read) -> io::Result<Self> {
        let mut summing = Summing::new(io::sink());
        io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut content), &mut summing)?;
        Ok(summing.finish())
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Takes the checksum of what passes through it.
pub(crate) struct Summing<W> {
    out: W,
    hasher: Sha256,
    bytes: u64,
}

impl<W> Summing<W> {
    pub(crate) fn new(out: W) -> Self {
        Self { out, hasher: Sha256::new(), bytes: 0 }
    }

    pub(crate) fn finish(self) -> Checksum {
        Checksum { bytes: self.bytes, sha256: hex(&self.hasher.finalize()) }
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
