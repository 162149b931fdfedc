//! Running a layer both ways, and comparing the outputs and all gradients.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::Gradients;
use firebox::Stream;
use firebox::kernels::fallbacks;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Burn's generator and the list of fallbacks are the whole process's, so the tests take turns.
pub(crate) fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn device() -> Device {
    Device::flex().autodiff()
}

/// Checks seeded draws of `options`, each with a [`Case`].
pub(crate) fn for_all<S: Strategy>(cases: u32, options: S, check: impl Fn(S::Value, Case)) {
    let _turn = turn();
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&(options, Case::any()), |(options, case)| {
        check(options, case);
        Ok(())
    });
    result.unwrap();
}

/// Sizes of 1, and around the widths of vectors.
pub(crate) fn size(most: usize) -> impl Strategy<Value = usize> + Clone {
    prop_oneof![1 => Just(1), 2 => 1..=most.min(5), 4 => 1..=most]
}

/// What can vary for any layer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) seed: u64,
    /// How the input and the output's gradient lie in memory.
    pub(crate) views: [View; 2],
    /// A bit for the input, and for each parameter.
    pub(crate) frozen: u8,
    /// One element of the input.
    pub(crate) poison: Option<f32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum View {
    Plain,
    Transposed,
    Flipped,
    /// Contiguous, but in the middle of its buffer.
    Offset,
    WithGaps,
}

impl Case {
    pub(crate) const PLAIN: Self =
        Self { seed: 0, views: [View::Plain; 2], frozen: 0, poison: None };

    fn any() -> impl Strategy<Value = Self> {
        use View::{Flipped, Offset, Plain, Transposed, WithGaps};
        let view = || prop::sample::select(&[Plain, Plain, Transposed, Flipped, Offset, WithGaps]);
        let poison = prop::option::weighted(
            0.2,
            prop::sample::select(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]),
        );
        (any::<u64>(), [view(), view()], prop_oneof![Just(0), any::<u8>()], poison)
            .prop_map(|(seed, views, frozen, poison)| Self { seed, views, frozen, poison })
    }

    pub(crate) fn stream(self, purpose: &str) -> Stream {
        Stream::new(self.seed, purpose, [0; 3])
    }

    /// The output, the input's gradient and the parameters' gradients, with drawn parameters.
    pub(crate) fn run<M: Module, const D: usize, const E: usize>(
        self,
        layer: &M,
        shape: [usize; D],
        forward: impl FnOnce(&M, Tensor<D>) -> Tensor<E>,
    ) -> Results {
        let layer = layer.valid().train().map(&mut Draw(self.stream("weights"), self.frozen >> 1));
        let mut values = normal(&mut self.stream("input"), shape.iter().product());
        let place = self.stream("poison").below(values.len());
        values[place] = self.poison.unwrap_or(values[place]);
        let input =
            self.views[0].of(values, shape).autodiff().set_require_grad(self.frozen & 1 == 0);

        let output = forward(&layer, input.clone());
        let mut results = Collect(None, vec![("output".into(), output.to_data())]);
        if output.is_tracked() {
            let dy = normal(&mut self.stream("gradient"), output.shape().num_elements());
            let dy = Tensor::from_data(TensorData::new(dy, output.dims()), &device());
            results.0 = Some(self.views[1].weigh(output, dy).backward());
            results.take("the input's gradient".into(), &input);
        }
        layer.visit(&mut results);
        results.1
    }

    /// Checks that a kernel takes the call and agrees with Burn, and returns the kernel's results.
    #[track_caller]
    pub(crate) fn check<M: Module, const D: usize, const E: usize>(
        self,
        layer: &M,
        shape: [usize; D],
        fast: impl FnOnce(&M, Tensor<D>) -> Tensor<E>,
        burns: impl FnOnce(&M, Tensor<D>) -> Tensor<E>,
    ) -> Results {
        let before = fallbacks();
        let ours = self.run(layer, shape, fast);
        assert_eq!(fallbacks(), before);
        assert_close(&ours, &self.run(layer, shape, burns));
        ours
    }
}

/// Checks `fast` against `forward`.
macro_rules! check {
    ($case:expr, $layer:expr, $shape:expr) => {
        $case.check(&$layer, $shape, |layer, x| layer.fast(x), |layer, x| layer.forward(x))
    };
}

pub(crate) use check;

pub(crate) type Results = Vec<(String, TensorData)>;

pub(crate) fn normal(stream: &mut Stream, len: usize) -> Vec<f32> {
    (0..len).map(|_| stream.normal() as f32).collect()
}

impl View {
    fn of<const D: usize>(self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        let dense = |x: Tensor<D>| Tensor::<D>::from_data(x.into_data(), &Device::flex());
        let x = Tensor::from_data(TensorData::new(values, shape), &Device::flex());
        let padded = |dim| {
            Tensor::cat(vec![x.ones_like(), x.clone(), x.ones_like()], dim)
                .narrow(dim, shape[dim], shape[dim])
        };
        match self {
            Self::Plain => x,
            Self::Transposed => dense(x.swap_dims(0, D - 1)).swap_dims(0, D - 1),
            Self::Flipped => dense(x.flip([0])).flip([0]),
            Self::Offset => padded(0),
            Self::WithGaps => padded(D - 1),
        }
    }

    /// A sum whose gradient is `dy`, and reaches `y` as this kind of view.
    fn weigh<const D: usize>(self, y: Tensor<D>, dy: Tensor<D>) -> Tensor<1> {
        let arrange = |x: Tensor<D>| match self {
            Self::Plain => x,
            Self::Transposed => x.swap_dims(0, D - 1),
            Self::Flipped => x.flip([0]),
            Self::Offset => Tensor::cat(vec![x.zeros_like(), x], 0),
            Self::WithGaps => Tensor::cat(vec![x.zeros_like(), x], D - 1),
        };
        (arrange(y) * Tensor::from_data(arrange(dy).into_data(), &device())).sum()
    }
}

/// Gives the parameters new values, and freezes those whose bits are set.
struct Draw(Stream, u8);

impl ModuleMapper for Draw {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|old| {
            let new = TensorData::new(normal(&mut self.0, old.shape().num_elements()), old.dims());
            let new = Tensor::<D>::from_data(new, &device());
            // A running variance must be positive, and a softmax should not saturate.
            let new = if D == 1 { new.abs() + 0.1 } else { new / (old.dims()[0] as f32).sqrt() };
            self.1 = self.1.rotate_right(1);
            new.set_require_grad(old.is_require_grad() && self.1 & 0x80 == 0)
        })
    }
}

struct Collect(Option<Gradients>, Results);

impl Collect {
    fn take<const D: usize>(&mut self, name: String, tensor: &Tensor<D>) {
        let gradient =
            self.0.as_ref().filter(|_| tensor.is_require_grad()).and_then(|all| tensor.grad(all));
        self.1.extend(gradient.map(|gradient| (name, gradient.into_data())));
    }
}

impl ModuleVisitor for Collect {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.take(format!("the gradient of parameter {}", self.1.len()), &param.val());
    }
}

/// The same elements must be finite, and those must be close, measured by the largest of any result.
#[track_caller]
pub(crate) fn assert_close(ours: &Results, burns: &Results) {
    let layout = |all: &Results| {
        Vec::from_iter(all.iter().map(|(name, data)| (name.clone(), data.shape().clone())))
    };
    assert_eq!(layout(ours), layout(burns));
    let floats = |data: &TensorData| data.as_slice::<f32>().unwrap().to_vec();
    let finite = burns.iter().flat_map(|(_, data)| floats(data)).filter(|x| x.is_finite());
    let tolerance = 2e-5 * finite.fold(1.0, |largest, x| x.abs().max(largest));
    for ((name, ours), (_, burns)) in ours.iter().zip(burns) {
        for (index, (a, b)) in floats(ours).into_iter().zip(floats(burns)).enumerate() {
            let agree = (a - b).abs() <= tolerance || !a.is_finite() && !b.is_finite();
            assert!(agree, "element {index} of {name} is {a}, and Burn's is {b}");
        }
    }
}
