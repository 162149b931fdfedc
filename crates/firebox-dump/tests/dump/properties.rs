use std::fs;

use firebox_core::{DType, HostTensor};
use firebox_dump::{Difference, Rules, Side};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{dumped, fixture, judged, listed, ramp};

const FILES: &[&str] = &[
    "checkpoint.pt",
    "legacy5.pt",
    "wrapped.pt",
    "fortran.npy",
    "arrays.npz",
    "objects/holders.pt",
    "objects/arrays0.pkl",
    "objects/arrays5.pkl",
    "objects/tensors2.pkl",
    "objects/records.npy",
    "old/python2_0.pkl",
    "old/legacy.pth",
    "old/tar.pth",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_cause(
        file in select(FILES),
        edits in vec((any::<Index>(), any::<u8>()), 1..4),
        cut in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let mut bytes = fs::read(fixture(file)).unwrap();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("damaged.pt"), bytes).unwrap();
        let rows = listed(&dir);
        prop_assert!(!rows.is_empty());
        prop_assert!(rows.iter().all(|row| row.difference.is_some() || row.reason.is_some()));
    }

    #[test]
    fn the_blockwise_sums_equal_the_plain_ones(
        len in 1..5000usize,
        dtype in select(&[DType::F64, DType::F32, DType::F16, DType::BF16, DType::I64, DType::I8]),
        errors in vec((any::<Index>(), 1..4i8), 1..5),
    ) {
        let mut values: Vec<_> = (0..len).map(|at| (at % 19) as f64 - 9.0).collect();
        let baseline = HostTensor::from_f64s(dtype, [len], &values).unwrap();
        for (at, error) in errors {
            *at.get_mut(&mut values) += f64::from(error);
        }
        let target = HostTensor::from_f64s(dtype, [len], &values).unwrap();
        let pairs: Vec<_> = baseline.to_f64s().into_iter().zip(values).collect();
        let sum = |term: fn(f64, f64) -> f64| pairs.iter().map(|&(b, t)| term(b, t)).sum::<f64>();
        let largest = pairs.iter().map(|(b, t)| t - b).fold(0.0, f64::max);

        // Small whole numbers add up exactly in any order.
        let found = Difference::between(&baseline, &target).unwrap();
        prop_assert_eq!(found.rel_diff, sum(|b, t| (t - b) * (t - b)) / sum(|b, t| b * b + t * t));
        prop_assert_eq!(found.mean_abs_diff, sum(|b, t| t - b) / len as f64);
        prop_assert_eq!(found.argmax, pairs.iter().position(|(b, t)| t - b == largest).map(|at| vec![at]));
    }

    #[test]
    fn any_name_comes_back(name in any::<String>()) {
        let dir = dumped(|dumper| dumper.dump(&name, 1.0f32).unwrap());
        prop_assert!(Side::open(&dir).unwrap().names().eq([&name]));
    }

    #[test]
    fn a_rearrangement_keeps_the_number_of_elements(
        terms in vec(select(&["a", "b", "(c d)", "...", "1", "(", "()"]), 0..4),
        shape in vec(0..5usize, 0..4),
    ) {
        let reversed: Vec<_> = terms.iter().rev().copied().collect();
        let axes = if terms.contains(&"(c d)") { "axes.c = 2" } else { "" };
        let (from, to) = (terms.join(" "), reversed.join(" "));
        let text = format!("[[tensor]]\nname = '.*'\nrearrange = '{from} -> {to}'\n{axes}");
        if let Ok(rules) = Rules::from_toml(&text) {
            let row = judged(&rules, &ramp(&shape), &ramp(&shape));
            let rearranged = row.baseline.unwrap().shape.unwrap();
            prop_assert_eq!(rearranged.iter().product::<usize>(), shape.iter().product::<usize>());
        }
    }
}
