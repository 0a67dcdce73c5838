#include <torch/nn/module.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "shardproof/training.h"
#include "training/dict_reader.h"

namespace shardproof {
namespace {

bool same_bits(const at::Tensor& a, const at::Tensor& b) {
  const auto bytes = [](const at::Tensor& tensor) {
    return tensor.cpu().clone(at::MemoryFormat::Contiguous).view(-1).view(at::kByte);
  };
  return a.is_set_to(b) || bytes(a).equal(bytes(b));
}

}  // namespace

State module_state(const torch::nn::Module& module) {
  Dict state;
  for (const auto& tensors : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : tensors) state.emplace_back(item.key(), Tensor(item.value().detach()));
  }
  return state;
}

void set_module_state(torch::nn::Module& module, const State& state) {
  detail::DictReader entries("set_module_state", "", state);
  const State targets = module_state(module);
  for (const auto& [name, target] : targets.as<Dict>())
    entries.require(std::get<std::string>(name));
  entries.refuse_unread("is not in the module");

  struct Copy {
    std::string name;
    at::Tensor target, source;
  };
  std::vector<Copy> copies;
  std::unordered_map<const void*, size_t> by_address;
  for (const auto& [key, leaf] : targets.as<Dict>()) {
    const auto& name = std::get<std::string>(key);
    const at::Tensor& target = leaf.as<Tensor>().data;
    copies.push_back({name, target, entries.tensor(name, target)});
    const Copy& first =
        copies[by_address.try_emplace(target.const_data_ptr(), copies.size() - 1).first->second];
    if (first.target.is_set_to(target) && !same_bits(first.source, copies.back().source)) {
      entries.fail(ErrorKind::replica_mismatch, name,
                   "is tied to " + first.name + " in the module, and differs from it in the state");
    }
  }
  for (const Copy& copy : copies) copy.target.copy_(copy.source);
}

}  // namespace shardproof
