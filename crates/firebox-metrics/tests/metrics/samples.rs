//! Batches of each kind of input. A sample depends only on its seed, so any list of seeds is a batch.

use firebox_core::{DType, HostTensor};
use firebox_metrics::{Detections, GroundTruth, Input};

/// Makes the batch of one sample for each of the generators.
pub(crate) type Kind = fn(&mut [Draw]) -> Input;

pub(crate) fn batch(kind: Kind, seeds: &[u64]) -> Input {
    kind(&mut Vec::from_iter(seeds.iter().map(|&seed| Draw(seed))))
}

/// SplitMix64.
pub(crate) struct Draw(u64);

impl Draw {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % end
    }

    /// One of a few numbers between 0 and 1, so that ties are common.
    fn unit(&mut self) -> f64 {
        (self.below(31) + 1) as f64 / 32.0
    }
}

fn stack(
    draws: &mut [Draw],
    dtype: DType,
    shape: &[usize],
    one: impl Fn(&mut Draw) -> f64,
) -> HostTensor {
    let mut values = Vec::new();
    for draw in &mut *draws {
        values.extend((0..shape.iter().product()).map(|_: usize| one(draw)));
    }
    HostTensor::from_f64s(dtype, [&[draws.len()], shape].concat(), &values).unwrap()
}

fn floats(draws: &mut [Draw], shape: &[usize]) -> HostTensor {
    stack(draws, DType::F32, shape, Draw::unit)
}

fn labels(draws: &mut [Draw], shape: &[usize], classes: u64) -> HostTensor {
    stack(draws, DType::I64, shape, |draw| draw.below(classes) as f64)
}

fn pair(draws: &mut [Draw], shape: &[usize]) -> Input {
    Input::new((floats(draws, shape), floats(draws, shape)))
}

pub(crate) const VALUES: Kind = |draws| Input::new(floats(draws, &[]));
pub(crate) const NUMBERS: Kind = |draws| pair(draws, &[]);
pub(crate) const LOGITS: Kind = |draws| Input::new(floats(draws, &[3]));
pub(crate) const ROWS: Kind = |draws| pair(draws, &[3]);
/// The two sides differ in distribution, and depend on each other.
pub(crate) const SHIFTED_ROWS: Kind = |draws| {
    let rows = floats(draws, &[3]);
    let shifted = rows.to_f64s().iter().map(|value| value * value + 0.5).collect();
    let shifted = HostTensor::new(rows.shape(), shifted).unwrap();
    Input::new((rows, shifted))
};
pub(crate) const IMAGES: Kind = |draws| pair(draws, &[1, 6, 7]);
pub(crate) const BINARY: Kind = |draws| Input::new((floats(draws, &[]), labels(draws, &[], 2)));
pub(crate) const CLASSES: Kind = |draws| Input::new((floats(draws, &[3]), labels(draws, &[], 3)));
pub(crate) const TAGS: Kind = |draws| Input::new((floats(draws, &[2]), labels(draws, &[2], 2)));
pub(crate) const GROUPED: Kind = |draws| CLASSES(draws).with(labels(draws, &[], 2));
pub(crate) const GROUPED_TAGS: Kind = |draws| TAGS(draws).with(labels(draws, &[], 2));

pub(crate) const TEXTS: Kind = |draws| {
    let mut texts = || {
        let text = |draw: &mut Draw| {
            let words = (0..2 + draw.below(5)).map(|_| ["a", "be", "sea"][draw.below(3) as usize]);
            Vec::from_iter(words).join(" ")
        };
        Vec::from_iter(draws.iter_mut().map(text))
    };
    Input::new((texts(), texts()))
};

/// Small and medium objects, with detections near them. Many images share an id.
pub(crate) const BOXES: Kind = |draws| {
    let image = |draw: &mut Draw| {
        let count = draw.below(4) as usize;
        let mut each = |end: u64| Vec::from_iter((0..count).map(|_| draw.below(end)));
        let (sides, errors, labels, crowds, scores) =
            (each(30), each(12), each(2), each(6), each(3));
        let objects =
            Vec::from_iter(sides.iter().map(|&side| [0.0, 0.0, 20.0 + side as f32, 30.0]));
        let near = objects.iter().zip(errors).map(|(&[.., x, y], error)| [error as f32, 0.0, x, y]);
        let found = Detections::new(Vec::from_iter(near), labels.clone(), scores);
        let crowds = Vec::from_iter(crowds.iter().map(|&one| one == 0));
        (found, GroundTruth::new(draw.below(5), objects, labels).crowd(crowds))
    };
    Input::new(draws.iter_mut().map(image).unzip::<_, _, Vec<_>, Vec<_>>())
};
