//! Prints the seconds that COCO's twelve figures take, from the boxes in memory, for 5,000 images of
//! 80 classes with 100 detections each.
//!
//! Given `--write FILE`, it also writes the boxes and the figures there for a peer to check.

use std::time::Instant;

use firebox_core::{BoxError, Host, Value};
use firebox_metrics::{DetectionMap, Detections, GroundTruth, Meter};
use serde_json::json;

const IMAGES: u64 = 5000;
const CLASSES: usize = 80;
const DETECTIONS: usize = 100;
const BATCH: usize = 16;

#[derive(Default)]
struct Image {
    id: u64,
    objects: Vec<[f32; 4]>,
    classes: Vec<i64>,
    crowds: Vec<bool>,
    boxes: Vec<[f32; 4]>,
    labels: Vec<i64>,
    scores: Vec<f32>,
}

fn main() -> Result<(), BoxError> {
    let host = Host::new();
    let images = Vec::from_iter((1..=IMAGES).map(|id| Image::random(&host, id)));

    let start = Instant::now();
    let mut meter = Meter::new(host, DetectionMap::new(CLASSES))?;
    for batch in images.chunks(BATCH) {
        meter.update(batch.iter().map(Image::input).unzip::<_, _, Vec<_>, Vec<_>>())?;
    }
    let Value::Vector(figures) = meter.compute()? else { return Err("expected a list".into()) };
    let seconds = start.elapsed().as_secs_f64();

    if let Some(file) = std::env::args().skip_while(|word| word != "--write").nth(1) {
        let images = Vec::from_iter(images.iter().map(Image::json));
        let all = json!({ "classes": CLASSES, "images": images, "figures": figures });
        std::fs::write(file, all.to_string())?;
    }
    println!("{seconds:e}");
    Ok(())
}

impl Image {
    /// About seven objects of all sizes, as in COCO, one in a hundred a crowd. Half of the detections
    /// are near one, and score higher the nearer they are.
    fn random(host: &Host, id: u64) -> Self {
        let unit = || host.random() as f32;
        let below = |end: usize| (host.random() * end as f64) as usize;
        let anywhere = || {
            let (x, y, side) = (unit() * 400.0, unit() * 300.0, 8.0 * 32f32.powf(unit()));
            [x, y, x + side * (0.5 + unit()), y + side * (0.5 + unit())]
        };
        let mut image = Self { id, ..Self::default() };
        for _ in 0..1 + below(14) {
            image.objects.push(anywhere());
            image.classes.push(below(CLASSES) as i64);
            image.crowds.push(unit() < 0.01);
        }
        for _ in 0..DETECTIONS {
            let (object, error) = (below(image.objects.len()), 0.45 * unit());
            let corners = image.objects[object];
            let shifted = |edge: usize| {
                let side = corners[edge % 2 + 2] - corners[edge % 2];
                corners[edge] + side * error * (2.0 * unit() - 1.0)
            };
            let (corners, label, score) = if unit() < 0.5 {
                (std::array::from_fn(shifted), image.classes[object], (1.0 - 2.0 * error) * unit())
            } else {
                (anywhere(), below(CLASSES) as i64, 0.3 * unit())
            };
            image.boxes.push(corners);
            image.labels.push(label);
            image.scores.push(score);
        }
        image
    }

    fn input(&self) -> (Detections, GroundTruth) {
        let found = Detections::new(self.boxes.clone(), self.labels.clone(), self.scores.clone());
        let truth = GroundTruth::new(self.id, self.objects.clone(), self.classes.clone());
        (found, truth.crowd(self.crowds.clone()))
    }

    fn json(&self) -> serde_json::Value {
        let Self { id, objects, classes, crowds, boxes, labels, scores } = self;
        json!({
            "id": id,
            "truth": { "boxes": objects, "labels": classes, "iscrowd": crowds },
            "found": { "boxes": boxes, "labels": labels, "score": scores },
        })
    }
}
