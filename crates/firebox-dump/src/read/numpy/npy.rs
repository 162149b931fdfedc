//! The header of a `.npy` file.

use firebox_core::{Error, Result, bail, ensure};

use super::array::{Array, Element};
use super::literal::Literal::{self, Bool, Items, Size, Str};
use crate::extent::Extent;
use crate::limits;

/// The array that `file` begins with, and where its data starts.
pub(crate) fn read_header(file: &Extent) -> Result<(Array, u64)> {
    let (version, len, text_start) = match *file.head(12)?.get(6..).unwrap_or_default() {
        [1, _, a, b, ..] => (1, u32::from_le_bytes([a, b, 0, 0]) as usize, 10),
        [version @ (2 | 3), _, a, b, c, d] => {
            (version, u32::from_le_bytes([a, b, c, d]) as usize, 12)
        }
        [version, _, _, _, _, _] => bail!("version {version} of the .npy format is not supported"),
        _ => bail!("the header is cut short"),
    };
    let most = limits::NPY_HEADER_BYTES;
    ensure!(len <= most, "the header has {len} bytes; the limit is {most}");
    let head = file.head(text_start + len)?;
    ensure!(head.len() == text_start + len, "the header is cut short");
    let text: String = match version {
        3 => String::from_utf8_lossy(&head[text_start..]).into(),
        _ => head[text_start..].iter().map(|&latin1| char::from(latin1)).collect(),
    };

    let Some(Items(dict)) = Literal::parse(&text) else { return Err(malformed()) };
    let get = |wanted: &str| {
        let mut pairs = dict.as_chunks().0.iter();
        pairs.find_map(|[key, value]| matches!(key, Str(key) if key == wanted).then_some(value))
    };
    let (Some(descr), Some(&Bool(is_fortran)), Some(shape)) =
        (get("descr"), get("fortran_order"), get("shape"))
    else {
        return Err(malformed());
    };
    Ok((Array::new(element(descr)?, sizes(shape)?, is_fortran), head.len() as u64))
}

/// A code, or a list of `(name, type)` and `(name, type, shape)` without gaps.
fn element(descr: &Literal) -> Result<Element> {
    let fields = match descr {
        Str(code) => return Ok(Element::plain(code)),
        Items(fields) => fields,
        _ => return Err(malformed()),
    };
    let mut record = Element::default();
    for field in fields {
        let Items(field) = field else { return Err(malformed()) };
        let (name, member) = match &**field {
            [name, descr] => (name, element(descr)?),
            [name, descr, shape] => (name, element(descr)?.repeated(&sizes(shape)?)?),
            _ => return Err(malformed()),
        };
        let name = match name {
            Str(name) => name,
            Items(titled) if let [_title, Str(name)] = &**titled => name,
            _ => return Err(malformed()),
        };
        record.add(name, record.size, member)?;
    }
    Ok(record)
}

fn sizes(shape: &Literal) -> Result<Vec<usize>> {
    let Items(sizes) = shape else { return Err(malformed()) };
    let size = |size: &Literal| if let Size(size) = size { Ok(*size) } else { Err(malformed()) };
    sizes.iter().map(size).collect()
}

fn malformed() -> Error {
    Error::new("the header is damaged: it describes neither a plain array nor records")
}
