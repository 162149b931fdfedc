use std::collections::HashMap;
use std::hash::Hash;

/// The indices of each distinct key. The classes are in the order of their first items, which
/// unlike a hash is the same in every process.
pub(crate) fn classes<K: Hash + Eq>(keys: Vec<K>) -> Vec<Vec<usize>> {
    let (mut numbers, mut classes) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for (index, key) in keys.into_iter().enumerate() {
        let number = *numbers.entry(key).or_insert(classes.len());
        match classes.get_mut(number) {
            Some(class) => class.push(index),
            None => classes.push(vec![index]),
        }
    }
    classes
}
