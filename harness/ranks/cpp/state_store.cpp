#include "ranks/cpp/state_store.h"

#include <set>

#include "protocol/constants.h"
#include "ranks/cpp/raw_memory.h"

namespace harness {

PendingCollective::PendingCollective(std::vector<at::Tensor> tensors)
    : targets_(std::move(tensors)) {
  for (at::Tensor& target : targets_) {
    target = byte_view(target);
    data_.push_back(target.clone());
    target.fill_(kPoison);
  }
}

void PendingCollective::wait(std::chrono::milliseconds /*timeout*/) {
  for (size_t i = 0; i < targets_.size(); ++i) {
    targets_[i].copy_(data_[i]);
    data_[i].fill_(kPoison);
  }
  targets_.clear();
  data_.clear();
}

StoredState* StateStore::find(const std::string& name) const {
  return states_.contains(name) ? states_.at(name).get() : nullptr;
}

void StateStore::put(const std::string& name, StoredState stored) {
  std::shared_ptr<StoredState>& slot = states_[name];
  if (!slot) slot = std::make_shared<StoredState>();
  *slot = std::move(stored);
}

void StateStore::alias(const std::string& name, const std::string& existing) {
  states_[name] = states_.at(existing);
}

void StateStore::drop(const std::optional<std::string>& name) {
  std::vector<at::Tensor> dropped;
  std::vector<at::Tensor> kept;
  if (name && !states_.contains(*name)) return;
  for (const auto& [each, stored] : states_) {
    collect_local_tensors(stored->state, !name || each == *name ? dropped : kept);
  }
  std::set<const c10::StorageImpl*> spared;
  for (const at::Tensor& tensor : kept) spared.insert(tensor.storage().unsafeGetStorageImpl());
  for (const at::Tensor& tensor : dropped) {
    // Poison each storage once, unless a remaining state shares it. A storage that cannot be
    // resized is only borrowed, as with from_blob, and is left alone.
    if (!tensor.is_meta() && tensor.storage().resizable() &&
        spared.insert(tensor.storage().unsafeGetStorageImpl()).second) {
      whole_storage(tensor).fill_(kPoison);
    }
  }
  std::erase_if(states_, [&](const auto& entry) { return !name || entry.first == *name; });
}

void StateStore::make_pending(const std::string& name,
                              const std::vector<std::vector<std::vector<Key>>>& tensors) {
  for (const auto& paths : tensors) {
    std::shared_ptr<PendingCollective> collective;
    for (const std::vector<Key>& path : paths) {
      shardproof::State* leaf = &at(name);
      for (const Key& key : path) leaf = &leaf->at(key);
      if (!collective) collective = std::make_shared<PendingCollective>(local_tensors(*leaf));
      auto* plain = leaf->get_if<shardproof::Tensor>();
      (plain ? plain->pending : leaf->as<shardproof::ShardedTensor>().pending) = collective;
    }
    pending_.push_back(std::move(collective));
  }
}

void StateStore::complete_pending() {
  for (const auto& collective : pending_) collective->wait({});
  pending_.clear();
}

}  // namespace harness
