use firebox_core::{Backend, DType, Error, HostTensor, Result, Tensor};

use crate::ErrorKind;
use crate::error::require;

/// One batch for a metric: a short list of tensors or texts, usually predictions and then targets.
///
/// `T` is a backend's tensor before the batch is read, and [`HostTensor`] after. Callers rarely
/// name this type, since tuples convert to it: see [`IntoInput`].
///
/// Asking for a part that is missing or of another kind is a
/// [`ShapeMismatch`](ErrorKind::ShapeMismatch).
#[derive(Clone, Debug)]
pub struct Input<T = HostTensor> {
    parts: Vec<Part<T>>,
}

#[derive(Clone, Debug)]
enum Part<T> {
    Device(T),
    Host(HostTensor),
    /// A size that a built-in `reduce` passes on. A tensor would cost three allocations.
    Count(usize),
    Texts(Vec<String>),
    References(Vec<Vec<String>>),
}

impl<T: Tensor> Input<T> {
    /// A batch of `parts`.
    pub fn new<Via>(parts: impl IntoInput<T, Via>) -> Self {
        parts.append_to(Self::default())
    }

    /// A number, vector or tensor that is in main memory already, whatever the backend.
    pub fn host(tensor: impl Into<HostTensor>) -> Self {
        Self { parts: vec![Part::Host(tensor.into())] }
    }

    /// Appends more parts.
    #[must_use]
    pub fn with<Via>(self, parts: impl IntoInput<T, Via>) -> Self {
        parts.append_to(self)
    }

    /// How many parts there are.
    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    /// The shape of a tensor.
    pub fn shape(&self, index: usize) -> Result<&[usize]> {
        Ok(self.layout(index)?.1)
    }

    /// The type of a tensor's elements.
    pub fn dtype(&self, index: usize) -> Result<DType> {
        Ok(self.layout(index)?.0)
    }

    /// A tensor on the device, for [`Metric::reduce`](crate::Metric::reduce).
    pub fn on_device<B: Backend<Tensor = T>>(&self, backend: &B, index: usize) -> Result<T> {
        match self.parts.get(index) {
            Some(Part::Device(tensor)) => Ok(tensor.clone()),
            Some(Part::Host(tensor)) => backend.upload(tensor),
            _ => Err(expected("a tensor", index)),
        }
    }

    /// A list of texts, one for each sample.
    pub fn texts(&self, index: usize) -> Result<&[String]> {
        match self.parts.get(index) {
            Some(Part::Texts(texts)) => Ok(texts),
            _ => Err(expected("a list of texts", index)),
        }
    }

    /// The reference texts of each sample. A plain list of texts gives each sample one.
    pub fn references(&self, index: usize) -> Result<Vec<&[String]>> {
        match self.parts.get(index) {
            Some(Part::Texts(texts)) => Ok(texts.iter().map(std::slice::from_ref).collect()),
            Some(Part::References(groups)) => Ok(groups.iter().map(Vec::as_slice).collect()),
            _ => Err(expected("a list of reference texts", index)),
        }
    }

    fn layout(&self, index: usize) -> Result<(DType, &[usize])> {
        match self.parts.get(index) {
            Some(Part::Device(tensor)) => Ok((tensor.dtype(), tensor.shape())),
            Some(Part::Host(tensor)) => Ok((tensor.dtype(), tensor.shape())),
            _ => Err(expected("a tensor", index)),
        }
    }

    fn push(mut self, part: Part<T>) -> Self {
        self.parts.push(part);
        self
    }

    pub(crate) fn with_host(self, tensor: impl Into<HostTensor>) -> Self {
        self.push(Part::Host(tensor.into()))
    }

    pub(crate) fn with_count(self, count: usize) -> Self {
        self.push(Part::Count(count))
    }

    /// Appends a tensor of the device. An empty one becomes a host tensor, since not every device
    /// can read those.
    pub(crate) fn with_device(self, tensor: T) -> Self {
        if tensor.shape().contains(&0)
            && let Ok(empty) = HostTensor::from_bytes(tensor.dtype(), tensor.shape(), [])
        {
            return self.with_host(empty);
        }
        self.push(Part::Device(tensor))
    }

    /// Appends a part of another batch, wherever it is.
    pub(crate) fn with_part_of(self, other: &Self, index: usize) -> Result<Self> {
        let part = other.parts.get(index).ok_or_else(|| expected("a tensor", index))?;
        Ok(self.push(part.clone()))
    }

    pub(crate) fn slice(&self, range: std::ops::Range<usize>) -> Self {
        Self { parts: self.parts.get(range).unwrap_or_default().to_vec() }
    }

    pub(crate) fn require_pair(&self) -> Result<()> {
        let count = self.parts.len();
        require!(
            count == 2,
            ShapeMismatch,
            "expected (predictions, targets), not {count} input(s)"
        );
        Ok(())
    }

    /// The number at `index`, if it is from [`with_count`](Self::with_count).
    pub(crate) fn counted(&self, index: usize) -> Option<usize> {
        match self.parts.get(index) {
            Some(&Part::Count(count)) => Some(count),
            _ => None,
        }
    }

    pub(crate) fn is_on_device(&self, index: usize) -> bool {
        matches!(self.parts.get(index), Some(Part::Device(_)))
    }

    /// Reads a tensor now.
    pub(crate) fn read<B: Backend<Tensor = T>>(
        &self,
        backend: &B,
        index: usize,
    ) -> Result<HostTensor> {
        match self.parts.get(index) {
            Some(Part::Device(tensor)) => backend.read(tensor),
            Some(Part::Host(tensor)) => Ok(tensor.clone()),
            _ => Err(expected("a tensor", index)),
        }
    }

    /// The tensors that are still to be read, in order.
    pub(crate) fn unread(&self) -> impl Iterator<Item = &T> {
        self.parts.iter().filter_map(|part| match part {
            Part::Device(tensor) => Some(tensor),
            _ => None,
        })
    }

    /// This batch with what `read` gives for each of its [`unread`](Self::unread) tensors.
    pub(crate) fn complete(self, mut read: impl FnMut(&T) -> Result<HostTensor>) -> Result<Input> {
        let complete = |part| {
            Ok(match part {
                Part::Device(tensor) => Part::Host(read(&tensor)?),
                Part::Host(tensor) => Part::Host(tensor),
                Part::Count(count) => Part::Count(count),
                Part::Texts(texts) => Part::Texts(texts),
                Part::References(groups) => Part::References(groups),
            })
        };
        Ok(Input { parts: self.parts.into_iter().map(complete).collect::<Result<_>>()? })
    }

    pub(crate) fn byte_count(&self) -> usize {
        let of_texts = |texts: &Vec<String>| texts.iter().map(String::len).sum();
        let of_part = |part: &Part<T>| match part {
            Part::Device(tensor) => {
                tensor.shape().iter().product::<usize>() * tensor.dtype().size()
            }
            Part::Host(tensor) => tensor.bytes().len(),
            Part::Count(_) => 0,
            Part::Texts(texts) => of_texts(texts),
            Part::References(groups) => groups.iter().map(of_texts).sum(),
        };
        self.parts.iter().map(of_part).sum()
    }
}

impl Input {
    /// A tensor.
    pub fn tensor(&self, index: usize) -> Result<&HostTensor> {
        match self.parts.get(index) {
            Some(Part::Device(tensor) | Part::Host(tensor)) => Ok(tensor),
            _ => Err(expected("a tensor", index)),
        }
    }

    /// A number from [`with_count`](Self::with_count), or one that the device has counted.
    pub(crate) fn count(&self, index: usize) -> Result<usize> {
        match self.counted(index) {
            Some(count) => Ok(count),
            None => Ok(self.tensor(index)?.to_scalar()? as usize),
        }
    }
}

impl<T> Default for Input<T> {
    fn default() -> Self {
        Self { parts: Vec::new() }
    }
}

fn expected(what: &str, index: usize) -> Error {
    ErrorKind::ShapeMismatch
        .because(format_args!("expected {what} at position {index} of the input"))
}

/// What a batch can be made of.
///
/// | Type | Example |
/// |---|---|
/// | anything that converts into the backend's tensor | a Burn tensor of any rank and kind |
/// | `usize` | a batch's size, as the weight of its loss |
/// | `Vec<String>`, `Vec<&str>` | a text for each sample |
/// | `Vec<Vec<String>>`, `Vec<Vec<&str>>` | several references for each sample |
/// | `Vec<Detections>`, `Vec<GroundTruth>` | the boxes of each image; see [`DetectionMap`](crate::DetectionMap) |
/// | `Vec<[f32; 4]>` | the boxes of one image, in main memory |
/// | [`Input`] | `Input::host(0.25)`, a number that is not on the device |
/// | a tuple of two or three of these | `(logits, labels)` |
///
/// `Via` only keeps the implementations apart, and the compiler infers it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input for a metric",
    note = "use a tensor or a tuple such as `(logits, labels)` or `(loss, batch_size)`",
    note = "wrap a number or vector that is not on the device in `Input::host`"
)]
pub trait IntoInput<T, Via> {
    /// Adds this to the end of `input`.
    fn append_to(self, input: Input<T>) -> Input<T>;
}

pub(crate) mod via {
    #[derive(Debug)]
    pub enum Conversion {}

    #[derive(Debug)]
    pub enum Itself {}
}

// Without this, a wrong input is reported as a missing `From` and the trait's advice is lost.
#[diagnostic::do_not_recommend]
impl<T: Tensor, X: Into<T>> IntoInput<T, via::Conversion> for X {
    fn append_to(self, input: Input<T>) -> Input<T> {
        input.with_device(self.into())
    }
}

impl<T: Tensor> IntoInput<T, via::Itself> for Input<T> {
    fn append_to(self, mut input: Input<T>) -> Input<T> {
        if input.parts.is_empty() {
            return self;
        }
        input.parts.extend(self.parts);
        input
    }
}

impl<T: Tensor> IntoInput<T, via::Itself> for usize {
    fn append_to(self, input: Input<T>) -> Input<T> {
        input.with_host(self as u64)
    }
}

macro_rules! texts_into_input {
    ($($text:ty),*) => {$(
        impl<T: Tensor> IntoInput<T, via::Itself> for Vec<$text> {
            fn append_to(self, input: Input<T>) -> Input<T> {
                input.push(Part::Texts(owned(self)))
            }
        }

        impl<T: Tensor> IntoInput<T, via::Itself> for Vec<Vec<$text>> {
            fn append_to(self, input: Input<T>) -> Input<T> {
                input.push(Part::References(self.into_iter().map(owned).collect()))
            }
        }
    )*};
}

texts_into_input!(String, &str);

fn owned(texts: Vec<impl Into<String>>) -> Vec<String> {
    texts.into_iter().map(Into::into).collect()
}

impl<T, X, Y, ViaX, ViaY> IntoInput<T, (ViaX, ViaY)> for (X, Y)
where
    X: IntoInput<T, ViaX>,
    Y: IntoInput<T, ViaY>,
{
    fn append_to(self, input: Input<T>) -> Input<T> {
        self.1.append_to(self.0.append_to(input))
    }
}

impl<T, X, Y, Z, ViaX, ViaY, ViaZ> IntoInput<T, (ViaX, ViaY, ViaZ)> for (X, Y, Z)
where
    X: IntoInput<T, ViaX>,
    Y: IntoInput<T, ViaY>,
    Z: IntoInput<T, ViaZ>,
{
    fn append_to(self, input: Input<T>) -> Input<T> {
        self.2.append_to(self.1.append_to(self.0.append_to(input)))
    }
}
