//! The subject on Burn 0.22, and what only that adapter can get wrong.

use burn::module::Param;
use burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Initializer, Linear, LinearConfig,
    LinearLayout,
};
use burn::optim::{AdamConfig, SgdConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use firebox::burn::{Burn, BurnModel};
use firebox::{Backend, HostTensor, Weights};

use crate::Subject;
use crate::pairs::{Pairs, Shape};

#[derive(Module, Debug)]
pub(crate) struct Net {
    layers: Vec<Linear>,
    norm: BatchNorm,
    dropout: Dropout,
    frozen: Param<Tensor<1>>,
    table: Param<Tensor<2, Int>>,
    mask: Param<Tensor<1, Bool>>,
}

impl Net {
    pub(crate) fn new(device: &Device) -> Self {
        let first = LinearConfig::new(3, 4).with_bias(false).init(device);
        let second = LinearConfig::new(4, 2).with_layout(LinearLayout::Col).init(device);
        Self {
            layers: vec![first, second],
            norm: BatchNormConfig::new(4).init(device),
            dropout: DropoutConfig::new(0.25).init(),
            frozen: Param::from_data([2.0], device).set_require_grad(false),
            table: Param::initialized(Default::default(), Tensor::from_data([[4, 5]], device)),
            mask: Param::initialized(Default::default(), Tensor::from_data([false, true], device)),
        }
    }
}

pub(crate) struct OnDevice(pub(crate) Device);

impl OnDevice {
    pub(crate) fn open(name: &str) -> Option<Self> {
        Some(Self(firebox_tests::devices::burn(name)?.autodiff()))
    }
}

impl Subject for OnDevice {
    type Model = BurnModel<Net>;

    fn is_exact(&self) -> bool {
        Burn::new(&self.0).is_cpu()
    }

    fn model(&self, seed: u64) -> Self::Model {
        self.0.seed(seed);
        BurnModel::new(Net::new(&self.0), AdamConfig::new().init()).unwrap()
    }

    fn module_loss(&self, net: &Net, step: u64) -> Tensor<1> {
        let x = Tensor::<2>::random([8, 3], Distribution::Normal(step as f64, 1.0), &self.0);
        let hidden = net.norm.forward(net.layers[0].forward(x).reshape([8, 4, 1])).reshape([8, 4]);
        let y = net.layers[1].forward(net.dropout.forward(hidden)).sub_scalar(1.0);
        (y.clone() * y).mean() * net.frozen.val()
    }

    fn draw(&self) -> HostTensor {
        let draws = Tensor::<1>::random([4], Distribution::Default, &self.0);
        Burn::new(&self.0).read(&draws.into()).unwrap()
    }
}

#[derive(Module, Debug)]
pub(crate) struct Pair {
    a: Param<Tensor<1>>,
    b: Param<Tensor<1>>,
}

impl Pairs for OnDevice {
    type Pair = BurnModel<Pair>;

    fn pair(&self, shape: Shape) -> Self::Pair {
        let zero = || Initializer::Zeros.init([1], &self.0);
        let (one, other): (Param<Tensor<1>>, _) = (zero(), zero());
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

    fn pair_loss(pair: &Self::Pair, of_a: f64, of_b: f64) -> Tensor<1> {
        pair.module().a.val() * of_a + pair.module().b.val() * of_b
    }

    fn set_b_trains(pair: &mut Self::Pair, trains: bool) {
        pair.map_module(|Pair { a, b }| Pair { a, b: b.set_require_grad(trains) });
    }
}

#[cfg(feature = "flex")]
mod on_flex {
    use burn::data::dataloader::batcher::Batcher;
    use burn::data::dataset::InMemDataset;
    use burn::module::{Lora, ParamGroup};
    use burn::optim::momentum::MomentumConfig;
    use burn::optim::{self, GradientsParams, ModuleOptimizer, lr_scheduler};
    use burn::tensor::FloatDType;
    use firebox::burn::{BurnTensor, loader};
    use firebox::{DType, Engine, Learner, Limit, Model, Persist, schedule};

    use super::*;

    fn check(check: impl FnOnce(&OnDevice)) {
        crate::run(|| OnDevice::open("flex"), check);
    }

    fn step(subject: &OnDevice, model: &mut BurnModel<Net>) {
        subject.0.seed(5);
        model.step(0.1, model.backward(subject.loss(model, 0)).unwrap()).unwrap();
    }

    #[test]
    fn paths_name_fields_and_indices() {
        check(|subject| {
            let weights = subject.model(0).weights().unwrap();
            assert_eq!(
                Vec::from_iter(weights.into_keys()).join(" "),
                "frozen layers.0.weight layers.1.bias layers.1.weight mask norm.beta norm.gamma \
                 norm.running_mean norm.running_var table"
            );
        });
    }

    #[test]
    fn a_tensor_comes_back_at_its_rank_and_kind_only() {
        let transposed = Tensor::<2>::from_data([[1.0, 2.0, 3.0]; 2], &Device::flex()).transpose();
        let (erased, backend) = (BurnTensor::from(transposed.clone()), Burn::new(&Device::flex()));
        let read = backend.read(&erased).unwrap();
        assert_eq!(read.to_f64s(), [1.0, 1.0, 2.0, 2.0, 3.0, 3.0]);
        for erased in [erased, backend.upload(&read).unwrap()] {
            assert_eq!(erased.to_tensor::<2, Float>().unwrap().to_data(), transposed.to_data());
            assert!(erased.to_tensor::<1, Float>().is_err());
            assert!(erased.to_tensor::<2, Int>().is_err());
        }
    }

    #[test]
    fn misuse_is_an_error_with_the_remedy() {
        check(|subject| {
            let error = BurnModel::new(Net::new(&Device::flex()), AdamConfig::new().init());
            assert!(error.unwrap_err().to_string().contains("device.autodiff()"));
            let model = subject.model(0);
            let error = model.backward(Tensor::ones([1], &subject.0)).unwrap_err();
            assert!(error.to_string().contains("does not depend"));
            let error = model.backward(model.module().norm.gamma.val()).unwrap_err();
            assert!(error.to_string().contains("one number, not 4"));
        });
    }

    #[test]
    fn the_state_of_another_optimizer_is_refused() {
        check(|subject| {
            let mut adam = subject.model(0);
            step(subject, &mut adam);
            let sgd = SgdConfig::new().with_momentum(Some(MomentumConfig::new())).init();
            let mut sgd = BurnModel::new(Net::new(&subject.0), sgd).unwrap();
            let before = sgd.save().unwrap();
            let error = sgd.load(&adam.save().unwrap()).unwrap_err().to_string();
            assert!(error.contains("another optimizer"), "{error}");
            assert_eq!(sgd.save().unwrap(), before);
        });
    }

    #[test]
    fn a_group_chosen_by_id_keeps_its_optimizer_after_a_load() {
        check(|subject| {
            let [mut saved, mut loaded] = [(); 2].map(|()| {
                let net = Net::new(&subject.0);
                let group = ParamGroup::from_ids(vec![net.norm.gamma.id]);
                let sgd = SgdConfig::new().with_momentum(Some(MomentumConfig::new())).build();
                BurnModel::new(net, AdamConfig::new().init().with_group(group, sgd, None)).unwrap()
            });
            step(subject, &mut saved);
            loaded.load(&saved.save().unwrap()).unwrap();
            step(subject, &mut saved);
            step(subject, &mut loaded);
            assert_eq!(loaded.save().unwrap(), saved.save().unwrap());
        });
    }

    #[test]
    fn lora_adapters_train_and_load() {
        check(|subject| {
            let [mut saved, mut loaded] = [(); 2].map(|()| {
                let net = Net::new(&subject.0).apply_lora(Lora::new(2, 4.0));
                BurnModel::new(net, AdamConfig::new().init()).unwrap()
            });
            let before = saved.read_weights().unwrap();
            step(subject, &mut saved);
            loaded.load(&saved.save().unwrap()).unwrap();
            step(subject, &mut saved);
            step(subject, &mut loaded);
            let after = saved.read_weights().unwrap();
            assert_eq!(loaded.read_weights().unwrap(), after);
            assert_eq!(after["layers.0.weight"], before["layers.0.weight"]);
            assert!(saved.trainable().iter().any(|path| after[path] != before[path]));
        });
    }

    #[test]
    fn each_optimizer_resumes_in_each_float_type() {
        let momentum = Some(MomentumConfig::new());
        let optimizers: [(_, ModuleOptimizer); 12] = [
            ("plain SGD", SgdConfig::new().init()),
            ("SGD", SgdConfig::new().with_momentum(momentum).init()),
            ("Adam", AdamConfig::new().with_amsgrad(true).init()),
            ("fused Adam", firebox::burn::fused_adam(&AdamConfig::new())),
            ("AdamW", optim::AdamWConfig::new().init()),
            ("AdaGrad", optim::AdaGradConfig::new().init()),
            ("Adafactor", optim::AdafactorConfig::new().init()),
            ("Adan", optim::AdanConfig::new().init()),
            ("Lamb", optim::LambConfig::new().init()),
            ("Lion", optim::LionConfig::new().init()),
            ("Muon", optim::MuonConfig::new().init()),
            ("RMSProp", optim::RmsPropConfig::new().with_centered(true).init()),
        ];
        check(|subject| {
            for (dtype, burns) in [
                (DType::F32, FloatDType::F32),
                (DType::F16, FloatDType::F16),
                (DType::BF16, FloatDType::BF16),
                (DType::F64, FloatDType::F64),
            ] {
                for (case, optimizer) in &optimizers {
                    let new = || {
                        let weight = Tensor::<2>::from_data([[1.0, -2.0], [0.5, 3.0]], &subject.0);
                        BurnModel::new(Param::from_tensor(weight.cast(burns)), optimizer.clone())
                            .unwrap()
                    };
                    crate::pairs::check_resumes(dtype, case, new, |model| {
                        model.module().val().square().sum()
                    });
                }
            }
        });
    }

    #[test]
    fn steps_are_burns_own_with_groups_by_path_and_state_from_before() {
        check(|subject| {
            let by_path = ParamGroup::from_predicate("layers.1");
            let mut optimizer =
                AdamConfig::new().init().with_group(by_path, SgdConfig::new().build(), None);
            let bare_step = |optimizer: &mut ModuleOptimizer, net: Net| {
                subject.0.seed(5);
                let gradients = subject.module_loss(&net, 0).backward();
                let gradients = GradientsParams::from_grads(gradients, &net);
                optimizer.step(0.1, net, gradients)
            };
            let net = bare_step(&mut optimizer, subject.model(0).into_module());
            let mut model = BurnModel::new(net.valid().train(), optimizer.clone()).unwrap();
            let net = bare_step(&mut optimizer, model.module().valid().train());
            step(subject, &mut model);
            let bare = firebox::burn::BurnModule::new(net).unwrap();
            assert_eq!(model.read_weights().unwrap(), bare.read_weights().unwrap());
        });
    }

    #[test]
    fn a_load_freezes_dropout_and_statistics_as_the_saved_run_had() {
        check(|subject| {
            let [mut saved, mut loaded] = [0, 0].map(|seed| subject.model(seed));
            step(subject, &mut saved);
            saved.map_module(|net| Net {
                norm: net.norm.freeze(),
                dropout: net.dropout.freeze(),
                ..net
            });
            loaded.load(&saved.save().unwrap()).unwrap();
            step(subject, &mut saved);
            step(subject, &mut loaded);
            assert_eq!(loaded.read_weights().unwrap(), saved.read_weights().unwrap());
        });
    }

    #[test]
    fn a_very_long_sum_of_squares_repeats() {
        let backend = Burn::new(&Device::flex());
        let long = Tensor::<1, Int>::arange(0..1 << 24, backend.device()).float().sin().into();
        let sum = || backend.read(&backend.sum_squares(&[BurnTensor::clone(&long)]).unwrap());
        let first = sum().unwrap();
        assert!((first.to_scalar().unwrap() / f64::from(1 << 23) - 1.0).abs() < 1e-2);
        assert!((0..8).all(|_| sum().unwrap() == first));
    }

    #[test]
    fn burns_schedulers_drive_a_learner() {
        check(|subject| {
            let halving = lr_scheduler::exponential::ExponentialLrSchedulerConfig::new(0.4, 0.5);
            let rate = schedule::stepped(halving.init().unwrap(), |rates| rates.step().base());
            let mut learner = Learner::new(subject.model(0), rate);
            for expected in [0.4, 0.2, 0.1] {
                learner.optimize(subject.loss(learner.model(), 0)).unwrap();
                assert_eq!(learner.learning_rate(), Some(expected));
            }
        });
    }

    #[test]
    fn burns_dataset_and_batcher_feed_an_engine() {
        struct Stack;
        impl Batcher<i32, Tensor<1, Int>> for Stack {
            fn batch(&self, items: Vec<i32>, device: &Device) -> Tensor<1, Int> {
                Tensor::from_data(&items[..], device)
            }
        }
        check(|subject| {
            let data = loader(InMemDataset::new(vec![1, 2, 3, 4, 5]), Stack, 2, &subject.0);
            let mut engine =
                Engine::new(subject.backend(), vec![], |cx, batch: &Tensor<1, Int>| {
                    cx.user.push(batch.clone().sum().into_scalar::<i32>());
                    Ok(())
                });
            engine.run(data.workers(2), Limit::epochs(1)).unwrap();
            assert_eq!(engine.user(), &[3, 7, 5]);
        });
    }
}
