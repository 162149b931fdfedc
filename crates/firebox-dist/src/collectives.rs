//! The collectives, each made of one or two exchanges between all ranks.

use std::any::type_name;
use std::ops::Range;

use firebox_core::{Result, ensure};

use crate::communicator::Call;
use crate::{Communicator, World, calls};

impl Communicator {
    /// Returns once every rank has called it.
    pub fn barrier(&self, label: &str) -> Result<()> {
        if self.size() == 1 {
            return Ok(());
        }
        self.collective("barrier", label, |call| call.exchange(|_| &[]).map(drop))
    }

    /// Gives every rank the `bytes` of rank 0. Those of the other ranks are ignored.
    pub fn broadcast(&self, label: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if self.size() == 1 {
            return Ok(bytes);
        }
        let bytes = if self.rank() == 0 { bytes } else { Vec::new() };
        // Each rank passes one share on, or rank 0 would hold and send a whole copy for each.
        self.collective("broadcast", label, |call| {
            let shares = call.exchange(|rank| &bytes[share(bytes.len(), rank, self.size())])?;
            drop(bytes);
            Ok(call.exchange(|_| &shares[0])?.concat())
        })
    }

    /// Gives every rank the `bytes` of all, in rank order. Their lengths may differ.
    pub fn all_gather(&self, label: &str, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        if self.size() == 1 {
            return Ok(vec![bytes.to_vec()]);
        }
        self.collective("all_gather", label, |call| call.exchange(|_| bytes))
    }

    /// Replaces each value by its sum over the ranks, which must all pass as many of one type.
    ///
    /// Terms are added in rank order, so the bits are the same on every rank, in every run and
    /// over every transport. After an error, `values` is as it was.
    pub fn all_reduce_sum<T: Summand>(&self, label: &str, values: &mut [T]) -> Result<()> {
        if self.size() == 1 {
            return Ok(());
        }
        let count = values.len();
        let name = format_args!("all_reduce_sum of {count} {}", type_name::<T>());
        self.collective(name, label, |call| match self.size() {
            2 => self.sum_in_pair(call, values),
            _ => self.sum_by_shares(call, values),
        })
    }

    /// Two ranks trade all their values, which sends no more than shares would, in one exchange.
    fn sum_in_pair<T: Summand>(&self, call: &mut Call<'_>, values: &mut [T]) -> Result<()> {
        let peer = 1 - self.rank();
        let mut terms = call.exchange(|rank| if rank == peer { T::bytes(values) } else { &[] })?;
        let term = terms.swap_remove(peer);
        check_length::<T>(peer, &term, values.len())?;
        // The order of two terms does not change their sum.
        T::add(T::bytes_mut(values), &term);
        call.recycle(term);
        Ok(())
    }

    /// Each rank adds up one share and hands it round. Like a ring, that sends twice the values at
    /// most, however many ranks there are.
    fn sum_by_shares<T: Summand>(&self, call: &mut Call<'_>, values: &mut [T]) -> Result<()> {
        let count = values.len();
        let share_of = |rank| share(count, rank, self.size());

        let terms = call.exchange(|rank| T::bytes(&values[share_of(rank)]))?;
        let mut sum = Vec::new();
        for (rank, term) in terms.into_iter().enumerate() {
            check_length::<T>(rank, &term, share_of(self.rank()).len())?;
            if rank == 0 {
                sum = term;
            } else {
                T::add(&mut sum, &term);
                call.recycle(term);
            }
        }

        let sums = call.exchange(|_| &sum)?;
        call.recycle(sum);
        for (rank, sum) in sums.iter().enumerate() {
            check_length::<T>(rank, sum, share_of(rank).len())?;
        }
        for (rank, sum) in sums.into_iter().enumerate() {
            T::bytes_mut(&mut values[share_of(rank)]).copy_from_slice(&sum);
            call.recycle(sum);
        }
        Ok(())
    }

    /// Like [`rank_call`](crate::rank_call), but goes by this communicator's ranks, whatever the
    /// environment says.
    pub fn rank_call<T>(&self, rank: usize, call: impl FnOnce() -> T) -> Result<Option<T>> {
        calls::rank_call_in(World::new(self.rank(), self.size())?, rank, call)
    }

    /// Runs `call` on rank 0, and when that has succeeded, on the other ranks: one downloads the
    /// data, and the rest find it there. They wait no longer than the [timeout](Self::timeout).
    ///
    /// An error from `call` [fails](Self::fail) the rank, and a collective inside it is an error.
    ///
    /// ```
    /// use std::sync::OnceLock;
    ///
    /// use firebox_dist::Communicator;
    ///
    /// let cache = OnceLock::new();
    /// let fetched_by = Communicator::run_threads(3, |communicator| {
    ///     communicator.rank_zero_first("data", || Ok(*cache.get_or_init(|| communicator.rank())))
    /// })?;
    /// assert_eq!(fetched_by, [0, 0, 0]);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    pub fn rank_zero_first<T>(&self, label: &str, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let run = || calls::apart(call).inspect_err(|error| self.fail(&error.to_string()));
        if self.rank() == 0 {
            let value = run()?;
            self.barrier(label)?;
            Ok(value)
        } else {
            self.barrier(label)?;
            run()
        }
    }
}

fn check_length<T>(sender: usize, bytes: &[u8], count: usize) -> Result<()> {
    let (sent, due) = (bytes.len(), count * size_of::<T>());
    ensure!(sent == due, "rank {sender} sent {sent} bytes instead of {due}");
    Ok(())
}

/// The part of `count` items that falls to `rank`.
fn share(count: usize, rank: usize, ranks: usize) -> Range<usize> {
    let start = |rank: usize| rank * (count / ranks) + rank.min(count % ranks);
    start(rank)..start(rank + 1)
}

/// A number that [`Communicator::all_reduce_sum`] can add: `f32` or `f64`.
pub trait Summand: sealed::AsBytes {}

mod sealed {
    pub trait AsBytes: Sized {
        fn bytes(values: &[Self]) -> &[u8];
        fn bytes_mut(values: &mut [Self]) -> &mut [u8];
        /// Adds in place on bytes, because a message need not be aligned for `Self`.
        fn add(sum: &mut [u8], term: &[u8]);
    }
}

macro_rules! summand {
    ($($float:ty),+) => {$(
        impl Summand for $float {}

        impl sealed::AsBytes for $float {
            fn bytes(values: &[Self]) -> &[u8] {
                bytemuck::cast_slice(values)
            }

            fn bytes_mut(values: &mut [Self]) -> &mut [u8] {
                bytemuck::cast_slice_mut(values)
            }

            fn add(sum: &mut [u8], term: &[u8]) {
                for (sum, term) in sum.as_chunks_mut().0.iter_mut().zip(term.as_chunks().0) {
                    *sum = (Self::from_le_bytes(*sum) + Self::from_le_bytes(*term)).to_le_bytes();
                }
            }
        }
    )+};
}

summand!(f32, f64);
