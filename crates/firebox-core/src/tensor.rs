use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use crate::late::Late;
use crate::{DType, Element, Result, bail, ensure, warning};

/// A tensor of any rank and type on some [`Backend`](crate::Backend). Clones are cheap, and a
/// tensor never changes.
pub trait Tensor: Clone + Debug + Send + 'static {
    /// The type of the elements.
    fn dtype(&self) -> DType;

    /// The size of each dimension.
    fn shape(&self) -> &[usize];
}

/// Tensors by path, such as `convs.0.weight`, in path order.
pub type Tensors<T> = BTreeMap<String, T>;

/// A contiguous, row-major tensor in main memory. Clones share the data.
///
/// ```
/// use firebox_core::HostTensor;
///
/// let tensor = HostTensor::new([2, 2], vec![1.0f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(tensor.values::<f32>()?[3], 4.0);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct HostTensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Storage,
}

pub(crate) type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Storage {
    Resident(Bytes),
    /// Made by `internal::late`, which checks that the bytes fill the shape.
    Late(Arc<Late<Bytes>>),
}

struct Elements<E>(Vec<E>);

impl<E: Element> AsRef<[u8]> for Elements<E> {
    fn as_ref(&self) -> &[u8] {
        E::to_bytes(&self.0)
    }
}

impl HostTensor {
    /// A tensor of `values`. Fails unless they fill `shape` exactly.
    pub fn new<E: Element>(shape: impl Into<Vec<usize>>, values: Vec<E>) -> Result<Self> {
        Self::from_bytes(E::DTYPE, shape, Elements(values))
    }

    /// A tensor of rank 1.
    pub fn vector<E: Element>(values: Vec<E>) -> Self {
        Self::over(E::DTYPE, vec![values.len()], Storage::Resident(Arc::new(Elements(values))))
    }

    /// A tensor of rank 0.
    pub fn scalar<E: Element>(value: E) -> Self {
        Self { shape: Vec::new(), ..Self::vector(vec![value]) }
    }

    /// A tensor over little-endian `bytes`, which are not copied. Fails unless they fill `shape`.
    pub fn from_bytes(
        dtype: DType,
        shape: impl Into<Vec<usize>>,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::over(dtype, Vec::new(), Storage::Resident(Arc::new(bytes))).reshape(shape)
    }

    /// A tensor of `values` rounded to `dtype`. Fails for the 8-bit floats.
    pub fn from_f64s(dtype: DType, shape: impl Into<Vec<usize>>, values: &[f64]) -> Result<Self> {
        let Some(bytes) = dtype.encode(values) else {
            bail!("firebox reads {dtype} tensors but does not compute in that type");
        };
        Self::from_bytes(dtype, shape, bytes)
    }

    /// The same data under another shape. Fails if the number of elements differs.
    pub fn reshape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let (shape, dtype, held) = (shape.into(), self.dtype, self.bytes().len());
        // Zeros are left out, so that the product of any of the dimensions is known to fit.
        let mut nonzero = shape.iter().filter(|&&size| size != 0);
        let Some(full) = nonzero.try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size))
        else {
            bail!("a {dtype} tensor of shape {shape:?} is too large to address");
        };
        let needed = if shape.contains(&0) { 0 } else { full };
        ensure!(
            needed == held,
            "a {dtype} tensor of shape {shape:?} takes {needed} bytes, not {held}"
        );
        Ok(Self { shape, ..self })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The little-endian bytes of the elements.
    pub fn bytes(&self) -> &[u8] {
        let bytes = match &self.storage {
            Storage::Resident(bytes) => bytes,
            // Only a checkpoint makes such tensors, and its save or resume then fails.
            Storage::Late(late) => late.keep(|error| {
                warning!("a saved tensor cannot be read: {error}");
                Arc::new(vec![0; self.len() * self.dtype.size()])
            }),
        };
        (**bytes).as_ref()
    }

    /// The elements, borrowed where their alignment allows. Fails unless they are of type `E`.
    pub fn values<E: Element>(&self) -> Result<Cow<'_, [E]>> {
        ensure!(self.dtype == E::DTYPE, "expected a tensor of {}, found {}", E::DTYPE, self.dtype);
        Ok(E::from_bytes(self.bytes()))
    }

    /// The elements of any type as `f64`.
    pub fn to_f64s(&self) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.len());
        self.dtype.decode(self.bytes(), &mut values);
        values
    }

    /// The only element. Fails if there are more, or none.
    pub fn to_scalar(&self) -> Result<f64> {
        ensure!(self.len() == 1, "expected one number, found a tensor of shape {:?}", self.shape);
        Ok(self.to_f64s()[0])
    }
}

impl HostTensor {
    pub(crate) fn over(dtype: DType, shape: Vec<usize>, storage: Storage) -> Self {
        Self { dtype, shape, storage }
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    pub(crate) fn fetch_bytes(&self) -> Result<Bytes> {
        match &self.storage {
            Storage::Resident(bytes) => Ok(bytes.clone()),
            Storage::Late(late) => late.fetch(),
        }
    }

    /// This tensor with its bytes in memory. A late one does not keep them.
    pub(crate) fn fetched(&self) -> Result<Self> {
        Ok(Self::over(self.dtype, self.shape.clone(), Storage::Resident(self.fetch_bytes()?)))
    }
}

impl Tensor for HostTensor {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }
}

/// Equality of bits, so that a NaN equals itself.
impl PartialEq for HostTensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for HostTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let mut head = Vec::new();
        self.dtype.decode(&self.bytes()[..self.len().min(SHOWN) * self.dtype.size()], &mut head);
        let more = if self.len() > SHOWN { ".." } else { "" };
        write!(f, "{}{:?} {head:?}{more}", self.dtype, self.shape)
    }
}

impl<E: Element> From<Vec<E>> for HostTensor {
    fn from(values: Vec<E>) -> Self {
        Self::vector(values)
    }
}

impl<E: Element> From<E> for HostTensor {
    fn from(value: E) -> Self {
        Self::scalar(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_must_fit_the_data() {
        let error = HostTensor::new([2, 3], vec![0.0f32; 5]).unwrap_err();
        assert_eq!(error.to_string(), "a f32 tensor of shape [2, 3] takes 24 bytes, not 20");
        let error = HostTensor::new([0, usize::MAX, 2], Vec::<f32>::new()).unwrap_err();
        assert!(error.to_string().contains("too large"));
    }

    #[test]
    fn misaligned_bytes_can_be_viewed() {
        struct Shifted(Vec<u64>);
        impl AsRef<[u8]> for Shifted {
            fn as_ref(&self) -> &[u8] {
                &bytemuck::cast_slice(&self.0)[1..5]
            }
        }
        let tensor = HostTensor::from_bytes(DType::U32, [1], Shifted(vec![7 << 8])).unwrap();
        assert_eq!(*tensor.values::<u32>().unwrap(), [7]);
        assert!(tensor.values::<f32>().is_err());
    }
}
