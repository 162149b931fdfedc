/// Large buffers kept from one exchange for the next.
///
/// The allocator gives such buffers back to the system, and faulting their pages in again takes
/// longer than all the rest of a sum.
#[derive(Default)]
pub(crate) struct Pool(Vec<Vec<u8>>);

const SMALLEST_BYTES: usize = 32 << 10;
const TOTAL_BYTES: usize = 64 << 20;

impl Pool {
    /// A buffer of `length` bytes with any content.
    pub(crate) fn take(&mut self, length: usize) -> Vec<u8> {
        let spare = if length < SMALLEST_BYTES { None } else { self.0.pop() };
        let mut buffer = spare.unwrap_or_default();
        buffer.reserve_exact(length.saturating_sub(buffer.len()));
        buffer.resize(length, 0);
        buffer
    }

    pub(crate) fn put(&mut self, buffer: Vec<u8>) {
        let held = || self.0.iter().map(Vec::capacity).sum::<usize>();
        if buffer.capacity() >= SMALLEST_BYTES && held() + buffer.capacity() <= TOTAL_BYTES {
            self.0.push(buffer);
        }
    }
}
