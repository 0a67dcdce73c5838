#include "training/optimizer_adapters.h"

#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace shardproof::detail {
namespace {

namespace optim = torch::optim;

at::Tensor copy_of(DictReader& entry, const std::string& key, const at::Tensor& parameter) {
  return at::empty_like(parameter.detach()).copy_(entry.tensor(key, parameter));
}

// Adds the flags that PyTorch's optimizers have and LibTorch's lack. Those that only choose among
// PyTorch's kernels are never read back, so a loaded state keeps them as extras.
void add_common_flags(Dict& group) {
  group.insert(
      group.end(),
      {{"maximize", false}, {"foreach", None()}, {"differentiable", false}, {"fused", None()}});
}

void refuse_maximize(DictReader& group) {
  if (group.flag("maximize", false))
    group.fail(ErrorKind::unsupported, "maximize",
               "is true, and LibTorch's optimizers only minimise");
}

template <class AdamOptions, class AdamState>
class AdamAdapter : public OptimizerAdapter {
  static constexpr bool kDecoupled = std::is_same_v<AdamOptions, optim::AdamWOptions>;

 public:
  Dict describe(const Options& options) const override {
    const auto& own = dynamic_cast<const AdamOptions&>(options);
    Dict group{{"lr", own.lr()},
               {"betas", Tuple{std::get<0>(own.betas()), std::get<1>(own.betas())}},
               {"eps", own.eps()},
               {"weight_decay", own.weight_decay()},
               {"amsgrad", own.amsgrad()},
               {"capturable", false},
               {"decoupled_weight_decay", kDecoupled}};
    add_common_flags(group);
    return group;
  }

  Dict describe(const Moments& moments) const override {
    const auto& own = dynamic_cast<const AdamState&>(moments);
    Dict entry{{"step", Tensor(at::scalar_tensor(own.step(), at::kFloat))},
               {"exp_avg", Tensor(own.exp_avg())},
               {"exp_avg_sq", Tensor(own.exp_avg_sq())}};
    if (own.max_exp_avg_sq().defined())
      entry.emplace_back("max_exp_avg_sq", Tensor(own.max_exp_avg_sq()));
    return entry;
  }

  std::unique_ptr<Moments> initial_moments(const Options& options,
                                           const at::Tensor& parameter) const override {
    const auto zeros = [&] { return at::zeros_like(parameter.detach()); };
    auto moments = std::make_unique<AdamState>();
    moments->step(0).exp_avg(zeros()).exp_avg_sq(zeros());
    if (dynamic_cast<const AdamOptions&>(options).amsgrad()) moments->max_exp_avg_sq(zeros());
    return moments;
  }

  std::unique_ptr<Options> read_options(DictReader& group) const override {
    refuse_maximize(group);
    const std::vector<State>& betas = group.sequence("betas");
    const auto first = betas.size() == 2 ? number_in(betas[0]) : std::nullopt;
    const auto second = betas.size() == 2 ? number_in(betas[1]) : std::nullopt;
    if (!first || !second) group.fail(ErrorKind::dtype_mismatch, "betas", "is not two numbers");
    auto options = std::make_unique<AdamOptions>();
    options->lr(group.number("lr"))
        .betas(std::tuple(*first, *second))
        .eps(group.number("eps"))
        .weight_decay(group.number("weight_decay"))
        .amsgrad(group.flag("amsgrad", false));
    if (group.flag("decoupled_weight_decay", kDecoupled) != kDecoupled &&
        options->weight_decay() != 0) {
      group.fail(ErrorKind::unsupported, "decoupled_weight_decay",
                 kDecoupled ? "is false: the state is an Adam's, and the optimizer an AdamW"
                            : "is true: the state is an AdamW's, and the optimizer an Adam");
    }
    return options;
  }

  std::unique_ptr<Moments> read_moments(DictReader& entry, const Options& options,
                                        const at::Tensor& parameter) const override {
    const double step = entry.number("step");
    if (!(step >= 0 && step < 0x1p62) || step != std::floor(step)) {
      entry.fail(ErrorKind::unsupported, "step",
                 c10::str("is ", step, ", which is no count of steps"));
    }
    auto moments = std::make_unique<AdamState>();
    moments->step(static_cast<int64_t>(step))
        .exp_avg(copy_of(entry, "exp_avg", parameter))
        .exp_avg_sq(copy_of(entry, "exp_avg_sq", parameter));
    if (dynamic_cast<const AdamOptions&>(options).amsgrad()) {
      moments->max_exp_avg_sq(copy_of(entry, "max_exp_avg_sq", parameter));
    }
    return moments;
  }
};

class SgdAdapter : public OptimizerAdapter {
 public:
  Dict describe(const Options& options) const override {
    const auto& own = dynamic_cast<const optim::SGDOptions&>(options);
    Dict group{{"lr", own.lr()},
               {"momentum", own.momentum()},
               {"dampening", own.dampening()},
               {"weight_decay", own.weight_decay()},
               {"nesterov", own.nesterov()}};
    add_common_flags(group);
    return group;
  }

  Dict describe(const Moments& moments) const override {
    return {{"momentum_buffer",
             Tensor(dynamic_cast<const optim::SGDParamState&>(moments).momentum_buffer())}};
  }

  std::unique_ptr<Moments> initial_moments(const Options& options,
                                           const at::Tensor& parameter) const override {
    const auto& own = dynamic_cast<const optim::SGDOptions&>(options);
    if (own.momentum() == 0 || own.dampening() != 0) return nullptr;
    return state_with(at::zeros_like(parameter.detach()));
  }

  std::unique_ptr<Options> read_options(DictReader& group) const override {
    refuse_maximize(group);
    auto options = std::make_unique<optim::SGDOptions>(0);
    options->lr(group.number("lr"))
        .momentum(group.number("momentum"))
        .dampening(group.number("dampening"))
        .weight_decay(group.number("weight_decay"))
        .nesterov(group.flag("nesterov", false));
    return options;
  }

  std::unique_ptr<Moments> read_moments(DictReader& entry, const Options& /*options*/,
                                        const at::Tensor& parameter) const override {
    const State* buffer = entry.find("momentum_buffer");
    if (buffer == nullptr || buffer->get_if<None>() != nullptr) return nullptr;
    return state_with(copy_of(entry, "momentum_buffer", parameter));
  }

 private:
  static std::unique_ptr<Moments> state_with(const at::Tensor& buffer) {
    auto moments = std::make_unique<optim::SGDParamState>();
    moments->momentum_buffer(buffer);
    return moments;
  }
};

}  // namespace

const OptimizerAdapter& adapter_for(const optim::Optimizer& optimizer, const char* operation) {
  static const AdamAdapter<optim::AdamWOptions, optim::AdamWParamState> adamw;
  static const AdamAdapter<optim::AdamOptions, optim::AdamParamState> adam;
  static const SgdAdapter sgd;
  if (dynamic_cast<const optim::AdamW*>(&optimizer) != nullptr) return adamw;
  if (dynamic_cast<const optim::Adam*>(&optimizer) != nullptr) return adam;
  if (dynamic_cast<const optim::SGD*>(&optimizer) != nullptr) return sgd;
  throw Error(ErrorKind::unsupported,
              c10::str(operation, ": the optimizer is a ", c10::demangle(typeid(optimizer).name()),
                       ", not an AdamW, an Adam or an SGD"));
}

}  // namespace shardproof::detail
