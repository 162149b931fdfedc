//! What every adapter must do, written once against the traits and run on each backend.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

#[cfg(feature = "burn")]
mod burn;
#[cfg(feature = "burn021")]
mod burn021;
#[cfg(any(feature = "flex", feature = "ndarray"))]
mod fused_adam;
mod learner;
mod model;
#[cfg(any(feature = "burn", feature = "burn021"))]
mod pairs;
mod tensors;

use std::sync::{Mutex, PoisonError};

use firebox::{Host, HostTensor, Model, Weights};
use firebox_core::testing::{Line, LineLoss, LineModel};

/// A backend under test, with a small model that has parameters, buffers and optimizer state.
trait Subject: Sized {
    type Model: Model + 'static;

    /// Whether the same work gives the same bits.
    fn is_exact(&self) -> bool;

    /// A model whose first weights follow from `seed`.
    fn model(&self, seed: u64) -> Self::Model;

    /// The loss on a batch that follows from `step`. It may draw from the backend's generator.
    fn module_loss(
        &self,
        module: &<Self::Model as Weights>::Module,
        step: u64,
    ) -> <Self::Model as Model>::Loss;

    fn loss(&self, model: &Self::Model, step: u64) -> <Self::Model as Model>::Loss {
        self.module_loss(model.module(), step)
    }

    /// Numbers from the backend's generator.
    fn draw(&self) -> HostTensor;

    fn backend(&self) -> <Self::Model as Weights>::Backend {
        self.model(0).backend().clone()
    }
}

/// Runs `check` if the backend is there. Burn has one generator a process, so they take turns.
fn run<S>(subject: impl FnOnce() -> Option<S>, check: impl FnOnce(&S)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    match subject() {
        Some(subject) => check(&subject),
        None => firebox_tests::skip("a wgpu adapter"),
    }
}

macro_rules! contract {
    ($backend:ident, $subject:expr) => {
        contract!($backend, $subject, [
            tensors::each_type_and_rank_survives_a_round_trip,
            tensors::one_read_keeps_the_order_of_mixed_kinds,
            tensors::arithmetic_matches_the_host,
            tensors::casts_match_the_host,
            tensors::a_small_factor_scales_half_precision,
            tensors::non_finite_values_are_counted,
            tensors::reductions_along_an_axis_match_the_host,
            tensors::masked_and_broken_logits_match_the_host,
            tensors::empty_tensors_match_the_host,
            tensors::wrong_operands_are_errors,
            model::a_seed_fixes_the_draws_and_the_first_weights,
            model::gradients_come_by_the_paths_of_trainable_weights,
            model::a_step_moves_only_what_has_a_gradient,
            model::replacing_keeps_training_and_optimizer_state,
            model::replaced_buffers_stay_replaced,
            model::a_misfit_changes_nothing,
            model::an_evaluation_copy_shares_nothing,
            model::a_loaded_model_trains_on_like_the_saved_one,
            learner::a_trial_of_rates_leaves_no_trace,
            learner::an_average_and_a_half_done_group_survive_a_load,
            learner::a_group_is_frozen_and_thawed_also_across_a_load,
            learner::a_spoilt_parameter_is_found
        ]);
    };
    ($backend:ident, $subject:expr, [$($module:ident::$check:ident),+]) => {
        mod $backend {
            use super::*;
            $(#[test]
            fn $check() {
                run(|| $subject, $module::$check);
            })+
        }
    };
}

/// What only an adapter for Burn can get wrong.
#[cfg(any(feature = "burn", feature = "burn021"))]
macro_rules! burn_contract {
    ($backend:ident, $of_burn:ident, $subject:expr) => {
        contract!($backend, $subject);
        contract!(
            $of_burn,
            $subject,
            [
                tensors::a_long_sum_is_taken_in_parts_that_repeat,
                pairs::tied_parameters_add_their_gradients_and_stay_tied,
                pairs::a_frozen_clone_keeps_its_value,
                pairs::a_resume_keeps_what_the_run_has_frozen_or_thawed,
                pairs::a_program_that_freezes_otherwise_has_its_way_with_a_warning,
                model::saved_tensors_say_what_they_are
            ]
        );
    };
}

contract!(host, Some(Host::new()));
#[cfg(feature = "flex")]
burn_contract!(flex, flex_as_burn, burn::OnDevice::open("flex"));
#[cfg(feature = "ndarray")]
burn_contract!(ndarray, ndarray_as_burn, burn::OnDevice::open("ndarray"));
#[cfg(feature = "wgpu")]
burn_contract!(wgpu, wgpu_as_burn, burn::OnDevice::open("wgpu"));
#[cfg(feature = "burn021-ndarray")]
burn_contract!(
    burn021_ndarray,
    burn021_ndarray_as_burn,
    burn021::OnBackend::<::burn021::backend::NdArray>::open()
);
#[cfg(feature = "burn021-wgpu")]
burn_contract!(
    burn021_wgpu,
    burn021_wgpu_as_burn,
    burn021::OnBackend::<::burn021::backend::Wgpu>::open()
);

impl Subject for Host {
    type Model = LineModel;

    fn is_exact(&self) -> bool {
        true
    }

    fn model(&self, seed: u64) -> LineModel {
        firebox::Backend::seed(self, seed);
        LineModel::new(self.clone(), self.random(), self.random())
    }

    fn module_loss(&self, line: &Line, step: u64) -> LineLoss {
        line.loss(&[(step as f64 / 4.0, self.random()), (1.0, 3.0)])
    }

    fn draw(&self) -> HostTensor {
        vec![self.random(), self.random()].into()
    }
}

/// Requires the same shape, and values that differ by at most `tolerance`, or that share of them.
#[track_caller]
fn assert_near(found: &HostTensor, expected: &HostTensor, tolerance: f64, what: &str) {
    let near = |(x, y): (f64, f64)| {
        x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() / y.abs().max(1.0) <= tolerance
    };
    let mut pairs = found.to_f64s().into_iter().zip(expected.to_f64s());
    assert!(
        found.shape() == expected.shape() && pairs.all(near),
        "{what}: {found:?}, not {expected:?}"
    );
}
