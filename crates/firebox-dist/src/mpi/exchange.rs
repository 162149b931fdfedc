//! One message to and from every peer, with a deadline.
//!
//! These are point-to-point messages, not MPI's collectives. That way a timeout knows who is
//! missing, and a notice of failure arrives where the data would have.

use std::thread;
use std::time::{Duration, Instant};

use firebox_core::{Result, bail};
use mpi::datatype::Equivalence;
use mpi::point_to_point::Source;
use mpi::topology::{Communicator as _, Process};
use mpi::{Rank, Tag};

use super::session::{Session, with_session};
use super::transfer::Transfer;
use crate::transport::{has_left, timed_out};

/// MPI counts in 32 bits, so a long message goes in pieces.
const PIECE_BYTES: usize = 64 << 20;

/// A wait this short stays on the processor, since a sleep would slow every step down.
const SPIN: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(1);
const NOTICE_TIMEOUT: Duration = Duration::from_secs(1);

/// The tag of a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A piece that more will follow.
    Piece,
    Data,
    /// The sender is exiting. The message is empty if it succeeded, and else says how it failed.
    Leaving,
    /// The job has failed; the message is the cause.
    Failure,
}

impl Kind {
    fn of(tag: Tag) -> Self {
        let kinds = [Self::Piece, Self::Data, Self::Leaving];
        kinds.into_iter().find(|&kind| kind as Tag == tag).unwrap_or(Self::Failure)
    }
}

/// Trades messages of one kind with all ranks.
pub(super) fn run(kind: Kind, outgoing: Vec<Vec<u8>>, timeout: Duration) -> Result<Vec<Vec<u8>>> {
    let started = Instant::now();
    let mut trades: Vec<Trade> = with_session(|session| {
        session.timeout = timeout;
        let begin = |(peer, message)| Trade::begin(session, peer, kind, message);
        Ok(outgoing.into_iter().enumerate().map(begin).collect())
    })?;
    loop {
        // The lock is let go between polls, so that another thread can fail the rank or exit.
        with_session(|session| trades.iter_mut().try_for_each(|trade| trade.poll(session, kind)))?;
        if trades.iter().all(Trade::is_done) {
            return Ok(trades.into_iter().map(|trade| trade.received).collect());
        }
        let waited = started.elapsed();
        if waited > timeout {
            let open = trades.iter().filter(|trade| !trade.is_done());
            return Err(timed_out(&open.map(|trade| trade.peer).collect::<Vec<_>>(), timeout));
        }
        // MPI moves bytes only while it is polled, so no nap while some are on their way.
        if waited < SPIN || trades.iter().any(Trade::is_moving) {
            thread::yield_now();
        } else {
            thread::sleep((waited / 32).min(LONGEST_NAP));
        }
    }
}

/// Tells the peers of a failure, as far as that can be done quickly.
pub(super) fn announce_failure(session: &Session, cause: &str) {
    let begin = |peer| Trade::begin(session, peer, Kind::Failure, cause.into()).sends;
    let mut sends: Vec<Transfer> = (0..session.process.size).flat_map(begin).collect();
    let started = Instant::now();
    while !sends.is_empty() && started.elapsed() < NOTICE_TIMEOUT {
        sends.retain_mut(|send| send.finish().is_none());
        thread::yield_now();
    }
}

/// The part of an exchange that concerns one peer.
#[derive(Default)]
struct Trade {
    peer: usize,
    sends: Vec<Transfer>,
    receiving: Option<(Kind, Transfer)>,
    received: Vec<u8>,
    has_received_all: bool,
}

impl Trade {
    fn begin(session: &Session, peer: usize, kind: Kind, message: Vec<u8>) -> Self {
        if peer == session.process.rank {
            return Self { peer, received: message, has_received_all: true, ..Self::default() };
        }
        let send = |kind: Kind, bytes| Transfer::send(&address(session, peer), kind as Tag, bytes);
        let sends = if message.len() <= PIECE_BYTES {
            vec![send(kind, message)]
        } else {
            let pieces = message.chunks(PIECE_BYTES).map(|piece| (Kind::Piece, piece.to_vec()));
            pieces.chain([(kind, Vec::new())]).map(|(kind, bytes)| send(kind, bytes)).collect()
        };
        Self { peer, sends, ..Self::default() }
    }

    fn poll(&mut self, session: &mut Session, expected: Kind) -> Result<()> {
        if let Some(cause) = &session.failure {
            bail!("{cause}");
        }
        self.sends.retain_mut(|send| send.finish().map(|sent| session.pool.put(sent)).is_none());
        if !self.has_received_all
            && self.receiving.is_none()
            && let Some((message, status)) = address(session, self.peer).immediate_matched_probe()
        {
            let length = usize::try_from(status.count(u8::equivalent_datatype()));
            let transfer =
                Transfer::receive(message, session.pool.take(length.unwrap_or_default()));
            self.receiving = Some((Kind::of(status.tag()), transfer));
        }
        let Some((kind, transfer)) = &mut self.receiving else { return Ok(()) };
        let (kind, Some(bytes)) = (*kind, transfer.finish()) else { return Ok(()) };
        self.receiving = None;
        if self.received.is_empty() {
            self.received = bytes;
        } else {
            self.received.extend(bytes);
        }
        match kind {
            Kind::Piece => {}
            _ if kind == expected => self.has_received_all = true,
            Kind::Leaving if self.received.is_empty() => return Err(has_left(self.peer)),
            Kind::Leaving | Kind::Failure => bail!("{}", String::from_utf8_lossy(&self.received)),
            Kind::Data => return Err(has_left(session.process.rank)),
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.has_received_all && self.sends.is_empty()
    }

    /// Whether the peer has joined this exchange, and only the transfer is left.
    fn is_moving(&self) -> bool {
        self.receiving.is_some() || (self.has_received_all && !self.sends.is_empty())
    }
}

fn address(session: &Session, peer: usize) -> Process<'_> {
    // The world's size was checked against MPI's own, so a rank fits.
    session.peers.process_at_rank(peer as Rank)
}
