// Takes a state apart into a manifest and views, which are plain data, and puts it together again.
#pragma once

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"
#include "plan/match.h"
#include "shardproof/state.h"

namespace shardproof::detail {

class NewTensors;

class Inventory {
 public:
  Inventory() = default;

  // Of a state, which must outlive the inventory unchanged. Throws Error if it holds a tensor that
  // cannot be moved as bytes, or a sharded tensor that contradicts itself.
  explicit Inventory(const State& state);

  // Of a state that does not exist yet. `prepare` allocates its tensors.
  explicit Inventory(Manifest manifest);

  Manifest& manifest() { return manifest_; }
  const Manifest& manifest() const { return manifest_; }
  const Views& views() const { return views_; }

  // Declares that the pairings' targets will be written. Meta tensors among them are to be
  // materialised on `device`; those that cannot be written, or overlap, are `unsupported`.
  void claim(const std::vector<Pairing>& pairings, DeviceId device, Findings& findings);

  // Makes the tensors ready for use: waits for the pending ones, and allocates the new ones.
  void prepare(const std::vector<int>& tensors, std::chrono::milliseconds timeout);
  void prepare_all(std::chrono::milliseconds timeout);

  // A prepared tensor as a leaf, no longer pending.
  State leaf(int tensor) const;

  // The manifest's tree, with its prepared tensors.
  State build() const;

  // Gives the state that this inventory was taken of the manifest's non-tensor leaves and the
  // materialised tensors. Its containers stay where they are.
  void write_back(State& state) const;

 private:
  struct Entry {
    std::variant<const Tensor*, const ShardedTensor*> original;  // Null if there is none.
    std::vector<std::shared_ptr<Pending>> pending;               // Of all the tied leaves.
    bool is_new = false;
    bool prepared = false;
  };

  // These append a tensor. `id` is what the tree calls it, for messages.
  void describe(int id, const Tensor& tensor);
  void describe(int id, const ShardedTensor& tensor);

  View checked_view(int id, const at::Tensor& tensor) const;
  [[noreturn]] void refuse(int id, ErrorKind kind, const std::string& reason) const;
  void allocate(int id, NewTensors& memory);
  void write_back(State& state, const Outline& node) const;

  Manifest manifest_;
  Views views_;
  std::vector<Entry> entries_;
  std::vector<State> allocated_;  // By tensor, once any is new and prepared.
};

}  // namespace shardproof::detail
