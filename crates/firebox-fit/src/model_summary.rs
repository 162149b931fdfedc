use std::collections::BTreeMap;

use firebox_core::internal::text::printable;
use firebox_core::{Model, Result, Tensor};

/// A model with more fields is summed up in one line.
const MOST_LINES: usize = 12;

/// The parameters of each field of the model, and how many of them train. A tied one counts once.
pub(crate) fn describe(model: &impl Model) -> Result<String> {
    let (parts, trainable) = (model.parts()?, model.trainable());
    let mut counts = BTreeMap::<String, [usize; 2]>::new();
    for (path, weight) in model.weights()? {
        if parts.get(&path).is_some_and(|part| !part.is_buffer && part.first_place == path) {
            let size: usize = weight.shape().iter().product();
            let [all, training] =
                counts.entry(printable(path.split('.').next().unwrap_or(""))).or_default();
            (*all, *training) =
                (*all + size, *training + if trainable.contains(&path) { size } else { 0 });
        }
    }
    let [all, training] =
        [0, 1].map(|kind| grouped(counts.values().map(|count| count[kind]).sum()));
    let mut text = format!("the model has {all} parameters, of which {training} train");
    let (names, digits) = (counts.keys().map(String::len).max().unwrap_or(0), all.len());
    for (name, count) in counts.iter().filter(|_| (2..=MOST_LINES).contains(&counts.len())) {
        let [all, training] = count.map(grouped);
        text += &format!("\n  {name:names$}  {all:>digits$}  {training:>digits$}");
    }
    Ok(text)
}

fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use firebox_core::Host;
    use firebox_core::testing::LineModel;

    use super::*;

    #[test]
    fn buffers_are_no_parameters_and_frozen_ones_do_not_train() {
        let mut model = LineModel::new(Host::new(), 0.0, 0.0);
        model.hold_frozen(&|path| path == "slope").unwrap();
        let expected =
            "the model has 2 parameters, of which 1 train\n  intercept  1  1\n  slope      1  0";
        assert_eq!(describe(&model).unwrap(), expected);
        assert_eq!(grouped(22_013_005), "22,013,005");
    }
}
