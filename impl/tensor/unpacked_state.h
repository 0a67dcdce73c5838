// The bridge between a user's State and the planners. It splits a state into a manifest and views
// of its tensors' memory, which are plain data, and builds a State from those again.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"
#include "plan/match.h"
#include "shardproof/state.h"
#include "tensor/ties.h"

namespace shardproof::detail {

class TensorAllocator;

// Tensors are known by their ids in the manifest, and tied leaves share an id. A tensor must be
// prepared before its view is read or written.
class UnpackedState {
 public:
  UnpackedState() = default;

  // Unpacks a state, which must outlive this object unchanged. Throws Error if it holds a tensor
  // that cannot be moved as bytes, or a sharded tensor that contradicts itself.
  explicit UnpackedState(const State& state);

  // Describes a state that does not exist yet. `prepare` allocates its tensors.
  explicit UnpackedState(Manifest manifest);

  Manifest& manifest() { return manifest_; }
  const Manifest& manifest() const { return manifest_; }
  const Views& views() const { return views_; }

  // Declares that the pairings' targets will be written. `prepare` will then allocate the meta
  // tensors among them on `device`. Adds `unsupported` for targets that cannot be written, or that
  // overlap in memory.
  void mark_for_writing(const std::vector<Pairing>& pairings, DeviceId device,
                        ErrorCollector& errors);

  // Makes the tensors ready for use: waits for the pending ones, and allocates the new ones.
  void prepare(const std::vector<int>& tensors, std::chrono::milliseconds timeout);
  void prepare_all(std::chrono::milliseconds timeout);

  // Call this just before the marked tensors are written. It advances their version counters, by
  // which autograd notices that a tensor has changed in place.
  void count_as_modified() const;

  // Returns a prepared tensor as a leaf that is no longer pending.
  State leaf(int tensor) const;

  // Returns the manifest's tree as a state. All its tensors must be prepared.
  State build() const;

  // Updates the state that this object was made from: it gets the manifest's non-tensor leaves, and
  // the tensors that replace its meta ones. Its containers stay where they are.
  void write_back(State& state) const;

 private:
  struct Entry {
    TensorLeaf original;  // Null if it comes from a manifest alone.
    bool is_new = false;  // Whether `prepare` allocates it.
    bool is_written = false;
    bool prepared = false;
  };

  // These append a tensor's spec and views. `id` is the number that the tree has for the leaf at
  // that moment, by which error messages find its path.
  void describe(int id, const Tensor& tensor);
  void describe(int id, const ShardedTensor& tensor);
  TensorSpec checked_spec(int id, const ShardedTensor& tensor) const;
  template <class Kind>
  bool repeats_spec(const Kind& tensor);

  View checked_view(int id, const at::Tensor& tensor) const;
  [[noreturn]] void refuse(int id, ErrorKind kind, const std::string& reason) const;
  void allocate(int id, TensorAllocator& memory);
  void write_back(State& state, const TreeSpec& node) const;

  Manifest manifest_;
  Views views_;
  std::vector<Entry> entries_;
  std::vector<int> latest_with_form_;  // By the form of its first view, the last tensor described.
  std::multimap<int, std::shared_ptr<Pending>> pending_;  // That of all leaves, by tensor id.
  // The tensors that have been allocated, by id.
  std::vector<at::Tensor> new_plain_;
  std::unordered_map<int, ShardedTensor> new_sharded_;
};

}  // namespace shardproof::detail
