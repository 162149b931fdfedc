//! The subject on Burn 0.21, and what only that adapter can get wrong.

// Burn's derive macros call it by this name.
use ::burn021 as burn;
use burn::backend::Autodiff;
use burn::module::Param;
use burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Initializer, Linear, LinearConfig,
    LinearLayout,
};
use burn::optim::adaptor::OptimizerAdaptor;
use burn::optim::{Adam, AdamConfig, Sgd, SgdConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use firebox::burn021::{Burn, BurnModel};
use firebox::{Backend as _, HostTensor, Weights};

use crate::Subject;
use crate::pairs::{Pairs, Shape};

#[derive(Module, Debug)]
pub(crate) struct Net<B: Backend> {
    layers: Vec<Linear<B>>,
    norm: BatchNorm<B>,
    dropout: Dropout,
    frozen: Param<Tensor<B, 1>>,
    table: Param<Tensor<B, 2, Int>>,
    mask: Param<Tensor<B, 1, Bool>>,
}

impl<B: Backend> Net<B> {
    fn new(device: &B::Device) -> Self {
        let layers = [
            LinearConfig::new(3, 4).with_bias(false),
            LinearConfig::new(4, 2).with_layout(LinearLayout::Col),
        ];
        Self {
            layers: layers.map(|config| config.init(device)).into(),
            norm: BatchNormConfig::new(4).init(device),
            dropout: DropoutConfig::new(0.25).init(),
            frozen: Param::from_data([2.0], device).set_require_grad(false),
            table: Param::initialized(Default::default(), Tensor::from_data([[4, 5]], device)),
            mask: Param::initialized(Default::default(), Tensor::from_data([false, true], device)),
        }
    }

    fn loss(&self, step: u64, device: &B::Device) -> Tensor<B, 1> {
        let x = Tensor::<B, 2>::random([8, 3], Distribution::Normal(step as f64, 1.0), device);
        let hidden = self.norm.forward(self.layers[0].forward(x).reshape([8, 4, 1]));
        let y = self.layers[1].forward(self.dropout.forward(hidden.reshape([8, 4]))) - 1.0;
        (y.clone() * y).mean() * self.frozen.val()
    }
}

pub(crate) struct OnBackend<B: Backend>(B::Device);

impl<B: Backend> OnBackend<B> {
    pub(crate) fn open() -> Option<Self> {
        firebox_tests::devices::burn021::<B>().map(Self)
    }
}

type WithAdam<B> = BurnModel<B, Net<B>, OptimizerAdaptor<Adam, Net<B>, B>>;

impl<B: Backend> Subject for OnBackend<B> {
    type Model = WithAdam<Autodiff<B>>;

    fn is_exact(&self) -> bool {
        Burn::<B>::new(&self.0).is_cpu()
    }

    fn model(&self, seed: u64) -> Self::Model {
        B::seed(&self.0, seed);
        BurnModel::new(Net::new(&self.0), AdamConfig::new().init()).unwrap()
    }

    fn module_loss(&self, net: &Net<Autodiff<B>>, step: u64) -> Tensor<Autodiff<B>, 1> {
        net.loss(step, &self.0)
    }

    fn draw(&self) -> HostTensor {
        let draws = Tensor::<B, 1>::random([4], Distribution::Default, &self.0);
        Burn::<B>::new(&self.0).read(&draws.into()).unwrap()
    }
}

#[derive(Module, Debug)]
pub(crate) struct Pair<B: Backend> {
    a: Param<Tensor<B, 1>>,
    b: Param<Tensor<B, 1>>,
}

type WithSgd<B> = BurnModel<
    Autodiff<B>,
    Pair<Autodiff<B>>,
    OptimizerAdaptor<Sgd<B>, Pair<Autodiff<B>>, Autodiff<B>>,
>;

impl<B: Backend> Pairs for OnBackend<B> {
    type Pair = WithSgd<B>;

    fn pair(&self, shape: Shape) -> Self::Pair {
        let zero = || Initializer::Zeros.init([1], &self.0);
        let (one, other): (Param<Tensor<Autodiff<B>, 1>>, _) = (zero(), zero());
        let (a, b) = match shape {
            Shape::Tied => (one.clone(), one),
            Shape::FrozenClone => {
                let drawn = one.map(|value| value);
                (drawn.clone().set_require_grad(false), drawn)
            }
            Shape::HalfFrozen => (one, other.set_require_grad(false)),
            Shape::Apart => (one, other),
        };
        BurnModel::new(Pair { a, b }, SgdConfig::new().init()).unwrap()
    }

    fn pair_loss(pair: &Self::Pair, of_a: f64, of_b: f64) -> Tensor<Autodiff<B>, 1> {
        pair.module().a.val() * of_a + pair.module().b.val() * of_b
    }

    fn set_b_trains(pair: &mut Self::Pair, trains: bool) {
        pair.map_module(|Pair { a, b }| Pair { a, b: b.set_require_grad(trains) });
    }
}

#[cfg(feature = "burn021-ndarray")]
mod on_ndarray {
    use firebox::burn021::loader;
    use firebox::{DType, Engine, Limit, Model, Persist};

    use super::burn::backend::NdArray;
    use super::burn::data::dataloader::batcher::Batcher;
    use super::burn::data::dataset::InMemDataset;
    use super::burn::optim;
    use super::burn::optim::momentum::MomentumConfig;
    use super::burn::tensor::FloatDType;
    use super::*;

    fn check(check: impl FnOnce(&OnBackend<NdArray>)) {
        crate::run(OnBackend::open, check);
    }

    #[test]
    fn a_loss_without_a_history_is_an_error() {
        check(|subject| {
            let error = subject.model(0).backward(Tensor::ones([1], &subject.0)).unwrap_err();
            assert!(error.to_string().contains("depend on any trainable parameter"), "{error}");
        });
    }

    #[test]
    fn the_state_of_another_optimizer_is_refused() {
        check(|subject| {
            let mut adam = subject.model(0);
            adam.step(0.1, adam.backward(subject.loss(&adam, 0)).unwrap()).unwrap();
            let sgd = SgdConfig::new().with_momentum(Some(MomentumConfig::new())).init();
            let mut sgd = BurnModel::new(Net::<Autodiff<NdArray>>::new(&subject.0), sgd).unwrap();
            let error = sgd.load(&adam.save().unwrap()).unwrap_err().to_string();
            assert!(error.contains("another optimizer"), "{error}");
        });
    }

    fn check_each_optimizer<B: Backend>(dtype: DType, burns: FloatDType) {
        macro_rules! each {
            ($($case:literal: $config:expr),+) => {$({
                let new = || {
                    let weight = Tensor::<Autodiff<B>, 2>::from_data([[1.0, -2.0], [0.5, 3.0]], &Default::default());
                    BurnModel::<Autodiff<B>, _, _>::new(Param::from_tensor(weight.cast(burns)), $config.init()).unwrap()
                };
                crate::pairs::check_resumes(dtype, $case, new, |model| model.module().val().square().sum());
            })+};
        }
        each!(
            "plain SGD": SgdConfig::new(),
            "SGD": SgdConfig::new().with_momentum(Some(MomentumConfig::new())),
            "Adam": AdamConfig::new(),
            "AdamW": optim::AdamWConfig::new(),
            "AdaGrad": optim::AdaGradConfig::new(),
            "Adan": optim::AdanConfig::new(),
            "Muon": optim::MuonConfig::new(),
            "RMSProp": optim::RmsPropConfig::new()
        );
    }

    #[test]
    fn each_optimizer_resumes_in_each_float_type() {
        check(|_| {
            check_each_optimizer::<NdArray>(DType::F32, FloatDType::F32);
            check_each_optimizer::<NdArray>(DType::F64, FloatDType::F64);
        });
    }

    #[test]
    fn burns_dataset_and_batcher_feed_an_engine() {
        type Batch = Tensor<NdArray, 1, Int>;
        struct Stack;
        impl Batcher<NdArray, i32, Batch> for Stack {
            fn batch(&self, items: Vec<i32>, device: &Device<NdArray>) -> Batch {
                Tensor::from_data(&items[..], device)
            }
        }
        check(|subject| {
            let data = loader(InMemDataset::new(vec![1, 2, 3, 4, 5]), Stack, 2, &subject.0);
            let mut engine = Engine::new(subject.backend(), vec![], |cx, batch: &Batch| {
                cx.user.push(batch.clone().sum().into_scalar());
                Ok(())
            });
            engine.run(data.workers(2), Limit::epochs(1)).unwrap();
            assert_eq!(engine.user(), &[3, 7, 5]);
        });
    }
}
