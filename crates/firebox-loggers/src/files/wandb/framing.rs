//! Records as the bytes of a `.wandb` file, which is LevelDB's log behind a header.
//!
//! The file is cut into blocks, and a record into chunks that each lie within one.

use std::io::Read;

pub(super) const HEADER: [u8; 7] = *b":W&B\xe1\xbe\0";

const BLOCK: u64 = 1 << 15;
/// A checksum, a length and a type.
const CHUNK_HEAD: u64 = 7;
const WHOLE: u8 = 1;
const FIRST: u8 = 2;
const MIDDLE: u8 = 3;
const LAST: u8 = 4;

/// Adds `record` to `bytes`, which will lie at `start` in the file.
pub(super) fn write(mut record: &[u8], start: u64, bytes: &mut Vec<u8>) {
    for is_first in [true].into_iter().chain(std::iter::repeat(false)) {
        bytes.resize(bytes.len() + padding(start + bytes.len() as u64) as usize, 0);
        let room = BLOCK - (start + bytes.len() as u64) % BLOCK - CHUNK_HEAD;
        let (chunk, rest) = record.split_at(record.len().min(room as usize));
        let kind = match (is_first, rest.is_empty()) {
            (true, true) => WHOLE,
            (true, false) => FIRST,
            (false, false) => MIDDLE,
            (false, true) => LAST,
        };
        bytes.extend(checksum(kind, chunk));
        bytes.extend((chunk.len() as u16).to_le_bytes());
        bytes.push(kind);
        bytes.extend(chunk);
        if rest.is_empty() {
            return;
        }
        record = rest;
    }
}

/// The whole records of `file`, which stands at `offset`, each with the offset of its end.
pub(super) fn read(mut file: impl Read, mut offset: u64) -> impl Iterator<Item = (Vec<u8>, u64)> {
    std::iter::from_fn(move || {
        let mut record = Vec::new();
        loop {
            let mut head = [0; 2 * CHUNK_HEAD as usize];
            let head = &mut head[..(padding(offset) + CHUNK_HEAD) as usize];
            file.read_exact(head).ok()?;
            let &[sum @ .., low, high, kind] = head.last_chunk::<{ CHUNK_HEAD as usize }>()?;
            let mut chunk = vec![0; u16::from_le_bytes([low, high]).into()];
            file.read_exact(&mut chunk).ok().filter(|()| sum == checksum(kind, &chunk))?;
            offset += (head.len() + chunk.len()) as u64;
            record.extend(chunk);
            if matches!(kind, WHOLE | LAST) {
                return Some((record, offset));
            }
        }
    })
    .fuse()
}

/// The rest of a block, if no chunk fits into it.
fn padding(offset: u64) -> u64 {
    Some(BLOCK - offset % BLOCK).filter(|&rest| rest < CHUNK_HEAD).unwrap_or(0)
}

fn checksum(kind: u8, chunk: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&[kind]);
    hasher.update(chunk);
    hasher.finalize().to_le_bytes()
}

#[cfg(test)]
#[test]
fn records_of_any_size_come_back_from_any_place_in_a_block() {
    let records = [vec![1; 5], vec![], vec![2; 3 * BLOCK as usize], vec![3; 100]];
    for start in BLOCK - 21..=BLOCK {
        let mut bytes = Vec::new();
        records.iter().for_each(|record| write(record, start, &mut bytes));
        let (back, ends): (Vec<_>, Vec<_>) = read(&bytes[..], start).unzip();
        assert_eq!((back, ends[3]), (records.to_vec(), start + bytes.len() as u64));
        assert_eq!(read(&bytes[..bytes.len() - 1], start).count(), 3);
    }
}
