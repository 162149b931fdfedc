//! Events as the bytes of a file.

use std::io::Read;

use prost::Message;

use super::proto::Event;

/// Appends the event's length and bytes, each with its checksum.
pub(super) fn write(event: &Event, file: &mut Vec<u8>) {
    let body = event.encode_to_vec();
    for part in [&(body.len() as u64).to_le_bytes()[..], &body] {
        file.extend(part);
        file.extend(checksum(part));
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The events of a file, as far as TensorBoard could read them.
pub(super) struct Reader<R> {
    file: R,
    /// How many bytes of the current event have been read.
    bytes_read: u64,
    has_run_out: bool,
}

impl<R: Read> Reader<R> {
    pub(super) fn new(file: R) -> Self {
        Self { file, bytes_read: 0, has_run_out: false }
    }

    /// After the last event: how many bytes at the end of the file are only the start of one.
    pub(super) fn torn_bytes(&self) -> u64 {
        if self.has_run_out { self.bytes_read } else { 0 }
    }

    fn part(&mut self, length: u64) -> Option<Vec<u8>> {
        let (mut bytes, wanted) = (Vec::new(), length.checked_add(4)?);
        let read = self.file.by_ref().take(wanted).read_to_end(&mut bytes).ok()? as u64;
        (self.bytes_read, self.has_run_out) = (self.bytes_read + read, read < wanted);
        let sum = bytes.split_off(bytes.len().checked_sub(4)?);
        (!self.has_run_out && sum == checksum(&bytes)).then_some(bytes)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Event;

    /// An event whose checksums hold but which cannot be decoded comes back empty.
    fn next(&mut self) -> Option<Event> {
        self.bytes_read = 0;
        let length = u64::from_le_bytes(self.part(8)?.try_into().ok()?);
        Some(Event::decode(&*self.part(length)?).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Stamp;
    use crate::entry::Entry;
    use crate::files::tensorboard::events::{from_entry, head};

    fn framed(event: Event) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(&Event { wall_time: 1.0, ..event }, &mut bytes);
        bytes
    }

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn events_are_the_bytes_that_tensorboard_writes() {
        assert_eq!(u32::from_le_bytes(checksum(b"123456789")), 0xc78a_b0e5);
        let [version, _] = head(0);
        assert_eq!(
            hex(&framed(version)),
            "1800000000000000a37f4b2209000000000000f03f1a0d627261696e2e4576656e743a3286bf577a"
        );

        let at = Stamp { step: 3, time: Duration::ZERO };
        let loss = framed(from_entry(&Entry::Metrics(at, [("loss".into(), 0.5)].into())).unwrap());
        assert_eq!(
            hex(&loss),
            "1a00000000000000129bd82d09000000000000f03f10032a0d0a0b0a046c6f7373150000003f7fb84377"
        );
        for torn in [0, 1, 12, loss.len() - 1] {
            let file = [&loss, &loss[..torn]].concat();
            let mut reader = Reader::new(&file[..]);
            assert_eq!(Vec::from_iter(reader.by_ref().map(|event| event.step)), [3]);
            assert_eq!(reader.torn_bytes(), torn as u64);
        }
    }
}
