//! COCO's mean average precision of boxes.
//!
//! Matching needs only one image, so each is matched as it comes, and its boxes are dropped. What is
//! kept of a detection is its score, and whether it is a hit or a miss under each rule. A value then
//! sorts each class's detections by score and walks down the list.

mod boxes;
mod map;
mod matching;

pub use self::boxes::{Detections, GroundTruth};
pub use self::map::DetectionMap;
