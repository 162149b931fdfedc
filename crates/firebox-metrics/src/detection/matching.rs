//! Matches the detections of one image and class to its true boxes.
//!
//! COCO does that 40 times: for 4 ranges of area, each at 10 thresholds of overlap. Here each of these
//! rules is a bit, so the overlaps are computed once, and a detection that is near no true box, as
//! most are, is settled for all rules together.

use serde::{Deserialize, Serialize};

use super::boxes::Labelled;

/// All, small, medium and large, with both ends included.
pub(super) const AREAS: [[f64; 2]; 4] = [
    [0.0, f64::INFINITY],
    [0.0, 32.0 * 32.0],
    [32.0 * 32.0, 96.0 * 96.0],
    [96.0 * 96.0, f64::INFINITY],
];

/// As pycocotools rounds them, which decides an overlap of exactly 0.9.
pub(super) const THRESHOLDS: [f64; 10] =
    [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95];

/// How many detections of one image and class count.
pub(super) const MAX_DETECTIONS: u8 = 100;

/// The bit of a rule.
pub(super) fn rule(area: usize, threshold: usize) -> u64 {
    1 << (area * THRESHOLDS.len() + threshold)
}

/// What is kept of a detection. `hits` and `misses` have a bit for each rule. Under a rule that is
/// in neither, the detection is not counted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub(super) struct Outcome {
    pub(super) score: f64,
    pub(super) image: u64,
    /// Its place, from 0, among the detections of its image and class.
    pub(super) rank: u8,
    pub(super) hits: u64,
    pub(super) misses: u64,
}

/// Without the names of the fields, which would take more room than their values.
type Saved = (f64, u64, u8, u64, u64);

impl From<Saved> for Outcome {
    fn from((score, image, rank, hits, misses): Saved) -> Self {
        Self { score, image, rank, hits, misses }
    }
}

impl From<Outcome> for Saved {
    fn from(Outcome { score, image, rank, hits, misses }: Outcome) -> Self {
        (score, image, rank, hits, misses)
    }
}

/// Whether an object has to be found under the rules of one of the [`AREAS`].
pub(super) fn is_wanted(object: &Labelled<bool>, area: usize) -> bool {
    !object.extra && is_within(object.corners, area)
}

/// The outcomes of the detections that count, which must be sorted by falling score.
pub(super) fn outcomes<'a>(
    image: u64,
    detections: &'a [Labelled<f64>],
    objects: &'a [Labelled<bool>],
) -> impl Iterator<Item = Outcome> + 'a {
    // For each object, the rules under which it has been taken.
    let mut taken = vec![0; objects.len()];
    let mut near = Vec::new();
    (0..MAX_DETECTIONS).zip(detections).map(move |(rank, detection)| {
        let overlaps = objects.iter().map(|object| overlap(detection.corners, object)).zip(0..);
        near.clear();
        near.extend(overlaps.filter(|&(overlap, _)| overlap >= THRESHOLDS[0]));
        let (hits, matches) =
            if near.is_empty() { (0, 0) } else { take(&mut near, objects, &mut taken) };
        let areas = (0..AREAS.len()).filter(|&area| is_within(detection.corners, area));
        let in_range: u64 = areas.map(|area| rule(area + 1, 0) - rule(area, 0)).sum();
        Outcome { score: detection.extra, image, rank, hits, misses: in_range & !matches }
    })
}

/// Lets a detection choose among the objects `near` it, each an overlap and an index. Returns the rules
/// under which it takes a wanted one, and those under which it takes any.
fn take(near: &mut [(f64, usize)], objects: &[Labelled<bool>], taken: &mut [u64]) -> (u64, u64) {
    // The highest overlap is the first choice, and the later object on a tie.
    near.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
    let (mut hits, mut matches) = (0, 0);
    for area in 0..AREAS.len() {
        // An object that is not wanted is taken only if no other will do.
        for wanted in [true, false] {
            for &(overlap, at) in
                near.iter().filter(|one| is_wanted(&objects[one.1], area) == wanted)
            {
                let reached = THRESHOLDS.partition_point(|&threshold| threshold <= overlap);
                let rules = (rule(area, reached) - rule(area, 0)) & !matches & !taken[at];
                matches |= rules;
                hits |= if wanted { rules } else { 0 };
                // A crowd can match any number of detections.
                taken[at] |= if objects[at].extra { 0 } else { rules };
            }
        }
    }
    (hits, matches)
}

/// The intersection over the union; for a crowd, over the detection alone.
fn overlap(detection: [f64; 4], object: &Labelled<bool>) -> f64 {
    let side = |axis: usize| {
        detection[axis + 2].min(object.corners[axis + 2])
            - detection[axis].max(object.corners[axis])
    };
    let (width, height) = (side(0), side(1));
    if width <= 0.0 || height <= 0.0 {
        return 0.0;
    }
    let (shared, own) = (width * height, size(detection));
    shared / if object.extra { own } else { own + size(object.corners) - shared }
}

fn is_within(corners: [f64; 4], area: usize) -> bool {
    (AREAS[area][0]..=AREAS[area][1]).contains(&size(corners))
}

fn size([x1, y1, x2, y2]: [f64; 4]) -> f64 {
    (x2 - x1) * (y2 - y1)
}
