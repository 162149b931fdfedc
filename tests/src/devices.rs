//! Burn's devices, where this build and this machine have them.

/// The Burn 0.22 device of a backend feature. wgpu has none without an adapter.
#[cfg(feature = "burn")]
pub fn burn(backend: &str) -> Option<burn::tensor::Device> {
    use burn::tensor::Device;
    match backend {
        #[cfg(feature = "flex")]
        "flex" => Some(Device::flex()),
        #[cfg(feature = "ndarray")]
        #[allow(deprecated, reason = "firebox supports it for as long as Burn has it")]
        "ndarray" => Some(Device::ndarray()),
        #[cfg(feature = "wgpu")]
        "wgpu" => {
            // `Device::wgpu_options().init()` would fail once anything has used the device.
            let device = Device::wgpu(Default::default());
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| device.sync()))
                .ok()?
                .ok()
                .map(|()| device)
        }
        _ => None,
    }
}

/// The default device of a Burn 0.21 backend, if it can be opened.
#[cfg(feature = "burn021")]
pub fn burn021<B: burn021::tensor::backend::Backend>() -> Option<B::Device> {
    // This line of Burn reports a missing adapter only by a panic.
    std::panic::catch_unwind(|| B::sync(&Default::default()))
        .ok()?
        .ok()
        .map(|()| Default::default())
}
