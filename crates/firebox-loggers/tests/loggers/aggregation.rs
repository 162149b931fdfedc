use firebox_core::Persist;
use firebox_loggers::{Aggregation, Loggers, MemoryLogger, Status};

use crate::support::memory;

#[test]
fn the_means_of_two_steps_match_lightning_exactly() {
    let losses = [
        [
            0.3745401188473625,
            0.9507143064099162,
            0.7319939418114051,
            0.5986584841970366,
            0.15601864044243652,
        ],
        [
            0.15599452033620265,
            0.05808361216819946,
            0.8661761457749352,
            0.6011150117432088,
            0.7080725777960455,
        ],
    ];
    let means = [(0, 0.5623850983416314), (1, 0.4778883735637184)];
    let loggers = Loggers::from(MemoryLogger::new());
    for (index, &loss) in losses.as_flattened().iter().enumerate() {
        loggers.aggregate_metrics(index as u64 / 5, [("loss", loss)]).unwrap();
        loggers.flush().unwrap();
        loggers.save().unwrap();
    }
    assert_eq!(memory(&loggers, 0).series("loss"), means[..1]);
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(memory(&loggers, 0).series("loss"), means);
}

fn reduced(aggregation: Aggregation, values: &[f64]) -> f64 {
    let loggers = Loggers::from(MemoryLogger::new());
    loggers.set_default_aggregation(aggregation);
    values.iter().for_each(|&value| loggers.aggregate_metrics(0, [("x", value)]).unwrap());
    loggers.end_step();
    memory(&loggers, 0).series("x")[0].1
}

#[test]
fn each_aggregation_reduces_and_keeps_a_nan() {
    use Aggregation::{Custom, First, Last, Max, Mean, Min, Sum};
    let count = Custom(|values| values.len() as f64);
    let results =
        [Mean, Sum, Min, Max, First, Last, count].map(|a| reduced(a, &[2.0, 1.0, 6.0, 3.0]));
    assert_eq!(results, [3.0, 12.0, 1.0, 6.0, 2.0, 3.0, 4.0]);
    for aggregation in [Mean, Sum, Min, Max] {
        assert!(reduced(aggregation, &[1.0, f64::NAN, 2.0]).is_nan(), "{aggregation:?}");
    }
    assert_eq!(reduced(count, &[7.0]), 7.0, "a lone call is passed on untouched");
}

#[test]
fn calls_for_one_step_share_a_row_and_any_other_step_ends_it() {
    let loggers = Loggers::from(MemoryLogger::new());
    loggers.set_aggregation("samples", Aggregation::Sum);
    loggers.aggregate_metrics(5, [("loss", 1.0), ("samples", 8.0)]).unwrap();
    loggers.clone().aggregate_metrics(5, [("loss", 2.0), ("samples", 8.0), ("lr", 0.1)]).unwrap();
    loggers.aggregate_metrics(4, [("loss", 9.0)]).unwrap();
    loggers.aggregate_metrics(5, [("loss", 3.0)]).unwrap();
    loggers.finalize(Status::Success).unwrap();
    assert_eq!(
        format!("{:?}", memory(&loggers, 0).rows()),
        r#"[(5, {"loss": 1.5, "lr": 0.1, "samples": 16.0}), (4, {"loss": 9.0}), (5, {"loss": 3.0})]"#
    );
}
