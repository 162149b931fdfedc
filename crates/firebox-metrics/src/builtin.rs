//! What the built-in metrics have in common: `settings` that never change, and `totals` that start
//! empty, merge and are saved.
//!
//! A usual metric is one call of [`metric!`]. One that shrinks its batches on the device, or counts
//! them in a way of its own, writes those methods inside [`builtin!`].

use std::fmt::Debug;

use firebox_core::{Record, Result, Tensor, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::require;
use crate::{Input, Metric};

/// The version of the saved form of every metric.
const FORMAT: u32 = 1;

/// Declares a metric from its formula.
///
/// - `settings`, if there are any, are [`Settings`]. The metric then writes its own constructor,
///   which calls `with`, and `terms` and `value` may take the settings as a second argument.
/// - `input` is the [`Reader`](crate::readers::Reader) that checks and reads a batch.
/// - `terms` turns what was read into what the `totals` count. It may fail with `?`.
/// - `totals` are one of the ways to reduce; see [`totals`](crate::totals).
/// - `value` gives the `Result` of a number, a list or a `Value`.
/// - `names` are those of the numbers of a list, if they have any.
macro_rules! metric {
    (
        $(#[$docs:meta])* $type:ident, $name:literal,
        $(settings: $settings:ty,)?
        input: $reader:ty,
        terms: |$read:pat_param $(, $for_terms:pat_param)?| $terms:expr,
        totals: $totals:ty,
        value: |$all:pat_param $(, $for_value:pat_param)?| $value:expr,
        $(names: $names:expr,)?
    ) => {
        $crate::builtin::declare!($(#[$docs])* $type($totals $(, $settings)?));

        $crate::builtin::builtin!($type, $name, {
            fn validate(&self) -> firebox_core::Result<()> {
                $crate::builtin::Settings::validate(&self.settings)
            }

            fn reduce<B: firebox_core::Backend>(
                &self,
                _: &B,
                batch: $crate::Input<B::Tensor>,
            ) -> firebox_core::Result<$crate::Input<B::Tensor>> {
                <$reader as $crate::readers::Reader>::check(&batch)?;
                $crate::builtin::Settings::check(&self.settings, &batch)?;
                Ok(batch)
            }

            fn accumulate(&mut self, batch: &$crate::Input) -> firebox_core::Result<()> {
                // Without a `Meter`, nothing has been checked yet.
                $crate::builtin::Settings::validate(&self.settings)?;
                <$reader as $crate::readers::Reader>::check(batch)?;
                $crate::builtin::Settings::check(&self.settings, batch)?;
                let $read = <$reader as $crate::readers::Reader>::read(batch)?;
                $(let $for_terms = &self.settings;)?
                $crate::totals::Update::update(&mut self.totals, $terms)
            }

            fn compute(&self) -> firebox_core::Result<firebox_core::Value> {
                let $all = &self.totals;
                $(let $for_value = &self.settings;)?
                let value: firebox_core::Result<_> = $value;
                value.map(firebox_core::Value::from)
            }

            $(fn element_names(&self) -> Vec<String> {
                $names.map(String::from).into()
            })?
        });
    };
}

/// What a [`metric!`] is told before its first batch.
pub(crate) trait Settings {
    fn validate(&self) -> Result<()>;

    /// Requires the shapes that these settings ask for, once the reader has checked the batch.
    fn check<T: Tensor>(&self, _batch: &Input<T>) -> Result<()> {
        Ok(())
    }
}

impl Settings for () {
    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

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

/// Declares the struct of a metric from the types of its totals and, if it has any, its settings.
macro_rules! declare {
    ($(#[$docs:meta])* $type:ident($totals:ty, $settings:ty)) => {
        $(#[$docs])*
        #[derive(Clone, Debug)]
        pub struct $type {
            settings: $settings,
            totals: $totals,
        }

        impl $type {
            fn with(settings: $settings) -> Self {
                Self { settings, totals: Default::default() }
            }
        }
    };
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

pub(crate) use {builtin, declare, metric, persist_totals};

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
