//! Moves records between ranks, one large tensor at a time.
//!
//! A record travels as an outline, without its large tensors. Those stay with the rank that lends
//! them, and the borrower gets late tensors in their place. Fetching one is a round of collectives:
//! each rank says what it wants, if anything, and the lenders send that. A rank that needs no more
//! [serves](Exchange::serve) until no other does. So ranks may fetch different tensors in any order.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use firebox_core::internal::{late, wire};
use firebox_core::{DType, HostTensor, Record, Result, bail};
use firebox_dist::Communicator;
use firebox_engine::internal::all_gather;

/// Smaller tensors are not worth a round of their own.
const LARGE_BYTES: usize = 1 << 12;

/// A lender's rank, and its number for a tensor.
type Loan = (usize, u64);

/// A record without its large tensors, and those tensors.
#[derive(Default)]
pub(super) struct Offer {
    pub(super) outline: Vec<u8>,
    pub(super) tensors: Vec<HostTensor>,
}

impl Offer {
    pub(super) fn of(record: &Record) -> Result<Self> {
        let mut tensors = Vec::new();
        let outline = wire::pack(record, &mut |tensor| {
            (tensor.len() * tensor.dtype().size() >= LARGE_BYTES).then(|| {
                tensors.push(tensor.clone());
                tensors.len() as u64 - 1
            })
        })?;
        Ok(Self { outline, tensors })
    }
}

/// One rank's part in an exchange, which all ranks must begin and [end](Self::end) together.
pub(super) struct Exchange {
    link: Arc<Link>,
    borrowed: Vec<HostTensor>,
}

struct Link {
    communicator: Communicator,
    /// Locked through each round, so that threads take turns.
    lent: Mutex<Vec<HostTensor>>,
}

impl Exchange {
    pub(super) fn begin(communicator: &Communicator, lent: Vec<HostTensor>) -> Self {
        let link = Link { communicator: communicator.clone(), lent: Mutex::new(lent) };
        Self { link: Arc::new(link), borrowed: Vec::new() }
    }

    /// The record that rank `lender` has offered as `outline`. That may be this rank.
    pub(super) fn borrow(&mut self, lender: usize, outline: &[u8]) -> Result<Record> {
        wire::unpack(outline, &mut |number, dtype, shape| {
            let (link, own_shape) = (self.link.clone(), shape.to_vec());
            let fetch = move || link.fetch((lender, number), dtype, &own_shape);
            let tensor = late::tensor(dtype, shape, fetch);
            self.borrowed.push(tensor.clone());
            Ok(tensor)
        })
    }

    /// Lends tensors until no rank wants one. All ranks must call it before any other collective.
    pub(super) fn serve(&self) -> Result<()> {
        while self.link.round(None)?.is_wanted_by_any {}
        Ok(())
    }

    /// Fetches for good the borrowed tensors that are still in use, and serves the other ranks.
    pub(super) fn end(mut self) -> Result<()> {
        std::mem::take(&mut self.borrowed).into_iter().try_for_each(late::settle)?;
        self.serve()
    }
}

struct Round {
    is_wanted_by_any: bool,
    received: Option<Received>,
}

enum Received {
    Own(HostTensor),
    Sent(Vec<u8>),
}

impl Link {
    fn fetch(&self, loan: Loan, dtype: DType, shape: &[usize]) -> Result<HostTensor> {
        match self.round(Some(loan))?.received {
            Some(Received::Own(tensor)) => Ok(tensor),
            Some(Received::Sent(bytes)) => HostTensor::from_bytes(dtype, shape, bytes),
            None => bail!("rank {} did not send a tensor", loan.0),
        }
    }

    fn round(&self, wanted: Option<Loan>) -> Result<Round> {
        let lent = self.lent.lock().unwrap_or_else(PoisonError::into_inner);
        let wishes = all_gather(&self.communicator, "wanted tensor", &wanted)?;
        let loans = BTreeSet::from_iter(wishes.iter().flatten().copied());
        let mut round = Round { is_wanted_by_any: !loans.is_empty(), received: None };
        for loan @ (lender, number) in loans {
            let own = lent.get(number as usize).filter(|_| lender == self.communicator.rank());
            // The others are about to wait for it.
            let fail = |error: &firebox_core::Error| self.communicator.fail(&error.to_string());
            let own = own.map(late::fetch).transpose().inspect_err(fail)?;
            let mut borrowers = wishes.iter().enumerate().filter(|(_, wish)| **wish == Some(loan));
            let travels = borrowers.any(|(rank, _)| rank != lender);
            let sent = travels.then(|| self.send(lender, own.as_ref())).transpose()?;
            if wanted == Some(loan) {
                round.received = own.map(Received::Own).or(sent.map(Received::Sent));
            }
        }
        Ok(round)
    }

    fn send(&self, lender: usize, own: Option<&HostTensor>) -> Result<Vec<u8>> {
        let bytes = own.map_or(&[][..], HostTensor::bytes);
        match lender {
            0 => self.communicator.broadcast("tensor", bytes.to_vec()),
            _ => Ok(self.communicator.all_gather("tensor", bytes)?.swap_remove(lender)),
        }
    }
}
