#include "ranks/cpp/job.h"

#include <ATen/CPUGeneratorImpl.h>
#include <torch/nn/module.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "protocol/encoding.h"
#include "ranks/cpp/state_builder.h"
#include "shardproof/subject.h"
#include "shardproof/training.h"

namespace harness {
namespace {

using shardproof::Dict;
using shardproof::List;
using shardproof::ShardedTensor;
using shardproof::State;
namespace optim = torch::optim;

constexpr int64_t kFeatures = 11;
constexpr int64_t kWidth = 6;
constexpr int64_t kBatch = 4;
constexpr double kDropout = 0.25;

// The small model that every job trains.
class Network : public torch::nn::Module {
 public:
  Network(const Json& values, bool tied, at::Device device) {
    const auto initial = [&](const char* name, at::IntArrayRef shape) {
      return at::tensor(values.at(name).get<std::vector<float>>()).view(shape).to(device).clone();
    };
    const auto layer = [&](const char* name) {
      return register_module(name, std::make_shared<Module>());
    };
    embed_ =
        layer("embed")->register_parameter("weight", initial("embed.weight", {kFeatures, kWidth}));
    const auto hidden = layer("hidden");
    weight_ = hidden->register_parameter("weight", initial("hidden.weight", {kWidth, kWidth}));
    bias_ = hidden->register_parameter("bias", initial("hidden.bias", {kWidth}));
    const auto head = layer("head");
    if (tied) head->register_parameter("weight", embed_);
    head_bias_ = head->register_parameter("bias", initial("head.bias", {kFeatures}));
    register_parameter("spare", initial("spare", {3}));
    center_ = register_buffer("center", initial("center", {kWidth}));
  }

  at::Tensor loss(int64_t position, int member, int64_t dropout_seed) const {
    const auto generator = at::detail::createCPUGenerator(dropout_seed + member);
    const at::Tensor kept = at::rand({kBatch, kWidth}, generator).ge(kDropout).to(center_.device());
    const at::Tensor phase =
        at::arange(kBatch * kFeatures, center_.options()).view({kBatch, kFeatures}) * 0.37 +
        (1.3 * static_cast<double>(position) + 0.71 * member);
    const at::Tensor hidden =
        at::linear(phase.sin().matmul(embed_).tanh() - center_, weight_, bias_).tanh() * kept /
        (1 - kDropout);
    return (at::linear(hidden, embed_, head_bias_) - (phase * 1.7).cos()).square().mean();
  }

  void move_center(int64_t position) {
    center_.mul_(0.9).add_(0.01 * static_cast<double>(position % 7 + 1));
  }

 private:
  at::Tensor embed_, weight_, bias_, head_bias_, center_;
};

std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& kind, const Network& network,
                                                 const State& described) {
  const auto parameters = network.named_parameters();
  std::vector<optim::OptimizerParamGroup> groups;
  for (const State& group : described.as<List>()) {
    std::vector<at::Tensor> members;
    for (const State& name : group.at("params").as<List>())
      members.push_back(parameters[name.as<std::string>()]);
    groups.emplace_back(std::move(members));
  }
  if (kind == "adamw") return std::make_unique<optim::AdamW>(groups);
  if (kind == "adam") return std::make_unique<optim::Adam>(groups);
  return std::make_unique<optim::SGD>(groups, optim::SGDOptions(0));
}

// Replaces each tensor in `dict` and its nested dicts with the result of `make`. If `copies` is
// true, `make` gets a clone of each tensor. Otherwise it gets the tensor itself, and tied tensors
// in the same dict share one result, so they stay tied.
void replace_tensors(Dict& dict, bool copies,
                     const std::function<State(const shardproof::Key&, const at::Tensor&)>& make) {
  std::vector<std::pair<at::Tensor, State>> made;
  for (auto& [key, value] : dict) {
    if (auto* inner = value.get_if<Dict>()) replace_tensors(*inner, copies, make);
    if (value.get_if<shardproof::Tensor>() == nullptr) continue;
    const at::Tensor live = value.as<shardproof::Tensor>().data;
    const at::Tensor data = copies ? live.clone() : live;
    auto found =
        std::ranges::find_if(made, [&](const auto& each) { return each.first.is_alias_of(data); });
    if (found == made.end()) found = made.emplace(found, data, make(key, data));
    value = found->second;
  }
}

class DataParallelJob : public Job {
 public:
  DataParallelJob(const Json& request, shardproof::Group group, at::Device device)
      : group_(std::move(group)),
        member_(static_cast<int>(std::ranges::find(group_.ranks(), group_.rank()) -
                                 group_.ranks().begin())),
        parallel_(request.at("parallel")),
        owners_(request.at("owners").get<std::map<std::string, int>>()),
        gamma_(request.at("gamma")),
        dropout_seed_(request.at("dropout_seed")),
        network_(request.at("values"), request.at("tied"), device) {
    const State groups = to_state(request.at("groups").get<Node>());
    optimizer_ = make_optimizer(request.at("optimizer"), network_, groups);
    extras_ = set_optimizer_state(*optimizer_, network_, Dict{{"param_groups", groups}});
    for (const Json& name : request.at("frozen")) DataParallelJob::freeze(name);
    if (request.at("scheduler")) DataParallelJob::attach_scheduler();
  }

  void train(int64_t steps) override {
    for (int64_t i = 0; i < steps; ++i) {
      backward();
      optimizer_->step();
      if (parallel_ == "zero") share_parameters();
      network_.zero_grad();
      network_.move_center(position_++);
      dropout_seed_ = dropout_seed_ * 48'271 % INT32_MAX;
      if (schedule_) set_epoch(schedule_->epoch + 1);
    }
  }

  // Leaves the mean of the ranks' gradients on the parameters that this rank updates.
  void backward() override {
    network_.zero_grad();
    network_.loss(position_, member_, dropout_seed_).backward();
    const auto parameters = network_.named_parameters();
    Dict terms;
    for (const auto& [name, owner] : owners_) {
      const at::Tensor& gradient = parameters[name].grad();
      if (!gradient.defined()) continue;
      terms.emplace_back(name, ShardedTensor::on_mesh(gradient / members(), gradient.sizes().vec(),
                                                      {shardproof::placement::Partial()}, place()));
    }
    const State sums = gather(terms, group_);
    for (const auto& [key, sum] : sums.as<Dict>()) {
      const auto& name = std::get<std::string>(key);
      parameters[name].mutable_grad() =
          updates(name) ? sum.as<shardproof::Tensor>().data : at::Tensor();
    }
  }

  void freeze(const std::string& parameter) override {
    network_.named_parameters()[parameter].set_requires_grad(false);
  }

  void attach_scheduler() override {
    schedule_ = Schedule{};
    for (size_t i = 0; i < extras_.size(); ++i) {
      if (std::ranges::count(extras_[i], shardproof::Key("initial_lr"), &Dict::value_type::first) ==
          0) {
        extras_[i].emplace_back("initial_lr", optimizer_->param_groups()[i].options().get_lr());
      }
      schedule_->base_lrs.push_back(State(extras_[i]).at("initial_lr"));
    }
    set_epoch(position_);
  }

  State state() const override { return make_state(false); }
  State copy_of_state() const override { return make_state(true); }

  void set_state(const State& state) override {
    State whole = parallel_.starts_with("fsdp") ? gather(state, group_) : local(state);
    for (auto& [key, value] : whole.at("optim").as<Dict>()) {
      if (key == shardproof::Key("state")) keep_own(value.as<Dict>());
    }
    set_module_state(network_, whole.at("model"));
    extras_ = set_optimizer_state(*optimizer_, network_, whole.at("optim"));
    position_ = whole.at("data").at("position").as<int64_t>();
    dropout_seed_ = whole.at("rng").at("seed").as<int64_t>();
    if (schedule_)
      schedule_ = {whole.at("sched").at("last_epoch").as<int64_t>(),
                   whole.at("sched").at("base_lrs").as<List>()};
  }

 private:
  struct Schedule {
    int64_t epoch = 0;
    List base_lrs;
  };

  int64_t members() const { return std::ssize(group_.ranks()); }
  shardproof::MeshPosition place() const { return {{members()}, {member_}}; }
  bool updates(const std::string& name) const {
    return parallel_ != "zero" || owners_.at(name) == member_;
  }

  void keep_own(Dict& entries) const {
    std::erase_if(entries,
                  [&](const auto& entry) { return !updates(std::get<std::string>(entry.first)); });
  }

  void set_epoch(int64_t epoch) {
    Schedule& schedule = schedule_.value();
    schedule.epoch = epoch;
    for (size_t i = 0; i < schedule.base_lrs.size(); ++i) {
      optimizer_->param_groups()[i].options().set_lr(schedule.base_lrs[i].as<double>() *
                                                     std::pow(gamma_, static_cast<double>(epoch)));
    }
  }

  // Copies every parameter from the rank that owns it to all the others, as ZeRO does after a step.
  void share_parameters() {
    const State own = shardproof::module_state(network_);
    Dict parts;
    for (const auto& [name, owner] : owners_) {
      const at::Tensor& data = own.at(name).as<shardproof::Tensor>().data;
      std::vector<std::pair<shardproof::Shape, at::Tensor>> shards;
      if (owner == member_) shards.emplace_back(std::vector<int64_t>(data.dim()), data);
      parts.emplace_back(
          name, ShardedTensor::from_shards(shards, data.sizes().vec(), at::kFloat, data.device()));
    }
    const State whole = gather(parts, group_);
    for (const auto& [name, value] : whole.as<Dict>()) {
      own.at(name).as<shardproof::Tensor>().data.copy_(value.as<shardproof::Tensor>().data);
    }
  }

  // Returns this rank's part of the job's state, with cloned tensors if `copies` is true.
  State make_state(bool copies) const {
    State optim = optimizer_state(*optimizer_, network_, extras_);
    keep_own(optim.at("state").as<Dict>());
    Dict state{{"model", shardproof::module_state(network_)},
               {"optim", std::move(optim)},
               {"data", Dict{{"position", position_}}},
               {"rng", Dict{{"seed", dropout_seed_}}}};
    if (schedule_)
      state.emplace_back("sched",
                         Dict{{"last_epoch", schedule_->epoch}, {"base_lrs", schedule_->base_lrs}});
    replace_tensors(
        state, copies, [&](const shardproof::Key& key, const at::Tensor& data) -> State {
          if (!parallel_.starts_with("fsdp") || data.dim() == 0 || key == shardproof::Key("center"))
            return shardproof::Tensor(data);
          const int64_t rows = (data.size(0) + members() - 1) / members();
          return ShardedTensor::on_mesh(data.slice(0, member_ * rows, (member_ + 1) * rows),
                                        data.sizes().vec(), {shardproof::placement::Shard{0}},
                                        place());
        });
    return state;
  }

  shardproof::Group group_;
  int member_;
  std::string parallel_;
  std::map<std::string, int> owners_;
  double gamma_;
  int64_t dropout_seed_;
  Network network_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  shardproof::GroupExtras extras_;
  std::optional<Schedule> schedule_;
  int64_t position_ = 0;
};

}  // namespace

std::unique_ptr<Job> make_job(const Json& request, const shardproof::Group& group,
                              at::Device device) {
  if (!device.is_cpu() && !device.is_cuda())
    throw shardproof::NotImplemented("the stand-in device cannot train");
  return std::make_unique<DataParallelJob>(request, group, device);
}

}  // namespace harness
