//! No public name may clash with another in the modules that people glob together.
//!
//! A name that two globs give different meanings is an error only where it is used. So adding one
//! breaks the programs that use the other. The build script lists all our names, and this imports
//! each through all the globs at once: a clash fails to compile, with both meanings in the message.
//! Rename the new item. Never add to `released-clashes.txt`.

#![deny(ambiguous_glob_imports)]
#![allow(unused_imports, ambiguous_glob_reexports, reason = "importing is the test")]

macro_rules! names {
    ($($module:ident: [$($name:ident)*])+) => {
        #[cfg(all(feature = "burn", feature = "burn021", feature = "mlflow", feature = "wandb"))]
        mod on_burn {
            names!(@globs burn);
            $(names!(@import burn $module $($name)*);)+
        }
        #[cfg(all(feature = "burn", feature = "burn021", feature = "mlflow", feature = "wandb"))]
        mod on_burn021 {
            names!(@globs burn021);
            $(names!(@import burn021 $module $($name)*);)+
        }
        const NAMES: &[&str] = &[$($(concat!(stringify!($module), "::", stringify!($name)),)*)+];
    };
    (@globs $burn:ident) => {
        mod globs {
            pub(super) use ::$burn::{module::*, nn::*, optim::*, prelude::*};
            pub(super) use ::firebox::{
                checkpoint::*, data::*, dist::*, dump::*, events::*, fit::*, handlers::*, kernels::*,
                loggers::*, metrics::*, prelude::*, pretrained::*,
                profile::*, schedule::*, $burn::*, *,
            };
        }
    };
    // A program uses one line of Burn, and so one adapter.
    (@import burn burn021 $($name:ident)*) => {};
    (@import burn021 burn $($name:ident)*) => {};
    (@import $burn:ident $module:ident $($name:ident)*) => {
        $(use self::globs::$name as _;)*
    };
}

include!(concat!(env!("OUT_DIR"), "/names.rs"));

#[test]
fn every_kind_of_name_is_tried() {
    for name in ["root::Engine", "root::StopOnNan", "metrics::Mae", "schedule::cosine"] {
        assert!(NAMES.contains(&name), "{name} is not among {NAMES:?}");
    }
    if !cfg!(all(feature = "burn", feature = "burn021", feature = "mlflow", feature = "wandb")) {
        firebox_tests::skip("the features `burn`, `burn021`, `mlflow` and `wandb`");
    }
}
