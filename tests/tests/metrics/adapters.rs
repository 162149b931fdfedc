//! The `f32` cases on Burn's tensors, at their own ranks and in each backend's own integer type.

use firebox::{Backend, HostTensor};
use firebox_tests::metric_cases::{Replay, Way};
use firebox_tests::{devices, skip};

use crate::{check, recorded};

fn check_f32<B: Backend>(backend: B, to_burn: impl Fn(&HostTensor) -> B::Tensor + 'static) {
    let mut cases = recorded();
    cases.retain(|case| !case.needs_f64());
    // The other ways differ only in main memory, and a software GPU takes long over each.
    let ways: &[_] = if backend.is_cpu() { &Way::ALL } else { &[Way::Straight] };
    let replay = Replay::with_tensors(backend.clone(), move |tensor| {
        // Not every backend of Burn can make a tensor without elements.
        if tensor.is_empty() { backend.upload(tensor) } else { Ok(to_burn(tensor)) }
    });
    check(&replay, &cases, ways);
}

/// A function from a host tensor to the adapter's, by way of a tensor of that line of Burn.
macro_rules! to_burn {
    ($burn:ident, $device:ident $(, $backend:ty)?) => {
        move |tensor: &HostTensor| {
            use $burn::tensor::{Float, Int, Tensor, TensorData};
            let data = TensorData::new(tensor.to_f64s(), tensor.shape().to_vec());
            match (tensor.shape().len(), tensor.dtype().is_float()) {
                (1, true) => Tensor::<$($backend,)? 1, Float>::from_data(data, &$device).into(),
                (2, true) => Tensor::<$($backend,)? 2, Float>::from_data(data, &$device).into(),
                (3, true) => Tensor::<$($backend,)? 3, Float>::from_data(data, &$device).into(),
                (4, true) => Tensor::<$($backend,)? 4, Float>::from_data(data, &$device).into(),
                (1, false) => Tensor::<$($backend,)? 1, Int>::from_data(data, &$device).into(),
                (2, false) => Tensor::<$($backend,)? 2, Int>::from_data(data, &$device).into(),
                (3, false) => Tensor::<$($backend,)? 3, Int>::from_data(data, &$device).into(),
                _ => panic!("no case has such a tensor: {tensor:?}"),
            }
        }
    };
}

#[cfg(feature = "burn")]
#[allow(dead_code, reason = "a build may have the adapter and no backend")]
fn check_burn(backend: &str) {
    let Some(device) = devices::burn(backend) else { return skip("a wgpu adapter") };
    check_f32(firebox::burn::Burn::new(&device), to_burn!(burn, device));
}

#[cfg(feature = "burn021")]
#[allow(dead_code, reason = "a build may have the adapter and no backend")]
fn check_burn021<B: burn021::tensor::backend::Backend>() {
    let Some(device) = devices::burn021::<B>() else { return skip("a wgpu adapter") };
    check_f32(firebox::burn021::Burn::<B>::new(&device), to_burn!(burn021, device, B));
}

#[test]
#[cfg(feature = "flex")]
fn each_f32_case_holds_on_flex() {
    check_burn("flex");
}

#[test]
#[cfg(feature = "ndarray")]
fn each_f32_case_holds_on_ndarray() {
    check_burn("ndarray");
}

#[test]
#[cfg(feature = "wgpu")]
fn each_f32_case_holds_on_wgpu() {
    check_burn("wgpu");
}

#[test]
#[cfg(feature = "burn021-ndarray")]
fn each_f32_case_holds_on_burn021_ndarray() {
    check_burn021::<burn021::backend::NdArray>();
}

#[test]
#[cfg(feature = "burn021-wgpu")]
fn each_f32_case_holds_on_burn021_wgpu() {
    check_burn021::<burn021::backend::Wgpu>();
}
