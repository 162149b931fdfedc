//! An array as NumPy lays it out. An array of records gives one tensor for each field.

use firebox_core::{DType, Error, Result, ensure};

use crate::entry::{Content, join};
use crate::extent::Extent;
use crate::limits::{self, excerpt};
use crate::view::{Layout, View, in_bytes, row_major_strides};

pub(crate) struct Array {
    pub element: Element,
    pub shape: Vec<usize>,
    /// In elements.
    strides: Vec<usize>,
}

/// What NumPy calls a `dtype`.
#[derive(Default)]
pub(crate) struct Element {
    /// In bytes, or 0 where that is not known.
    pub size: usize,
    /// Whether it holds Python objects. Such an array is pickled as a list.
    pub has_objects: bool,
    fields: Vec<Field>,
}

/// A plain value in an element, or an array of them.
struct Field {
    path: String,
    /// Such as `<f4`.
    code: String,
    /// In bytes, as are the strides.
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Element {
    /// One value of a type such as `<f4`.
    pub(super) fn plain(code: &str) -> Self {
        let (kind, count) = split_code(code);
        let size = if kind == 'U' { count.saturating_mul(4) } else { count };
        let (path, offset, shape, strides) = Default::default();
        let field = Field { path, code: excerpt(code).into(), offset, shape, strides };
        Self { size, has_objects: kind == 'O', fields: vec![field] }
    }

    /// An array of such elements, as a field can be.
    pub(super) fn repeated(mut self, shape: &[usize]) -> Result<Self> {
        let strides = in_bytes(&row_major_strides(shape), self.size);
        for field in &mut self.fields {
            limits::check_dimensions(shape.len() + field.shape.len())?;
            field.shape.splice(..0, shape.iter().copied());
            field.strides.splice(..0, strides.iter().copied());
        }
        Ok(Self {
            size: shape.iter().fold(self.size, |all, &size| all.saturating_mul(size)),
            ..self
        })
    }

    /// Adds a field to a record. One without a name is padding.
    pub(super) fn add(&mut self, name: &str, offset: usize, member: Self) -> Result<()> {
        self.size = self.size.max(offset.saturating_add(member.size));
        self.has_objects |= member.has_objects;
        let fields = member.fields.into_iter().filter(|_| !name.is_empty());
        self.fields.extend(fields.map(|field| Field {
            path: join(name, &field.path),
            offset: field.offset.saturating_add(offset),
            ..field
        }));
        let most = limits::RECORD_FIELDS;
        ensure!(
            self.fields.len() <= most,
            "a record has more than {most} fields, which is the limit"
        );
        Ok(())
    }

    /// The kind, such as `f` or `U`, unless it is a record.
    pub(crate) fn kind(&self) -> Option<char> {
        match &*self.fields {
            [only] if only.path.is_empty() => Some(split_code(&only.code).0),
            _ => None,
        }
    }
}

impl Array {
    pub(super) fn new(element: Element, shape: Vec<usize>, is_fortran: bool) -> Self {
        let strides = if is_fortran {
            let reversed = Vec::from_iter(shape.iter().rev().copied());
            row_major_strides(&reversed).into_iter().rev().collect()
        } else {
            row_major_strides(&shape)
        };
        Self { element, shape, strides }
    }

    /// The same data with its axes in this order.
    pub(super) fn transposed(self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        let is_order = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        ensure!(is_order, "{axes:?} is no order of {rank} axes");
        let reorder = |sizes: &[usize]| axes.iter().map(|&axis| sizes[axis]).collect();
        Ok(Self { shape: reorder(&self.shape), strides: reorder(&self.strides), ..self })
    }

    /// The mask that a masked array of this form has: a bool for each value.
    pub(crate) fn mask(mut self) -> Self {
        let mut size = 0usize;
        for field in &mut self.element.fields {
            (field.code, field.offset) = ("|b1".into(), size);
            field.strides = row_major_strides(&field.shape);
            size = size.saturating_add(field.shape.iter().fold(1, |all, &n| n.saturating_mul(all)));
        }
        Self { element: Element { size, ..self.element }, ..self }
    }

    pub(crate) fn bytes(&self) -> u64 {
        let sizes = self.shape.iter().map(|&size| size as u64);
        sizes.fold(self.element.size as u64, u64::saturating_mul)
    }

    /// Its tensors by the paths of their fields, if its data begins at `start`.
    pub(crate) fn views(&self, data: &Extent, start: u64) -> Vec<(String, Content)> {
        if self.element.fields.is_empty() {
            return vec![(String::new(), Content::Unreadable("its records have no fields".into()))];
        }
        let view = |field: &Field| (field.path.clone(), self.view(field, data, start).into());
        self.element.fields.iter().map(view).collect()
    }

    fn view(&self, field: &Field, data: &Extent, start: u64) -> Result<View> {
        let outer = in_bytes(&self.strides, self.element.size);
        let layout = Layout {
            dtype: dtype_of(&field.code)?,
            shape: [&*self.shape, &field.shape].concat(),
            strides: Some([&*outer, &field.strides].concat()),
            offset: start.saturating_add(field.offset as u64),
            big_endian: field.code.starts_with('>'),
        };
        View::in_file(data.clone(), layout)
    }
}

/// The kind and the number of a code such as `<f4` or `<M8[ns]`.
fn split_code(code: &str) -> (char, usize) {
    let mut rest = code.trim_start_matches(['<', '>', '|', '=']).chars();
    let kind = rest.next().unwrap_or_default();
    (kind, rest.as_str().split('[').next().and_then(|count| count.parse().ok()).unwrap_or(0))
}

fn dtype_of(code: &str) -> Result<DType> {
    Ok(match split_code(code) {
        ('b', 1) => DType::Bool,
        ('u', 1) => DType::U8,
        ('u', 2) => DType::U16,
        ('u', 4) => DType::U32,
        ('u', 8) => DType::U64,
        ('i', 1) => DType::I8,
        ('i', 2) => DType::I16,
        ('i', 4) => DType::I32,
        ('i', 8) => DType::I64,
        ('f', 2) => DType::F16,
        ('f', 4) => DType::F32,
        ('f', 8) => DType::F64,
        _ => return Err(Error::new(format!("the type `{code}` is not supported"))),
    })
}
