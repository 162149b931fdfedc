use firebox_core::internal::late;
use firebox_core::{DType, HostTensor, Persist, Record, Result, bail, ensure};

/// What [`EpochOutputs`](crate::EpochOutputs) has kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outputs(pub(crate) Vec<Vec<HostTensor>>);

impl Outputs {
    /// The tensors of each batch, in order.
    pub fn batches(&self) -> impl ExactSizeIterator<Item = &[HostTensor]> {
        self.0.iter().map(Vec::as_slice)
    }

    /// The tensors at position `part` of all batches, joined along their first dimension. One with
    /// no dimension counts as one row.
    ///
    /// Fails if there is no batch, or if they differ in type or in another dimension.
    pub fn joined(&self, part: usize) -> Result<HostTensor> {
        let (mut layout, mut rows, mut bytes) = (None, 0, Vec::new());
        for batch in &self.0 {
            let Some(tensor) = batch.get(part) else {
                bail!("there is no part {part} in outputs of {} part(s)", batch.len());
            };
            let (count, row) = tensor.shape().split_first().unwrap_or((&1, &[]));
            let (dtype, first_row) = *layout.get_or_insert((tensor.dtype(), row));
            ensure!(
                (tensor.dtype(), row) == (dtype, first_row),
                "rows of {}{row:?} cannot be joined to rows of {dtype}{first_row:?}",
                tensor.dtype()
            );
            rows += count;
            bytes.extend_from_slice(tensor.bytes());
        }
        let Some((dtype, row)) = layout else { bail!("there are no outputs to join") };
        HostTensor::from_bytes(dtype, [&[rows], row].concat(), bytes)
    }
}

/// The types and shapes of a batch's tensors, and how many batches in a row have them.
type Stretch = (Vec<(DType, Vec<usize>)>, u64);

/// How many more tensors than bytes a record may have. Its size does not limit the empty ones.
const MOST_WITHOUT_BYTES: u64 = 1 << 24;

/// All bytes go into one tensor: a file's header has no room for the names of millions.
impl Persist for Outputs {
    fn save(&self) -> Result<Record> {
        let (mut stretches, mut size) = (Vec::<Stretch>::new(), 0);
        for batch in &self.0 {
            let layout =
                Vec::from_iter(batch.iter().map(|part| (part.dtype(), part.shape().to_vec())));
            size += batch.iter().map(|part| part.bytes().len()).sum::<usize>();
            match stretches.last_mut() {
                Some((last, count)) if *last == layout => *count += 1,
                _ => stretches.push((layout, 1)),
            }
        }
        let parts = Vec::from_iter(self.0.iter().flatten().cloned());
        let join = move || Ok(Vec::from_iter(parts.iter().map(HostTensor::bytes)).concat().into());
        let bytes = late::tensor(DType::U8, &[size], join);
        Record::new().with_tensor("bytes", bytes).with("stretches", &stretches)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.load_from_ranks(&[record], 0)
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        let mut batches = Vec::new();
        for record in records.iter().filter(|_| rank == 0) {
            match record.get("parts") {
                Ok(parts) => read_format_1(record, parts, &mut batches)?,
                Err(_) => read(record, &mut batches)?,
            }
        }
        self.0 = batches;
        Ok(())
    }
}

fn read(record: &Record, batches: &mut Vec<Vec<HostTensor>>) -> Result<()> {
    let bytes = late::fetch(record.tensor("bytes")?)?;
    let (mut rest, stretches) = (bytes.bytes(), record.get::<Vec<Stretch>>("stretches")?);
    let counts =
        stretches.iter().map(|(layout, count)| count.saturating_mul(layout.len().max(1) as u64));
    let count = counts.fold(0, u64::saturating_add);
    ensure!(
        count <= rest.len() as u64 + MOST_WITHOUT_BYTES,
        "the saved outputs claim {count} tensors in {} bytes",
        rest.len()
    );
    let mut take = |(dtype, shape): &(DType, Vec<usize>)| {
        let size = shape.iter().fold(dtype.size(), |size, &length| size.saturating_mul(length));
        let Some(part) = rest.split_off(..size) else { bail!("the saved outputs are cut short") };
        HostTensor::from_bytes(*dtype, shape.clone(), part.to_vec())
    };
    for (layout, count) in stretches {
        for _ in 0..count {
            batches.push(layout.iter().map(&mut take).collect::<Result<_>>()?);
        }
    }
    Ok(())
}

/// Each tensor is named by its number, and `parts` says how many each batch has.
fn read_format_1(
    record: &Record,
    parts: Vec<usize>,
    batches: &mut Vec<Vec<HostTensor>>,
) -> Result<()> {
    let mut tensors = (0u64..).map(|index| record.tensor(&index.to_string()).cloned());
    for count in parts {
        batches.push(tensors.by_ref().take(count).collect::<Result<_>>()?);
    }
    Ok(())
}
