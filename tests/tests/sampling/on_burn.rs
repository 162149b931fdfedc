use firebox::Loader;

use crate::warnings::warnings_of;

macro_rules! sampler_test {
    ($name:ident, $burn:ident) => {
        #[test]
        fn $name() {
            use ::$burn::data::dataset::InMemDataset;
            use ::$burn::data::dataset::transform::{PartialDataset, SamplerDataset};
            use firebox::$burn::BurnDataset;

            let plain = || InMemDataset::new(Vec::from_iter(0..20));
            let sampled = || SamplerDataset::with_replacement(plain(), 20);
            let datasets = [
                BurnDataset::new(plain()),
                BurnDataset::new(sampled()),
                BurnDataset::new(PartialDataset::new(sampled(), 0, 10)),
            ];
            assert_eq!(datasets.map(|dataset| warnings_of(Loader::new(dataset, 4))), [0, 1, 1]);
        }
    };
}

#[cfg(feature = "burn")]
sampler_test!(burns_sampler_is_warned_of, burn);
#[cfg(feature = "burn021")]
sampler_test!(the_sampler_of_burn021_is_warned_of, burn021);

#[cfg(feature = "burn")]
#[test]
fn a_batch_comes_from_burns_get_many() {
    use burn::data::dataset::{Dataset, DatasetError};

    /// An item says how many were asked for with it.
    struct Bulk;

    impl Dataset<usize> for Bulk {
        fn len(&self) -> usize {
            5
        }

        fn get(&self, _: usize) -> Result<usize, DatasetError> {
            Ok(1)
        }

        fn get_many(&self, indices: Vec<usize>) -> Result<Vec<usize>, DatasetError> {
            Ok(vec![indices.len(); indices.len()])
        }
    }

    let batches = Loader::new(firebox::burn::BurnDataset::new(Bulk), 3).batches().unwrap();
    assert_eq!(Vec::from_iter(batches.flat_map(Result::unwrap)), [3, 3, 3, 2, 2]);
}
