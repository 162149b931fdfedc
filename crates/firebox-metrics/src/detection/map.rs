use std::collections::BTreeMap;

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::boxes::{Scene, Scenes};
use super::matching::{AREAS, MAX_DETECTIONS, Outcome, THRESHOLDS, is_wanted, outcomes, rule};
use crate::builtin::{Settings, metric};
use crate::check;
use crate::error::require;
use crate::totals::kept::Kept;
use crate::totals::sums::mean;
use crate::totals::{Totals, merge_fields, require_samples};

metric! {
    /// COCO's twelve figures for detected boxes, as pycocotools gives them.
    ///
    /// It takes a [`Detections`](crate::Detections) and a [`GroundTruth`](crate::GroundTruth) for each
    /// image, as two lists. Of each image and class, the best 100 detections count.
    ///
    /// | Elements | Meaning |
    /// |---|---|
    /// | `ap` | the average precision, over the IoU thresholds from 0.5 to 0.95 |
    /// | `ap50`, `ap75` | that at one threshold |
    /// | `ap_small`, `ap_medium`, `ap_large` | that for areas up to 32², from there to 96², and above |
    /// | `ar1`, `ar10`, `ar100` | the recall with so many detections of each image and class |
    /// | `ar_small`, `ar_medium`, `ar_large` | that with 100, by area |
    ///
    /// Each is a mean over the classes that have an object to find, and NaN if there is none. Without
    /// any such object the metric is undefined. Each detection that counts is kept, in 40 bytes.
    ///
    /// ```
    /// use firebox_core::Host;
    /// use firebox_metrics::{DetectionMap, Detections, GroundTruth, Meter, Metric};
    ///
    /// let found = Detections::new(vec![[0.0, 0.0, 10.0, 7.8]], vec![2], vec![0.9]);
    /// let truth = GroundTruth::new(17, vec![[0.0, 0.0, 10.0, 10.0]], vec![2]);
    /// let mut ap = Meter::new(Host::new(), DetectionMap::new(80).element(0))?;
    /// ap.update((vec![found], vec![truth]))?;
    /// assert_eq!(format!("{:.3}", ap.compute()?), "0.600");
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    DetectionMap, "detection_map",
    settings: Labels,
    input: Scenes,
    terms: |scenes, labels| labels.require_known(scenes)?,
    totals: Evaluation,
    value: |evaluation| evaluation.figures(),
    names: [
        "ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large",
        "ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large",
    ],
}

impl DetectionMap {
    /// For labels in `0..classes`.
    pub fn new(classes: usize) -> Self {
        Self::with(Labels { classes })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Labels {
    classes: usize,
}

impl Settings for Labels {
    fn validate(&self) -> Result<()> {
        check::count("classes", self.classes, usize::MAX)
    }
}

impl Labels {
    fn require_known(&self, scenes: Vec<Scene>) -> Result<Vec<Scene>> {
        for Scene { id, detections, objects } in &scenes {
            let labels =
                detections.iter().map(|one| one.label).chain(objects.iter().map(|one| one.label));
            let (label, classes) = (labels.max().unwrap_or(0), self.classes as u64);
            require!(
                label < classes,
                LabelOutOfRange,
                "the image with id {id}: the label {label} is not in 0..{classes}"
            );
        }
        Ok(scenes)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Evaluation {
    classes: BTreeMap<u64, Class>,
    images: u64,
}

merge_fields!(Evaluation { classes, images });

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Class {
    /// How many objects there are to find in each range of area.
    wanted: [u64; AREAS.len()],
    outcomes: Kept<Outcome>,
}

impl Totals for Class {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.wanted.iter_mut().zip(other.wanted).for_each(|(ours, theirs)| *ours += theirs);
        self.outcomes.merge(&other.outcomes)
    }
}

impl Extend<Scene> for Evaluation {
    fn extend<I: IntoIterator<Item = Scene>>(&mut self, scenes: I) {
        for Scene { id, mut detections, mut objects } in scenes {
            self.images += 1;
            // Both sorts are stable, since ties go by the order of the lists. Adding zero makes -0 tie
            // with 0.
            detections.iter_mut().for_each(|detection| detection.extra += 0.0);
            detections.sort_by(|a, b| a.label.cmp(&b.label).then(b.extra.total_cmp(&a.extra)));
            objects.sort_by_key(|object| object.label);
            for object in &objects {
                let wanted = self.classes.entry(object.label).or_default().wanted.iter_mut();
                wanted
                    .zip(0..)
                    .for_each(|(count, area)| *count += u64::from(is_wanted(object, area)));
            }
            for detections in detections.chunk_by(|a, b| a.label == b.label) {
                let label = detections[0].label;
                let objects = &objects[objects.partition_point(|object| object.label < label)..];
                let objects = &objects[..objects.partition_point(|object| object.label == label)];
                self.classes
                    .entry(label)
                    .or_default()
                    .outcomes
                    .extend(outcomes(id, detections, objects));
            }
        }
    }
}

impl Evaluation {
    fn figures(&self) -> Result<Vec<f64>> {
        require_samples(self.images > 0)?;
        let classes = Vec::from_iter(self.classes.values().map(Class::figures));
        let over_classes = |index: usize| {
            mean(classes.iter().map(|class| class[index]).filter(|figure| !figure.is_nan()))
        };
        require!(over_classes(0).is_ok(), Undefined, "there is no object to find");
        Ok((0..12).map(|index| over_classes(index).unwrap_or(f64::NAN)).collect())
    }
}

impl Class {
    /// NaN where there is no object to find.
    fn figures(&self) -> [f64; 12] {
        let mut ranked = self.outcomes.samples().unwrap_or_default().to_vec();
        // The last keys tell apart only images with one id, whose order must not matter either.
        let key = |outcome: &Outcome| (outcome.image, outcome.rank, outcome.hits, outcome.misses);
        ranked
            .sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then_with(|| key(a).cmp(&key(b))));
        let precision = |area: usize, threshold: usize| {
            average_precision(&ranked, rule(area, threshold), self.wanted[area])
        };
        let ap = |area: usize| {
            (0..THRESHOLDS.len()).map(|at| precision(area, at)).sum::<f64>()
                / THRESHOLDS.len() as f64
        };
        let ar = |area: usize, most: u8| {
            let rules = rule(area + 1, 0) - rule(area, 0);
            let counted = ranked.iter().filter(|outcome| outcome.rank < most);
            let hits: u64 =
                counted.map(|outcome| u64::from((outcome.hits & rules).count_ones())).sum();
            hits as f64 / (self.wanted[area] as f64 * THRESHOLDS.len() as f64)
        };
        let all = MAX_DETECTIONS;
        #[rustfmt::skip]
        let figures = [
            ap(0), precision(0, 0), precision(0, 5), ap(1), ap(2), ap(3),
            ar(0, 1), ar(0, 10), ar(0, all), ar(1, all), ar(2, all), ar(3, all),
        ];
        figures
    }
}

/// The mean, over 101 levels of recall, of the best precision at or beyond each.
fn average_precision(ranked: &[Outcome], rule: u64, wanted: u64) -> f64 {
    if wanted == 0 {
        return f64::NAN;
    }
    // Precision peaks only at hits.
    let (mut precisions, mut counted) = (Vec::new(), 0u64);
    for outcome in ranked {
        counted += u64::from((outcome.hits | outcome.misses) & rule != 0);
        if outcome.hits & rule != 0 {
            precisions.push((precisions.len() + 1) as f64 / counted as f64);
        }
    }
    let (mut best, mut sum) = (0.0f64, 0.0);
    // `level * 0.01` is what pycocotools compares with: a recall of 7/10 does not reach level 70.
    for level in (0..=100).rev().map(|level| f64::from(level) * 0.01) {
        while precisions.len() as f64 / wanted as f64 >= level
            && let Some(precision) = precisions.pop()
        {
            best = best.max(precision);
        }
        sum += best;
    }
    sum / 101.0
}
