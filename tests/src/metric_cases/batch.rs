//! The batches of a case.

use std::ops::Range;

use firebox::metrics::{Detections, GroundTruth, Input};
use firebox::{DType, HostTensor, Result, Tensor};
use serde::Deserialize;

type Upload<'a, T> = &'a dyn Fn(&HostTensor) -> Result<T>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    #[serde(alias = "value")]
    pred: Part,
    #[serde(alias = "weight")]
    target: Option<Part>,
    group: Option<Part>,
}

impl Batch {
    /// An empty list does not say what it is a list of, so that is up to the `metric`.
    pub(super) fn input<T: Tensor>(&self, metric: &str, upload: Upload<'_, T>) -> Result<Input<T>> {
        if metric == "detection_map" {
            let found = self.pred.images().iter().map(|image| image.detections(upload));
            let truths = self.target.iter().flat_map(Part::images).map(|image| image.truth(upload));
            return Ok(Input::new((
                found.collect::<Result<Vec<_>>>()?,
                truths.collect::<Result<Vec<_>>>()?,
            )));
        }
        self.parts().try_fold(Input::default(), |input, part| {
            Ok(match part {
                Part::Tensor(Numbers(tensor)) => input.with(upload(tensor)?),
                Part::Texts(texts) => input.with(texts.clone()),
                Part::References(groups) => input.with(groups.clone()),
                Part::Images(_) => firebox::bail!("`{metric}` takes no boxes"),
            })
        })
    }

    pub(super) fn has_f64(&self) -> bool {
        self.parts().any(|part| matches!(part, Part::Tensor(Numbers(x)) if x.dtype() == DType::F64))
    }

    pub(super) fn half(&self, which: usize) -> Self {
        let half = |part: &Option<Part>| part.as_ref().map(|part| part.half(which));
        Self { pred: self.pred.half(which), target: half(&self.target), group: half(&self.group) }
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        std::iter::once(&self.pred).chain(&self.target).chain(&self.group)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected texts, images, or a tensor whose data fills its shape")]
enum Part {
    Texts(Vec<String>),
    References(Vec<Vec<String>>),
    Images(Vec<Image>),
    Tensor(Numbers),
}

impl Part {
    fn half(&self, which: usize) -> Self {
        let rows = |count: usize| count * which / 2..count * (which + 1) / 2;
        match self {
            Self::Texts(texts) => Self::Texts(texts[rows(texts.len())].to_vec()),
            Self::References(groups) => Self::References(groups[rows(groups.len())].to_vec()),
            Self::Images(images) => Self::Images(images[rows(images.len())].to_vec()),
            Self::Tensor(numbers) => Self::Tensor(numbers.rows(rows(numbers.0.shape()[0]))),
        }
    }

    fn images(&self) -> &[Image] {
        if let Self::Images(images) = self { images } else { &[] }
    }
}

/// The detections or the ground truth of one image.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Image {
    id: u64,
    boxes: Vec<[f32; 4]>,
    labels: Vec<i64>,
    scores: Vec<Number>,
    crowd: Vec<bool>,
}

impl Image {
    fn detections<T: Tensor>(&self, upload: Upload<'_, T>) -> Result<Detections<T>> {
        let (boxes, labels) = self.labelled_boxes(upload)?;
        let scores = self.scores.iter().map(|score| score.value() as f32).collect();
        Ok(Detections::new(boxes, labels, upload(&HostTensor::vector(scores))?))
    }

    fn truth<T: Tensor>(&self, upload: Upload<'_, T>) -> Result<GroundTruth<T>> {
        let (boxes, labels) = self.labelled_boxes(upload)?;
        Ok(GroundTruth::new(self.id, boxes, labels).crowd(Input::host(self.crowd.clone())))
    }

    fn labelled_boxes<T>(&self, upload: Upload<'_, T>) -> Result<(T, T)> {
        let boxes = HostTensor::new([self.boxes.len(), 4], self.boxes.concat())?;
        Ok((upload(&boxes)?, upload(&self.labels.clone().into())?))
    }
}

/// A tensor of rank 1 or more.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Listing")]
struct Numbers(HostTensor);

impl Numbers {
    #[expect(clippy::expect_used, reason = "whole rows always fill their shape")]
    fn rows(&self, rows: Range<usize>) -> Self {
        let (dtype, row) = (self.0.dtype(), &self.0.shape()[1..]);
        let size = dtype.size() * row.iter().product::<usize>();
        let bytes = self.0.bytes()[rows.start * size..rows.end * size].to_vec();
        Self(HostTensor::from_bytes(dtype, [&[rows.len()], row].concat(), bytes).expect("rows"))
    }
}

#[derive(Deserialize)]
struct Listing {
    dtype: DType,
    shape: Vec<usize>,
    data: Vec<Number>,
}

impl TryFrom<Listing> for Numbers {
    type Error = firebox::Error;

    fn try_from(Listing { dtype, shape, data }: Listing) -> Result<Self> {
        firebox::ensure!(!shape.is_empty(), "a tensor needs a row for each sample");
        let values = Vec::from_iter(data.iter().map(Number::value));
        HostTensor::from_f64s(dtype, shape, &values).map(Self)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(super) enum Number {
    #[serde(rename = "nan")]
    Nan,
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    MinusInfinity,
    #[serde(untagged)]
    Finite(f64),
}

impl Number {
    pub(super) fn value(&self) -> f64 {
        match self {
            Self::Nan => f64::NAN,
            Self::Infinity => f64::INFINITY,
            Self::MinusInfinity => f64::NEG_INFINITY,
            Self::Finite(value) => *value,
        }
    }
}
