//! What the built-in metrics have in common: `settings` that never change, and `totals` that start
//! empty, merge and are saved.

use std::fmt::Debug;

use firebox_core::{Record, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Metric;
use crate::error::require;

/// The version of the saved form of every metric.
const FORMAT: u32 = 1;

/// Implements [`Metric`] and `Persist` for a struct with the fields `settings` and `totals`, given
/// its name and the methods that are its own.
macro_rules! builtin {
    ($type:ty, $name:literal, { $($methods:tt)* }) => {
        impl $crate::Metric for $type {
            $($methods)*

            fn name(&self) -> &str {
                $name
            }

            fn merge(&mut self, other: &Self) -> firebox_core::Result<()> {
                $crate::builtin::same_settings(&self.settings, &other.settings)?;
                $crate::totals::Totals::merge(&mut self.totals, &other.totals)
            }

            fn reset(&mut self) {
                self.totals = Default::default();
            }
        }

        $crate::builtin::persist_totals!($type);
    };
}

/// Implements `Persist` for a metric with the fields `settings` and `totals`.
macro_rules! persist_totals {
    ($type:ty $(where $metric:ident)?) => {
        impl<$($metric: $crate::Metric)?> firebox_core::Persist for $type {
            fn save(&self) -> firebox_core::Result<firebox_core::Record> {
                $crate::builtin::save($crate::Metric::name(self), &self.settings, &self.totals)
            }

            fn load(&mut self, record: &firebox_core::Record) -> firebox_core::Result<()> {
                let name = $crate::Metric::name(self);
                self.totals = $crate::builtin::load(record, name, &self.settings)?;
                Ok(())
            }

            fn load_from_ranks(
                &mut self,
                records: &[&firebox_core::Record],
                rank: usize,
            ) -> firebox_core::Result<()> {
                $crate::builtin::load_from_ranks(self, records, rank)
            }
        }
    };
}

/// Declares a metric that has no settings.
macro_rules! without_settings {
    ($(#[$docs:meta])* $type:ident($totals:ty)) => {
        $(#[$docs])*
        #[derive(Clone, Debug, Default)]
        pub struct $type {
            settings: (),
            totals: $totals,
        }

        impl $type {
            /// The metric, with no samples yet.
            pub fn new() -> Self {
                Self::default()
            }
        }
    };
}

pub(crate) use {builtin, persist_totals, without_settings};

pub(crate) fn same_settings<S: PartialEq + Debug>(ours: &S, theirs: &S) -> Result<()> {
    require!(ours == theirs, InvalidParam, "the other totals are for {theirs:?}, not {ours:?}");
    Ok(())
}

pub(crate) fn save(
    name: &str,
    settings: &impl Serialize,
    totals: &impl Serialize,
) -> Result<Record> {
    let header = Record::new().with("format", &FORMAT)?.with("metric", name)?;
    header.with("settings", settings)?.with("totals", totals)
}

pub(crate) fn load<S, T>(record: &Record, name: &str, settings: &S) -> Result<T>
where
    S: DeserializeOwned + PartialEq + Debug,
    T: DeserializeOwned,
{
    let format: u32 = record.get("format")?;
    ensure!(format == FORMAT, "the saved totals have format {format}, and firebox reads {FORMAT}");
    same_settings(&name, &record.get::<String>("metric")?.as_str())?;
    same_settings(settings, &record.get("settings")?)?;
    record.get("totals")
}

/// Gives rank 0 the totals of all former ranks, and the other ranks none.
pub(crate) fn load_from_ranks<M: Metric>(
    metric: &mut M,
    records: &[&Record],
    rank: usize,
) -> Result<()> {
    let mut merged = metric.clone();
    merged.reset();
    // Every rank loads them, so that all refuse a state that does not fit.
    let mut part = merged.clone();
    for record in records {
        part.load(record)?;
        if rank == 0 {
            merged.merge(&part)?;
        }
    }
    *metric = merged;
    Ok(())
}
