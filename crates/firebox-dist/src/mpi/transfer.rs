//! A buffer on loan to MPI.
#![expect(unsafe_code)]

use std::{mem, slice};

use mpi::Tag;
use mpi::point_to_point::{Destination, Message};
use mpi::request::{Request, StaticScope};
use mpi::topology::Process;

/// One send or receive under way.
///
/// MPI cannot give a request up, and the `mpi` crate aborts if one is dropped. So that a timeout
/// can be an error, this owns the buffer and leaks it if MPI is not done with it.
pub(super) struct Transfer {
    request: Option<Request<'static, [u8]>>,
    buffer: Vec<u8>,
}

impl Transfer {
    pub(super) fn send(to: &Process<'_>, tag: Tag, buffer: Vec<u8>) -> Self {
        Self::start(buffer, |bytes| to.immediate_send_with_tag(StaticScope, &*bytes, tag))
    }

    pub(super) fn receive(message: Message, buffer: Vec<u8>) -> Self {
        Self::start(buffer, |bytes| message.immediate_matched_receive_into(StaticScope, bytes))
    }

    fn start(
        mut buffer: Vec<u8>,
        begin: impl FnOnce(&'static mut [u8]) -> Request<'static, [u8]>,
    ) -> Self {
        // SAFETY: the bytes are on the heap, and are neither touched nor freed while the request
        // lives: `finish` ends the request before it hands them out, and `drop` leaks both.
        let bytes = unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr(), buffer.len()) };
        Self { request: Some(begin(bytes)), buffer }
    }

    /// Lets MPI make progress, and returns the buffer if it is done with it.
    pub(super) fn finish(&mut self) -> Option<Vec<u8>> {
        self.request = self.request.take()?.test().err();
        self.request.is_none().then(|| mem::take(&mut self.buffer))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            mem::forget((request, mem::take(&mut self.buffer)));
        }
    }
}
