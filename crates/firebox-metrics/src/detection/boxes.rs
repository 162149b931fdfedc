//! The input of detection: a different number of boxes for each image.
//!
//! In an `Input`, a list of images is its length followed by the tensors of each image. So a `Meter`
//! queues and reads them like those of any other batch.

use firebox_core::{HostTensor, Result, Tensor};

use crate::error::{require, within};
use crate::input::via;
use crate::readers::Reader;
use crate::{ErrorKind, Input, IntoInput, check};

/// What a detector found in one image, for [`DetectionMap`](crate::DetectionMap).
///
/// `T` is the backend's tensor.
#[derive(Clone, Debug)]
pub struct Detections<T = HostTensor>(Input<T>);

impl<T: Tensor> Detections<T> {
    /// `boxes` is `[K, 4]`, each `[x1, y1, x2, y2]` in pixels. `labels` and `scores` are `[K]`.
    ///
    /// Each may be a tensor on the device, or in main memory as [`Input::host`] makes it. The boxes
    /// may also be a `Vec<[f32; 4]>`.
    pub fn new<X, Y, Z>(
        boxes: impl IntoInput<T, X>,
        labels: impl IntoInput<T, Y>,
        scores: impl IntoInput<T, Z>,
    ) -> Self {
        Self(Input::new((boxes, labels, scores)))
    }

    /// An image without detections. Use this, since not every backend has empty tensors.
    pub fn none() -> Self {
        let empty = || Input::host(Vec::<f32>::new());
        Self::new(empty(), empty(), empty())
    }
}

/// The objects that are in one image, for [`DetectionMap`](crate::DetectionMap).
#[derive(Clone, Debug)]
pub struct GroundTruth<T = HostTensor> {
    objects: Input<T>,
    crowd: Input<T>,
}

impl<T: Tensor> GroundTruth<T> {
    /// `boxes` and `labels` are as in [`Detections::new`].
    ///
    /// The `id`, such as the image's index in its data set, only decides between equal scores in two
    /// images: the lower goes first. It keeps the value from depending on the order of the images.
    pub fn new<X, Y>(id: u64, boxes: impl IntoInput<T, X>, labels: impl IntoInput<T, Y>) -> Self {
        let objects = Input::host(id).with((boxes, labels));
        Self { objects, crowd: Input::default().with_count(0) }
    }

    /// An image without objects.
    pub fn none(id: u64) -> Self {
        let empty = || Input::host(Vec::<f32>::new());
        Self::new(id, empty(), empty())
    }

    /// Marks the boxes that hold a crowd of objects, by `[K]` booleans, or zeros and ones. Such a box
    /// need not be found, and the detections in it are not counted.
    #[must_use]
    pub fn crowd<Via>(self, is_crowd: impl IntoInput<T, Via>) -> Self {
        Self { crowd: Input::new(is_crowd), ..self }
    }
}

impl<T: Tensor> IntoInput<T, via::Itself> for Vec<Detections<T>> {
    fn append_to(self, input: Input<T>) -> Input<T> {
        let input = input.with_count(self.len());
        self.into_iter().fold(input, |input, image| input.with(image.0))
    }
}

impl<T: Tensor> IntoInput<T, via::Itself> for Vec<GroundTruth<T>> {
    fn append_to(self, input: Input<T>) -> Input<T> {
        let input = input.with_count(self.len());
        self.into_iter().fold(input, |input, image| input.with((image.objects, image.crowd)))
    }
}

impl<T: Tensor> IntoInput<T, via::Itself> for Vec<[f32; 4]> {
    fn append_to(self, input: Input<T>) -> Input<T> {
        let shape = [self.len(), 4];
        // Four numbers for each box always fill that shape.
        HostTensor::new(shape, self.into_flattened()).into_iter().fold(input, Input::with_host)
    }
}

/// One image, read and checked but for the range of its labels.
pub(super) struct Scene {
    pub(super) id: u64,
    /// With their scores.
    pub(super) detections: Vec<Labelled<f64>>,
    /// With whether they are crowds.
    pub(super) objects: Vec<Labelled<bool>>,
}

pub(super) struct Labelled<X> {
    pub(super) label: u64,
    pub(super) corners: [f64; 4],
    pub(super) extra: X,
}

/// `(Vec<Detections>, Vec<GroundTruth>)`, with an entry for each image in both.
pub(super) struct Scenes;

impl Reader for Scenes {
    type Read = Vec<Scene>;

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        for (image, (found, truth)) in places(batch)?.enumerate() {
            let crowd = batch.counted(truth + 3).is_none().then_some(("crowd flags", truth + 3));
            let fits = require_lists(batch, found, Some(("scores", found + 2)))
                .and_then(|()| require_lists(batch, truth + 1, crowd));
            fits.map_err(|error| within(format_args!("image {image} of the batch"), error))?;
        }
        Ok(())
    }

    fn read(batch: &Input) -> Result<Vec<Scene>> {
        let read = |(found, truth): (usize, usize)| {
            let id = check::ids("image's id", batch.tensor(truth)?)?.pop().unwrap_or_default();
            let scene = || {
                let scores = check::finite("scores", batch.tensor(found + 2)?)?;
                let crowds = match batch.counted(truth + 3) {
                    Some(_) => Vec::new(),
                    None => check::labels("crowd flags", batch.tensor(truth + 3)?, 2, None)?,
                };
                let crowds =
                    crowds.into_iter().map(|flag| flag == 1).chain(std::iter::repeat(false));
                Ok(Scene {
                    id,
                    detections: labelled("detected", batch, found, scores)?,
                    objects: labelled("true", batch, truth + 1, crowds)?,
                })
            };
            scene().map_err(|error| within(format_args!("the image with id {id}"), error))
        };
        places(batch)?.map(read).collect()
    }
}

/// For each image, where `[boxes, labels, scores]` and `[id, boxes, labels, crowds]` begin.
fn places<T: Tensor>(batch: &Input<T>) -> Result<impl Iterator<Item = (usize, usize)> + use<T>> {
    let images = batch.counted(0);
    let lengths = images.and_then(|images| Some((images, batch.counted(1 + 3 * images)?)));
    let is_whole =
        |&(images, truths): &(usize, usize)| batch.part_count() == 2 + 3 * images + 4 * truths;
    let Some((images, truths)) = lengths.filter(is_whole) else {
        return Err(
            ErrorKind::ShapeMismatch.because("expected (Vec<Detections>, Vec<GroundTruth>)")
        );
    };
    require!(
        images == truths,
        ShapeMismatch,
        "the detections of {images} images do not fit the ground truth of {truths}"
    );
    Ok((0..images).map(move |image| (1 + 3 * image, 2 + 3 * images + 4 * image)))
}

/// Requires boxes at `index`, with a label for each after them, and one of the `extra` for each.
fn require_lists<T: Tensor>(
    batch: &Input<T>,
    index: usize,
    extra: Option<(&str, usize)>,
) -> Result<()> {
    let boxes = batch.shape(index)?;
    require!(
        matches!(boxes, [_, 4] | [0]),
        ShapeMismatch,
        "expected boxes [K, 4], found {boxes:?}"
    );
    for (role, index) in [("labels", index + 1)].into_iter().chain(extra) {
        let shape = batch.shape(index)?;
        require!(
            shape == &boxes[..1],
            ShapeMismatch,
            "{role} of shape {shape:?} do not fit boxes of shape {boxes:?}"
        );
    }
    Ok(())
}

fn labelled<X>(
    side: &str,
    batch: &Input,
    index: usize,
    extras: impl IntoIterator<Item = X>,
) -> Result<Vec<Labelled<X>>> {
    let corners = check::finite(&format!("{side} boxes"), batch.tensor(index)?)?;
    let labels = check::ids(&format!("{side} labels"), batch.tensor(index + 1)?)?;
    let join = |((&corners, label), extra): ((&[f64; 4], u64), X)| {
        let [x1, y1, x2, y2] = corners;
        require!(
            x1 <= x2 && y1 <= y2,
            ValueOutOfRange,
            "the {side} box {corners:?} has a negative side; a box is [x1, y1, x2, y2]"
        );
        Ok(Labelled { label, corners, extra })
    };
    corners.as_chunks().0.iter().zip(labels).zip(extras).map(join).collect()
}
