use std::fmt;

use firebox_core::{BoxError, Result};

use super::iterators::{Generate, Onward, Restarting};
use crate::{Position, Source, Stream};

/// What an engine runs on.
///
/// | To run on | pass | Each pass |
/// |---|---|---|
/// | a collection, a range or any iterator that is `Clone` | itself | starts again, unless it is endless |
/// | any other iterator | `&mut` to it, or [`Data::once`] | goes on where it was |
/// | something that can be read again, such as a file | [`Data::stream`] or [`Data::try_stream`] | starts again |
/// | the same, in an order or a share that depends on the pass, the seed or the rank | [`Data::stream_with`] or [`Data::try_stream_with`] | starts again |
/// | endless random batches | [`Data::generate`] | never ends |
/// | a loader or another [`Source`] | itself | is up to the source |
/// | nothing | [`Data::none`] | never ends |
///
/// A collection is cloned for each pass. To avoid that, declare it before the engine and pass a
/// reference; the batches are then references too. With several ranks only a loader deals out
/// shares, and everything else is each rank's own data, which cannot resume on another number of
/// ranks.
///
/// ```
/// use firebox_core::Host;
/// use firebox_engine::{Data, Engine, Limit};
///
/// let mut engine = Engine::new(Host::new(), 0, |cx, word: &&str| Ok(*cx.user += word.len()));
/// engine.run(Data::stream(|| "read it again".split(' ')), Limit::epochs(2))?;
/// assert_eq!((*engine.user(), engine.state().epoch_length()), (22, Some(3)));
/// # Ok::<(), firebox_core::Error>(())
/// ```
pub struct Data<'e, T> {
    pub(crate) source: Box<dyn Source<T> + 'e>,
    pub(crate) is_none: bool,
    pub(super) opening: Opening,
    label: Option<String>,
}

/// Where a source stands after `Source::open`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    AtPosition,
    /// At the start of the pass, so a resume must read past the used batches.
    AtStart,
    /// At the position or where it stood, whichever is later. Only closing it can rewind it.
    NeverBack,
}

impl<'e, T> Data<'e, T> {
    fn new(source: impl Source<T> + 'e) -> Self {
        Self { source: Box::new(source), is_none: false, opening: Opening::AtPosition, label: None }
    }

    /// No data. The step gets the default batch, usually `()`, and no fetch event fires. The run
    /// needs an [epoch length](crate::Limit::epoch_length).
    pub fn none() -> Self
    where
        T: Default + 'e,
    {
        Self { is_none: true, ..Self::stream(|| std::iter::repeat_with(T::default)) }
    }

    /// An iterator that is read only once, and dropped when the run ends. A resume reads past the
    /// batches that were used.
    pub fn once(batches: impl IntoIterator<Item = T, IntoIter: 'e>) -> Self {
        let mut batches = Some(batches.into_iter());
        Self::onward(move || batches.take())
    }

    /// Batches of unknown number, which `open` yields anew for each pass. A resume reads past the
    /// batches that were used.
    pub fn stream<I>(mut open: impl FnMut() -> I + 'e) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: 'e>,
    {
        Self::stream_with(move |_| open())
    }

    /// Like [`stream`](Self::stream), where `open` learns the pass, the seed and the rank. It yields
    /// the whole pass, even in a resume.
    ///
    /// ```
    /// # use firebox_engine::{Data, Engine, Limit, Stream};
    /// let shards = Data::stream_with(|at| {
    ///     let mut shards = Vec::from_iter(0..8);
    ///     Stream::new(at.seed, "shards", [at.pass, 0, 0]).shuffle(&mut shards);
    ///     shards.into_iter().skip(at.rank).step_by(at.world_size)
    /// });
    /// let mut engine = Engine::new(firebox_core::Host::new(), vec![], |cx, &shard: &u8| {
    ///     Ok(cx.user.push(shard))
    /// });
    /// engine.run(shards, Limit::epochs(2))?;
    /// assert_ne!(engine.user()[..8], engine.user()[8..]);
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    pub fn stream_with<I>(open: impl FnMut(&Position) -> I + 'e) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: 'e>,
    {
        Self::restarting(open, None)
    }

    /// Like [`stream`](Self::stream), where opening and each batch can fail.
    ///
    /// ```
    /// use std::io::{BufRead, BufReader};
    /// # use firebox_engine::{Data, Engine, Limit};
    ///
    /// let lines = Data::try_stream(|| Ok(BufReader::new(std::fs::File::open("missing")?).lines()));
    /// let mut engine = Engine::new(firebox_core::Host::new(), (), |_, _: &String| Ok(()));
    /// let error = engine.run(lines, Limit::epochs(2)).unwrap_err();
    /// assert!(error.find::<std::io::Error>().is_some());
    /// ```
    pub fn try_stream<I, E>(mut open: impl FnMut() -> Result<I, BoxError> + 'e) -> Self
    where
        I: IntoIterator<Item = Result<T, E>, IntoIter: 'e>,
        E: Into<BoxError>,
    {
        Self::try_stream_with(move |_| open())
    }

    /// Like [`stream_with`](Self::stream_with), where opening and each batch can fail.
    pub fn try_stream_with<I, E>(
        mut open: impl FnMut(&Position) -> Result<I, BoxError> + 'e,
    ) -> Self
    where
        I: IntoIterator<Item = Result<T, E>, IntoIter: 'e>,
        E: Into<BoxError>,
    {
        let open =
            move |at: &Position| Ok(open(at)?.into_iter().map(|batch| batch.map_err(Into::into)));
        Self { opening: Opening::AtStart, ..Self::new(Restarting::new(open, None)) }
    }

    /// Endless batches, each made from a random stream of its own that depends on the seed, the
    /// rank and its position. A resume skips nothing.
    pub fn generate(make: impl FnMut(&mut Stream) -> Result<T, BoxError> + 'e) -> Self {
        Self::new(Generate::new(make))
    }

    /// Adds to the description by which a checkpoint tells this data from other data.
    #[must_use]
    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    fn restarting<I>(mut open: impl FnMut(&Position) -> I + 'e, len: Option<u64>) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: 'e>,
    {
        let open = move |at: &Position| Ok(open(at).into_iter().map(|batch| Ok(batch)));
        Self { opening: Opening::AtStart, ..Self::new(Restarting::new(open, len)) }
    }

    fn onward<I: Iterator<Item = T> + 'e>(begin: impl FnMut() -> Option<I> + 'e) -> Self {
        Self { opening: Opening::NeverBack, ..Self::new(Onward::new(begin)) }
    }

    pub(crate) fn identity(&self) -> String {
        self.with_label(self.source.identity())
    }

    pub(crate) fn describe_items(&self) -> String {
        self.with_label(self.source.describe_items())
    }

    fn with_label(&self, identity: String) -> String {
        let identity = if self.is_none { "none".into() } else { identity };
        match &self.label {
            Some(label) => format!("{identity} ({label})"),
            None => identity,
        }
    }
}

impl<T> fmt::Debug for Data<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Data").field(&self.identity()).finish()
    }
}

/// Anything that can become [`Data`]. `Kind` is inferred; it only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not data with batches of type `{T}`",
    label = "the step takes `&{T}`",
    note = "pass a collection, a `Clone` iterator or a loader (a clone, not a reference)",
    note = "wrap any other iterator in `Data::once`"
)]
pub trait IntoData<'e, T, Kind> {
    /// Converts to [`Data`].
    fn into_data(self) -> Data<'e, T>;
}

mod kind {
    #![allow(unreachable_pub, missing_debug_implementations, reason = "named only by inference")]

    pub enum Data {}
    pub enum Source {}
    pub enum Collection {}
    pub enum Iterator {}
}

#[diagnostic::do_not_recommend]
impl<'e, T> IntoData<'e, T, kind::Data> for Data<'e, T> {
    fn into_data(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<'e, T, S: Source<T> + 'e> IntoData<'e, T, kind::Source> for S {
    fn into_data(self) -> Data<'e, T> {
        Data::new(self)
    }
}

#[diagnostic::do_not_recommend]
impl<'e, T, C> IntoData<'e, T, kind::Collection> for C
where
    C: IntoIterator<Item = T, IntoIter: 'e> + Clone + 'e,
{
    fn into_data(self) -> Data<'e, T> {
        match self.clone().into_iter().size_hint() {
            (usize::MAX, None) => Data::onward(move || Some(self.clone().into_iter())),
            (least, most) => Data::restarting(
                move |_| self.clone(),
                (most == Some(least)).then_some(least as u64),
            ),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<'e, T, I: Iterator<Item = T>> IntoData<'e, T, kind::Iterator> for &'e mut I {
    fn into_data(self) -> Data<'e, T> {
        Data::once(self)
    }
}
