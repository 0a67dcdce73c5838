#include "ranks/cpp/holdings.h"

#include <set>

#include "protocol/constants.h"
#include "ranks/cpp/raw_memory.h"

namespace harness {

Delivery::Delivery(std::vector<at::Tensor> tensors) : targets_(std::move(tensors)) {
  for (at::Tensor& target : targets_) {
    target = byte_view(target);
    data_.push_back(target.clone());
    target.fill_(kPoison);
  }
}

void Delivery::wait(std::chrono::milliseconds /*timeout*/) {
  for (size_t i = 0; i < targets_.size(); ++i) {
    targets_[i].copy_(data_[i]);
    data_[i].fill_(kPoison);
  }
  targets_.clear();
  data_.clear();
}

Held* Holdings::find(const std::string& name) const {
  return states_.contains(name) ? states_.at(name).get() : nullptr;
}

void Holdings::put(const std::string& name, Held held) {
  std::shared_ptr<Held>& slot = states_[name];
  if (!slot) slot = std::make_shared<Held>();
  *slot = std::move(held);
}

void Holdings::alias(const std::string& name, const std::string& existing) {
  states_[name] = states_.at(existing);
}

void Holdings::drop(const std::optional<std::string>& name) {
  std::vector<at::Tensor> dropped;
  std::vector<at::Tensor> kept;
  if (name && !states_.contains(*name)) return;
  for (const auto& [each, held] : states_) {
    collect_local_tensors(held->state, !name || each == *name ? dropped : kept);
  }
  std::set<const c10::StorageImpl*> spared;
  for (const at::Tensor& tensor : kept) spared.insert(tensor.storage().unsafeGetStorageImpl());
  for (const at::Tensor& tensor : dropped) {
    // Memory that a tensor only borrows, as from_blob does, cannot be resized.
    if (!tensor.is_meta() && tensor.storage().resizable() &&
        spared.insert(tensor.storage().unsafeGetStorageImpl()).second) {
      whole_storage(tensor).fill_(kPoison);
    }
  }
  std::erase_if(states_, [&](const auto& entry) { return !name || entry.first == *name; });
}

void Holdings::unsettle(const std::string& name,
                        const std::vector<std::vector<std::vector<Key>>>& tensors) {
  for (const auto& paths : tensors) {
    std::shared_ptr<Delivery> delivery;
    for (const std::vector<Key>& path : paths) {
      shardproof::State* leaf = &at(name);
      for (const Key& key : path) leaf = &leaf->at(key);
      if (!delivery) delivery = std::make_shared<Delivery>(local_tensors(*leaf));
      auto* plain = leaf->get_if<shardproof::Tensor>();
      (plain ? plain->pending : leaf->as<shardproof::ShardedTensor>().pending) = delivery;
    }
    deliveries_.push_back(std::move(delivery));
  }
}

void Holdings::settle() {
  for (const auto& delivery : deliveries_) delivery->wait({});
  deliveries_.clear();
}

}  // namespace harness
