#include <torch/nn/module.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "shardproof/training.h"
#include "training/optimizer_adapters.h"

namespace shardproof {
namespace {

using detail::DictReader;
using detail::OptimizerAdapter;
using torch::optim::OptimizerParamGroup;

// Finds a parameter's names in the module. A tied parameter has several.
class Names {
 public:
  Names(const torch::nn::Module& module, const char* operation) : operation_(operation) {
    for (const auto& item : module.named_parameters())
      names_[item.value().unsafeGetTensorImpl()].push_back(item.key());
  }

  const std::vector<std::string>& of(const at::Tensor& parameter) const {
    const auto found = names_.find(parameter.unsafeGetTensorImpl());
    if (found != names_.end()) return found->second;
    throw Error(ErrorKind::missing_key,
                c10::str(operation_, ": the optimizer has a parameter of shape ", parameter.sizes(),
                         " that is not the module's"));
  }

 private:
  const char* operation_;
  std::unordered_map<const void*, std::vector<std::string>> names_;
};

// For each of the group's parameters, the keys that its moments may have under `state`.
std::vector<std::vector<std::string>> match_parameters(DictReader& saved,
                                                       const OptimizerParamGroup& group,
                                                       const Names& names) {
  std::vector<std::vector<std::string>> keys;
  std::set<std::string> listed;
  for (const State& item : saved.sequence("params")) {
    if (const auto* number = item.get_if<int64_t>()) {
      keys.push_back({std::to_string(*number)});
    } else if (const auto* name = item.get_if<std::string>()) {
      listed.insert(*name);
    } else {
      saved.fail(ErrorKind::dtype_mismatch, "params", "has an item that is no name or number");
    }
  }
  if (!keys.empty()) {
    if (listed.empty() && keys.size() == group.params().size()) return keys;
    saved.fail(ErrorKind::shape_mismatch, "params",
               c10::str("numbers ", keys.size(), " parameters, and the optimizer's group has ",
                        group.params().size()));
  }
  std::set<std::string> unmatched = listed;
  for (const at::Tensor& parameter : group.params()) {
    const std::vector<std::string>& own = keys.emplace_back(names.of(parameter));
    if (std::ranges::none_of(own, [&](const std::string& name) { return listed.contains(name); })) {
      saved.fail(ErrorKind::missing_key, "params",
                 "lacks " + own[0] + ", which the optimizer's group has");
    }
    for (const std::string& name : own) unmatched.erase(name);
  }
  if (!unmatched.empty()) {
    saved.fail(ErrorKind::unexpected_key, "params",
               "has " + *unmatched.begin() + ", which the optimizer's group lacks");
  }
  return keys;
}

void overlay(Dict& group, const Dict& extras) {
  for (const auto& extra : extras) {
    const auto held = std::ranges::find(group, extra.first, &Dict::value_type::first);
    if (held == group.end()) {
      group.push_back(extra);
    } else {
      held->second = extra.second;
    }
  }
}

}  // namespace

State optimizer_state(const torch::optim::Optimizer& optimizer, const torch::nn::Module& module,
                      const GroupExtras& extras) {
  const OptimizerAdapter& adapter = detail::adapter_for(optimizer, "optimizer_state");
  const Names names(module, "optimizer_state");
  Dict entries;
  List groups;
  for (const OptimizerParamGroup& group : optimizer.param_groups()) {
    List listed;
    for (const at::Tensor& parameter : group.params()) {
      const std::string& name = names.of(parameter)[0];
      listed.emplace_back(name);
      const auto held = optimizer.state().find(parameter.unsafeGetTensorImpl());
      if (held != optimizer.state().end()) {
        entries.emplace_back(name, adapter.describe(*held->second));
      } else if (optimizer.state().empty() && parameter.requires_grad()) {
        if (const auto zeros = adapter.initial_moments(group.options(), parameter))
          entries.emplace_back(name, adapter.describe(*zeros));
      }
    }
    Dict described = adapter.describe(group.options());
    if (groups.size() < extras.size()) overlay(described, extras[groups.size()]);
    described.emplace_back("params", std::move(listed));
    groups.emplace_back(std::move(described));
  }
  return Dict{{"state", std::move(entries)}, {"param_groups", std::move(groups)}};
}

GroupExtras set_optimizer_state(torch::optim::Optimizer& optimizer, const torch::nn::Module& module,
                                const State& state) {
  constexpr const char* kOperation = "set_optimizer_state";
  const OptimizerAdapter& adapter = detail::adapter_for(optimizer, kOperation);
  const Names names(module, kOperation);
  std::vector<OptimizerParamGroup>& groups = optimizer.param_groups();

  DictReader top(kOperation, "", state);
  const std::vector<State>& saved_groups = top.sequence("param_groups");
  const State nothing = Dict();  // PyTorch's checkpoints drop an empty dict.
  const State* saved_entries = top.find("state");
  DictReader entries = top.dict("state", saved_entries != nullptr ? *saved_entries : nothing);
  top.refuse_unread("is no part of an optimizer's state");
  if (saved_groups.size() != groups.size()) {
    top.fail(
        saved_groups.size() < groups.size() ? ErrorKind::missing_key : ErrorKind::unexpected_key,
        "param_groups",
        c10::str("has ", saved_groups.size(), " groups, and the optimizer has ", groups.size()));
  }

  GroupExtras extras;
  std::vector<std::unique_ptr<OptimizerAdapter::Options>> options;
  std::remove_reference_t<decltype(optimizer.state())> moments;
  for (size_t g = 0; g < groups.size(); ++g) {
    DictReader saved = top.dict("param_groups/" + std::to_string(g), saved_groups[g]);
    const auto keys = match_parameters(saved, groups[g], names);
    options.push_back(adapter.read_options(saved));
    extras.push_back(saved.unread());
    for (size_t p = 0; p < keys.size(); ++p) {
      const at::Tensor& parameter = groups[g].params()[p];
      for (const std::string& key : keys[p]) {
        const State* found = entries.find(key);
        if (found == nullptr || (found->get_if<Dict>() != nullptr && found->as<Dict>().empty()))
          continue;
        DictReader entry = entries.dict(key, *found);
        if (auto read = adapter.read_moments(entry, *options[g], parameter)) {
          moments[parameter.unsafeGetTensorImpl()] = std::move(read);
        }
        entry.refuse_unread("is nothing that this optimizer keeps");
      }
    }
  }
  entries.refuse_unread("is in none of the parameter groups");

  for (size_t g = 0; g < groups.size(); ++g) groups[g].set_options(std::move(options[g]));
  optimizer.state() = std::move(moments);
  return extras;
}

}  // namespace shardproof
