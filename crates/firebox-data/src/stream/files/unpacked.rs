//! Seeking in a compressed shard, by way of an unpacked copy in the [cache](super::cache).
//!
//! Neither gzip nor zstd can be entered in the middle. So while a shard is read, one thread unpacks
//! the rest of it into a file of equal blocks, which a resume can enter anywhere.
//!
//! Each block has a checksum. A reader whose block is missing or damaged does not wait, but unpacks
//! the shard up to there itself. So a kill, a power cut or a removal costs time and never data. Of
//! several processes, the one with the file's lock writes. `docs/streams.md` specifies the file.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use firebox_core::{Context, Result, ensure};
use flate2::Crc;

use super::cache::{Cache, claim};

/// The bytes of content in a block. The last block is always shorter, and may be empty.
const BLOCK: usize = 128 << 10;
/// The content's length and a checksum.
const HEADER: usize = 8;
const STRIDE: u64 = (HEADER + BLOCK) as u64;
/// How many blocks are written between looks at the size of the cache.
const BLOCKS_PER_LOOK: u64 = 64;
/// How often to ask for the locks that other processes have.
const RETRY: Duration = Duration::from_millis(200);

/// Opens the content of a shard at its start.
pub(crate) type Reopen = Box<dyn Fn() -> Result<Box<dyn BufRead + Send>> + Send + Sync>;

/// The thread that unpacks ahead of the readers. It ends when this is dropped.
pub(crate) struct Unpacker {
    copies: Sender<Weak<Unpacked>>,
    is_stopped: Arc<AtomicBool>,
}

impl Unpacker {
    /// Readers give up once `is_stopped` is set.
    pub(crate) fn start(is_stopped: Arc<AtomicBool>) -> Result<Self> {
        let (copies, arrivals) = channel();
        let thread = thread::Builder::new().name("firebox-unpacker".into());
        thread.spawn(move || unpack_in_turns(&arrivals)).context(|| "cannot start a thread")?;
        Ok(Self { copies, is_stopped })
    }

    /// The content from `offset` on. `name` must change whenever the content does.
    pub(crate) fn open(
        &self,
        cache: &Arc<Cache>,
        name: Option<&str>,
        reopen: Reopen,
        offset: u64,
    ) -> Result<impl BufRead + Send + use<>> {
        let path = name.and_then(|name| cache.path(name));
        let writable = path.as_ref().map(|path| cache.open(path));
        let mut file = path.as_ref().and_then(|path| File::open(path).ok());
        let mut block = Vec::with_capacity(BLOCK);
        let is_complete = file.as_mut().is_some_and(|file| has_last_block(file, &mut block));
        let writable = writable.transpose().unwrap_or_else(|error| {
            if !is_complete {
                cache.warn(&error);
            }
            None
        });
        let writer = Writer::new(cache.clone(), path.unwrap_or_default(), writable);
        let decoder = Mutex::new(Decoder { reopen, content: None, next: 0, writer });
        let copy = Arc::new(Unpacked { decoder, queue: Mutex::default() });
        let (index, is_stopped) = (offset / BLOCK as u64, self.is_stopped.clone());
        let mut reader = Reader { copy, file, block, index, used: 0, is_stopped };
        reader.load()?;
        reader.used = reader.block.len().min((offset % BLOCK as u64) as usize);
        if !is_complete {
            // Without the thread, the reader still unpacks what it needs.
            let _ = self.copies.send(Arc::downgrade(&reader.copy));
        }
        Ok(reader)
    }
}

/// Gives each copy one block in turn, so that all stay ahead of their readers.
fn unpack_in_turns(arrivals: &Receiver<Weak<Unpacked>>) {
    let (mut copies, mut block) = (Vec::new(), Vec::new());
    let mut is_busy = false;
    loop {
        match arrivals.recv_timeout(if is_busy { Duration::ZERO } else { RETRY }) {
            Ok(copy) => copies.push(copy),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        is_busy = false;
        copies.retain(|copy| {
            let Some(copy) = copy.upgrade() else { return false };
            let mut decoder = copy.decoder();
            if !decoder.writer.may_write() {
                return decoder.writer.file.is_some();
            }
            is_busy = true;
            // The reader meets an error too, once it gets there, and reports it.
            let has_ended = decoder.content.is_none() && decoder.next > 0;
            !has_ended && decoder.advance(&mut block).is_ok()
        });
    }
}

/// What a shard's reader and the unpacking thread share.
struct Unpacked {
    decoder: Mutex<Decoder>,
    /// Held while waiting for the decoder. Without it the thread, which asks again at once, could
    /// keep the reader out until the whole shard is unpacked.
    queue: Mutex<()>,
}

impl Unpacked {
    fn decoder(&self) -> MutexGuard<'_, Decoder> {
        let _waiting = self.queue.lock();
        self.decoder.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Decoder {
    reopen: Reopen,
    /// It stands before the block `next`. There is none before the start, and after an end or error.
    content: Option<Box<dyn BufRead + Send>>,
    next: u64,
    writer: Writer,
}

impl Decoder {
    /// Unpacks the next block, or the first if the content is not open.
    fn advance(&mut self, block: &mut Vec<u8>) -> Result<()> {
        let mut content = match self.content.take() {
            Some(content) => content,
            None => (self.reopen)().inspect(|_| self.next = 0)?,
        };
        block.clear();
        content.by_ref().take(BLOCK as u64).read_to_end(block)?;
        self.writer.write(self.next, block);
        self.next += 1;
        self.content = (block.len() == BLOCK).then_some(content);
        Ok(())
    }
}

struct Writer {
    cache: Arc<Cache>,
    path: PathBuf,
    /// None if there is no copy, or writing has failed.
    file: Option<File>,
    /// The lock also keeps a copy from being removed, so it is held to the end.
    lock: Option<File>,
}

impl Writer {
    fn new(cache: Arc<Cache>, path: PathBuf, file: Option<File>) -> Self {
        let mut writer = Self { cache, path, file, lock: None };
        writer.may_write();
        writer
    }

    fn may_write(&mut self) -> bool {
        let Some(file) = &self.file else { return false };
        if self.lock.is_none() && claim(file) {
            self.lock = file.try_clone().ok();
        }
        self.lock.is_some()
    }

    /// A failure ends the copy, not the run.
    fn write(&mut self, index: u64, block: &[u8]) {
        let (true, Some(file)) = (self.may_write(), &mut self.file) else { return };
        let room =
            if index.is_multiple_of(BLOCKS_PER_LOOK) { self.cache.make_room() } else { Ok(()) };
        let Err(error) = room.and_then(|()| write_block(file, index, block)) else { return };
        self.cache.warn(&error);
        self.file = None;
        if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
            // Checkpoints need the space more. Readers that have the file open would keep it taken.
            let _ = self.lock.as_ref().map(|file| file.set_len(0));
            let _ = fs::remove_file(&self.path);
        }
    }
}

struct Reader {
    copy: Arc<Unpacked>,
    file: Option<File>,
    block: Vec<u8>,
    index: u64,
    used: usize,
    is_stopped: Arc<AtomicBool>,
}

impl Reader {
    /// Fills `block` with the block `index`.
    fn load(&mut self) -> Result<()> {
        let Self { copy, file, block, index, is_stopped, .. } = self;
        let mut is_copied = |block: &mut _| {
            file.as_mut().is_some_and(|file| read_block(file, *index, block).is_ok())
        };
        if is_copied(block) {
            return Ok(());
        }
        let mut decoder = copy.decoder();
        // The thread may have been at this very block.
        if is_copied(block) {
            return Ok(());
        }
        if decoder.next > *index {
            decoder.content = None;
        }
        loop {
            ensure!(!is_stopped.load(Ordering::Relaxed), "the stream is closed");
            decoder.advance(block)?;
            if decoder.next > *index {
                return Ok(());
            }
            ensure!(block.len() == BLOCK, "it is shorter than it was");
        }
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == BLOCK {
            (self.index, self.used) = (self.index + 1, 0);
            self.load().map_err(io::Error::other)?;
        }
        Ok(&self.block[self.used..])
    }

    fn consume(&mut self, amount: usize) {
        self.used += amount;
    }
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(into)?;
        self.consume(amount);
        Ok(amount)
    }
}

fn header(index: u64, block: &[u8]) -> [u8; HEADER] {
    let mut checksum = Crc::new();
    checksum.update(&index.to_le_bytes());
    checksum.update(block);
    (u64::from(checksum.sum()) << 32 | block.len() as u64).to_le_bytes()
}

fn write_block(file: &mut File, index: u64, block: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(index * STRIDE))?;
    file.write_all(&header(index, block))?;
    file.write_all(block)
}

fn read_block(file: &mut File, index: u64, block: &mut Vec<u8>) -> io::Result<()> {
    let mut found = [0; HEADER];
    file.seek(SeekFrom::Start(index * STRIDE))?;
    file.read_exact(&mut found)?;
    block.resize(BLOCK.min(u64::from_le_bytes(found) as u32 as usize), 0);
    file.read_exact(block)?;
    if found == header(index, block) { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

fn has_last_block(file: &mut File, block: &mut Vec<u8>) -> bool {
    // After a full block the size is a multiple of the stride, and there is no such block.
    let last = file.metadata().map(|metadata| metadata.len() / STRIDE);
    last.and_then(|last| read_block(file, last, block)).is_ok()
}
