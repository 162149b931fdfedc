//! The methods and declarations that the metrics of a task share.

/// Gives a metric whose settings have a `task` the method that sets it.
macro_rules! with_task {
    ($type:ty) => {
        impl $type {
            /// Says what the inputs mean. Unless the metric names another, the default is
            /// [`Task::default`]: class scores.
            #[must_use]
            pub fn task(mut self, task: Task) -> Self {
                self.settings.task = task;
                self
            }
        }
    };
}

/// Gives a metric whose settings have an `average` the method that sets it.
macro_rules! with_average {
    ($type:ty) => {
        impl $type {
            /// Says how classes are combined. The default is [`Average::Binary`] for a binary task,
            /// and otherwise [`Average::Macro`].
            #[must_use]
            pub fn average(mut self, average: Average) -> Self {
                self.settings.average = Some(average);
                self
            }
        }
    };
}

/// Declares a metric of a `task` among its settings, whose totals have `add(&task, batch)`.
///
/// `validate` takes the settings, `reduce` is a method of [`Task`], and `compute` takes the totals
/// and the settings.
macro_rules! classifier {
    (
        $(#[$docs:meta])*
        $type:ident($settings:ty, $totals:ty), $name:literal,
        validate: $validate:expr, reduce: $reduce:ident, compute: $compute:expr $(,)?
    ) => {
        $(#[$docs])*
        #[derive(Clone, Debug, Default)]
        pub struct $type {
            settings: $settings,
            totals: $totals,
        }

        impl $type {
            /// The metric of its default task, with no samples yet.
            pub fn new() -> Self {
                Self::default()
            }
        }

        $crate::classification::macros::with_task!($type);

        $crate::builtin::builtin!($type, $name, {
            fn validate(&self) -> Result<()> {
                let validate: fn(&$settings) -> Result<()> = $validate;
                validate(&self.settings)
            }

            fn reduce<B: firebox_core::Backend>(
                &self,
                backend: &B,
                batch: Input<B::Tensor>,
            ) -> Result<Input<B::Tensor>> {
                self.settings.task.$reduce(backend, batch)
            }

            fn accumulate(&mut self, batch: &Input) -> Result<()> {
                self.totals.add(&self.settings.task, batch)
            }

            fn compute(&self) -> Result<Value> {
                let compute: fn(&$totals, &$settings) -> Result<Value> = $compute;
                compute(&self.totals, &self.settings)
            }
        });
    };
}

pub(crate) use {classifier, with_average, with_task};
