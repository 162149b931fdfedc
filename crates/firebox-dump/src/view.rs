//! A tensor that is read only when needed, in row-major order, a piece at a time.

use std::borrow::Cow;
use std::io::Read;

use firebox_core::{DType, HostTensor, Result, bail, ensure};

use crate::extent::Extent;
use crate::limits::{self, allocate};

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub dtype: DType,
    pub shape: Vec<usize>,
    source: Source,
    /// How to visit the source, outermost axis first, unless it is already in row-major order.
    walk: Option<Vec<Axis>>,
}

#[derive(Clone, Debug)]
enum Source {
    Memory(HostTensor),
    File { extent: Extent, offset: u64, span: usize, big_endian: bool },
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    /// In bytes, as the fields of a record need not be aligned.
    stride: usize,
}

/// How a file says that a tensor is stored. Nothing in it has been checked.
pub(crate) struct Layout {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In bytes; `None` for row-major order.
    pub strides: Option<Vec<usize>>,
    /// In bytes.
    pub offset: u64,
    pub big_endian: bool,
}

impl View {
    /// Checks that every element of `layout` lies within `extent`.
    pub(crate) fn in_file(extent: Extent, layout: Layout) -> Result<Self> {
        let Layout { dtype, shape, strides, offset, big_endian } = layout;
        limits::check_dimensions(shape.len())?;
        if shape.contains(&0) {
            return Ok(HostTensor::from_bytes(dtype, shape, [])?.into());
        }
        let Some(bytes) = shape.iter().try_fold(dtype.size(), |all, &size| all.checked_mul(size))
        else {
            bail!("a tensor of shape {shape:?} is too large to address");
        };
        let strides = strides.unwrap_or_else(|| in_bytes(&row_major_strides(&shape), dtype.size()));
        ensure!(strides.len() == shape.len(), "the shape {shape:?} has {} strides", strides.len());
        let axes: Vec<_> =
            shape.iter().zip(strides).map(|(&size, stride)| Axis { size, stride }).collect();
        let span = axes
            .iter()
            .map(|axis| (axis.size - 1).saturating_mul(axis.stride))
            .fold(dtype.size(), usize::saturating_add);
        ensure!(
            offset.saturating_add(span as u64) <= extent.len,
            "the data is cut short: a tensor of shape {shape:?} needs {span} bytes from byte \
             {offset}, and there are {}",
            extent.len
        );
        limits::check_growth(extent.stored, bytes as u64)?;
        let source = Source::File { extent, offset, span, big_endian };
        Ok(Self { dtype, shape, source, walk: plan_walk(axes, dtype) })
    }

    /// `tensor` seen as `sizes`, with those axes put in `order`, and then seen as `shape`.
    pub(crate) fn permuted(
        tensor: HostTensor,
        sizes: &[usize],
        order: &[usize],
        shape: Vec<usize>,
    ) -> Self {
        let dtype = tensor.dtype();
        let strides = in_bytes(&row_major_strides(sizes), dtype.size());
        let axes = order.iter().map(|&axis| Axis { size: sizes[axis], stride: strides[axis] });
        let walk = if tensor.is_empty() { None } else { plan_walk(axes.collect(), dtype) };
        Self { shape, walk, ..tensor.into() }
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn byte_len(&self) -> usize {
        self.len() * self.dtype.size()
    }

    /// How many bytes a [`Cursor`] has to load, because they cannot be streamed.
    pub(crate) fn cursor_bytes(&self) -> usize {
        match (&self.source, &self.walk) {
            (Source::File { span, .. }, Some(_)) => *span,
            _ => 0,
        }
    }

    pub(crate) fn cursor(&self) -> Result<Cursor<'_>> {
        let reader = match (&self.source, &self.walk) {
            (Source::Memory(tensor), None) => Reader::Stream(Box::new(tensor.bytes())),
            (Source::File { extent, offset, .. }, None) => Reader::Stream(extent.open(*offset)?),
            (Source::Memory(tensor), Some(axes)) => Reader::gather(tensor.bytes().into(), axes),
            (Source::File { extent, offset, span, .. }, Some(axes)) => {
                let mut data = allocate(*span)?;
                extent.open(*offset)?.read_exact(&mut data)?;
                Reader::gather(data.into(), axes)
            }
        };
        let big_endian = matches!(self.source, Source::File { big_endian: true, .. });
        Ok(Cursor { reader, item: self.dtype.size(), big_endian })
    }

    pub(crate) fn load(&self) -> Result<HostTensor> {
        if let (Source::Memory(tensor), None) = (&self.source, &self.walk) {
            return tensor.clone().reshape(self.shape.clone());
        }
        let mut bytes = allocate(self.byte_len())?;
        self.cursor()?.fill(&mut bytes)?;
        HostTensor::from_bytes(self.dtype, self.shape.clone(), bytes)
    }
}

impl From<HostTensor> for View {
    fn from(tensor: HostTensor) -> Self {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        Self { dtype, shape, source: Source::Memory(tensor), walk: None }
    }
}

pub(crate) fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

/// Strides that count elements of `item` bytes, in bytes.
pub(crate) fn in_bytes(strides: &[usize], item: usize) -> Vec<usize> {
    strides.iter().map(|stride| stride.saturating_mul(item)).collect()
}

/// The axes that matter, or `None` if visiting them is reading straight through.
fn plan_walk(mut axes: Vec<Axis>, dtype: DType) -> Option<Vec<Axis>> {
    axes.retain(|axis| axis.size != 1);
    let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
    let straight =
        axes.iter().map(|axis| axis.stride).eq(in_bytes(&row_major_strides(&sizes), dtype.size()));
    (!straight).then_some(axes)
}

/// A position in a [`View`].
pub(crate) struct Cursor<'a> {
    reader: Reader<'a>,
    item: usize,
    big_endian: bool,
}

impl Cursor<'_> {
    /// Fills `buffer` with the next elements, little-endian.
    pub(crate) fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        match (&mut self.reader, self.item) {
            (Reader::Stream(stream), _) => stream.read_exact(buffer)?,
            (Reader::Gather(gather), 1) => gather.fill::<1>(buffer),
            (Reader::Gather(gather), 2) => gather.fill::<2>(buffer),
            (Reader::Gather(gather), 4) => gather.fill::<4>(buffer),
            (Reader::Gather(gather), _) => gather.fill::<8>(buffer),
        }
        if self.big_endian {
            buffer.chunks_exact_mut(self.item).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}

enum Reader<'a> {
    Stream(Box<dyn Read + 'a>),
    Gather(Gather<'a>),
}

impl<'a> Reader<'a> {
    fn gather(data: Cow<'a, [u8]>, axes: &'a [Axis]) -> Self {
        Self::Gather(Gather { data, axes, index: vec![0; axes.len()], at: 0 })
    }
}

struct Gather<'a> {
    data: Cow<'a, [u8]>,
    axes: &'a [Axis],
    index: Vec<usize>,
    at: usize,
}

impl Gather<'_> {
    fn fill<const ITEM: usize>(&mut self, buffer: &mut [u8]) {
        for slot in buffer.as_chunks_mut::<ITEM>().0 {
            slot.copy_from_slice(&self.data[self.at..self.at + ITEM]);
            for (index, axis) in self.index.iter_mut().zip(self.axes).rev() {
                if *index + 1 < axis.size {
                    *index += 1;
                    self.at += axis.stride;
                    break;
                }
                self.at -= *index * axis.stride;
                *index = 0;
            }
        }
    }
}
