#include "shardproof/training.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include "tests/ranks.h"

namespace shardproof {
namespace {

namespace nn = torch::nn;
namespace optim = torch::optim;
using enum ErrorKind;

// The network of PyTorch's sample checkpoints, with weights of its own.
struct Trainer {
  using Make = std::function<std::unique_ptr<optim::Optimizer>(std::vector<at::Tensor>)>;

  explicit Trainer(const Make& make) : optimizer(make(model->parameters())) {}

  void train(int steps) {
    for (int i = 0; i < steps; ++i) {
      optimizer->zero_grad();
      model->forward(at::arange(24.0).view({4, 6}).sin()).square().mean().backward();
      optimizer->step();
    }
  }

  State state() const { return optimizer_state(*optimizer, *model); }
  GroupExtras set(const State& state) const {
    return set_optimizer_state(*optimizer, *model.ptr(), state);
  }
  void resume(const Trainer& other, const State& state) {
    set_module_state(*model, module_state(*other.model));
    set(state);
  }
  bool has_weights_of(const Trainer& other) const {
    return std::ranges::equal(model->parameters(), other.model->parameters(),
                              [](const at::Tensor& a, const at::Tensor& b) { return a.equal(b); });
  }
  double lr() const { return optimizer->param_groups()[0].options().get_lr(); }

  nn::Sequential model{nn::Linear(6, 12), nn::ReLU(), nn::Linear(12, 5)};
  std::unique_ptr<optim::Optimizer> optimizer;
};

template <class Optimizer, class Options>
Trainer::Make maker(const Options& options) {
  return [options](std::vector<at::Tensor> parameters) {
    return std::make_unique<Optimizer>(std::move(parameters), options);
  };
}

Trainer::Make adamw(double lr = 0.01) {
  return maker<optim::AdamW>(optim::AdamWOptions(lr));
}

void erase(State& dict, const Key& key) {
  std::erase_if(dict.as<Dict>(), [&](const auto& entry) { return entry.first == key; });
}

TEST(Training, RestoresPyTorchsJobs) {
  for (const char* job : {"torch-2.14.1/train_fsdp2", "torch-2.10.0/train_fsdp2_tp"}) {
    SCOPED_TRACE(job);
    State saved;
    on_ranks({0}, [&](const Group& group) {
      saved =
          load(std::filesystem::path(SHARDPROOF_TESTS_DIR) / "data" / job / "checkpoint", group);
    });
    Trainer trainer(adamw(1));
    set_module_state(*trainer.model, saved.at("model"));
    const GroupExtras extras = trainer.set(saved.at("optim"));

    EXPECT_EQ(trainer.lr(), 0.005);
    for (const auto& item : trainer.model->named_parameters()) {
      const State& entry = saved.at("optim").at("state").at(item.key());
      const auto& moments = dynamic_cast<optim::AdamWParamState&>(
          *trainer.optimizer->state().at(item.value().unsafeGetTensorImpl()));
      EXPECT_TRUE(item.value().equal(data_of(saved.at("model").at(item.key()))));
      EXPECT_EQ(moments.step(), 3);
      EXPECT_TRUE(moments.exp_avg().equal(data_of(entry.at("exp_avg"))));
      EXPECT_TRUE(moments.exp_avg_sq().equal(data_of(entry.at("exp_avg_sq"))));
    }
    const State again = optimizer_state(*trainer.optimizer, *trainer.model, extras);
    EXPECT_EQ(again.at("param_groups").at(0).at("initial_lr").as<double>(), 0.01);
  }
}

TEST(Training, ResumesExactlyWithEveryOption) {
  const std::vector<std::pair<Trainer::Make, Trainer::Make>> pairs = {
      {maker<optim::AdamW>(
           optim::AdamWOptions(0.02).amsgrad(true).betas({0.8, 0.7}).eps(1e-3).weight_decay(0.3)),
       adamw()},
      {maker<optim::Adam>(optim::AdamOptions(0.02).weight_decay(0.1)),
       maker<optim::Adam>(optim::AdamOptions())},
      {maker<optim::SGD>(optim::SGDOptions(0.1).momentum(0.9).nesterov(true)),
       maker<optim::SGD>(optim::SGDOptions(1))},
      {maker<optim::SGD>(optim::SGDOptions(0.1).momentum(0.9).dampening(0.5)),
       maker<optim::SGD>(optim::SGDOptions(1))},
      {maker<optim::SGD>(optim::SGDOptions(0.1)),
       maker<optim::SGD>(optim::SGDOptions(1).momentum(0.5))}};
  for (const auto& [make, make_other] : pairs) {
    for (const int steps_before : {0, 3}) {
      Trainer unbroken(make);
      Trainer resumed(make_other);
      unbroken.train(steps_before);
      resumed.train(1);
      resumed.resume(unbroken, unbroken.state());
      unbroken.train(3);
      EXPECT_FALSE(resumed.has_weights_of(unbroken));
      resumed.train(3);
      EXPECT_TRUE(resumed.has_weights_of(unbroken));
    }
  }
}

TEST(Training, TakesNumberedParameters) {
  Trainer unbroken(adamw());
  unbroken.train(2);
  State state = unbroken.state();
  for (int64_t i = 0; i < 4; ++i) {
    state.at("state").as<Dict>()[i].first = i % 2 == 0 ? Key(i) : Key(std::to_string(i));
    state.at("param_groups").at(0).at("params").at(i) = i;
  }
  Trainer resumed(adamw());
  resumed.resume(unbroken, state);
  unbroken.train(1);
  resumed.train(1);
  EXPECT_TRUE(resumed.has_weights_of(unbroken));
}

TEST(Training, AFreshOptimizerIsATemplateAndStaysFresh) {
  const Trainer trainer(adamw());
  EXPECT_EQ(trainer.state().at("state").at("2.weight").at("exp_avg").as<Tensor>().data.numel(), 60);
  EXPECT_TRUE(trainer.optimizer->state().empty());
}

TEST(Training, RefusesAnOptimizerStateThatDoesNotFit) {
  Trainer source(adamw(0.5));
  source.train(1);
  const Trainer target(adamw());
  const auto refuses = [&](ErrorKind kind, const std::string& text,
                           const std::function<void(State&)>& spoil) {
    State state = source.state();
    spoil(state);
    EXPECT_TRUE(fails(kind, text, [&] { target.set(state); }));
    EXPECT_EQ(target.lr(), 0.01);
    EXPECT_TRUE(target.optimizer->state().empty());
  };
  const auto group = [](State& state) -> State& { return state.at("param_groups").at(0); };
  const auto last = [](State& state) -> State& { return state.at("state").at("2.bias"); };
  refuses(missing_key, "param_groups/0/lr", [&](State& s) { erase(group(s), "lr"); });
  refuses(missing_key, "lacks 0.weight",
          [&](State& s) { group(s).at("params").at(0) = std::string("x"); });
  refuses(missing_key, "state/2.bias/exp_avg_sq", [&](State& s) { erase(last(s), "exp_avg_sq"); });
  refuses(unexpected_key, "state/x", [&](State& s) { s.at("state").as<Dict>()[3].first = "x"; });
  refuses(unexpected_key, "has 2 groups",
          [&](State& s) { s.at("param_groups").as<List>().emplace_back(Dict()); });
  refuses(shape_mismatch, "[4] in the state",
          [&](State& s) { last(s).at("exp_avg") = Tensor(at::zeros({4})); });
  refuses(dtype_mismatch, "Double",
          [&](State& s) { last(s).at("exp_avg") = Tensor(at::zeros({5}, at::kDouble)); });
  refuses(unsupported, "maximize", [&](State& s) { group(s).at("maximize") = true; });
  refuses(unsupported, "an Adam's",
          [&](State& s) { group(s).at("decoupled_weight_decay") = false; });
  refuses(unsupported, "no count", [&](State& s) { last(s).at("step") = 1.5; });
  EXPECT_TRUE(fails(unsupported, "RMSprop",
                    [] { Trainer(maker<optim::RMSprop>(optim::RMSpropOptions())).state(); }));
}

TEST(Training, RefusesAModuleStateThatDoesNotFit) {
  nn::Module module;
  const at::Tensor tied = module.register_parameter("a", at::zeros({2}));
  module.register_parameter("b", tied);
  const auto set = [&](Dict state) {
    return [&module, state = std::move(state)] { set_module_state(module, state); };
  };
  const Tensor ones = at::ones({2});
  EXPECT_TRUE(fails(missing_key, "b is not", set({{"a", ones}})));
  EXPECT_TRUE(fails(unexpected_key, "c is not", set({{"a", ones}, {"b", ones}, {"c", ones}})));
  EXPECT_TRUE(
      fails(replica_mismatch, "b is tied to a", set({{"a", ones}, {"b", Tensor(at::zeros({2}))}})));
  EXPECT_EQ(tied.sum().item<float>(), 0);
  set({{"a", ones}, {"b", Tensor(at::ones({2}))}})();
  EXPECT_EQ(tied.sum().item<float>(), 2);
}

}  // namespace
}  // namespace shardproof
