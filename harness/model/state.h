// The model's picture of one state dict on one rank: its tree, its tensors and their memory.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/content.h"
#include "model/sharding.h"
#include "values/node.h"

namespace harness {

// Where a local tensor lies in one of its state's buffers. The offset and strides count elements.
struct View {
  size_t buffer = 0;
  int64_t offset = 0;
  Shape strides;
};

// A block of memory that the rank's warden lays out and fills when it has the rank build a state.
struct Buffer {
  int64_t bytes = 0;
  std::string device;

  // Whether the buffer has bytes outside its tensors. Those hold poison, and must never change.
  bool watched = false;

  // The local tensors in the buffer, each as a position in State::tensors and a position in that
  // tensor's regions.
  std::vector<std::pair<size_t, size_t>> users;
};

// A global tensor, and what one rank holds of it.
struct Tensor {
  Shape shape;
  const DType* dtype = nullptr;
  std::string device;
  Sharding sharding;

  // The values of the whole tensor, or of this rank's whole term if the tensor is partial. It is
  // null on the meta device.
  ContentPtr content;

  // Identifies the tensor's memory across all states and steps. Tensors with equal numbers must be
  // in the same memory, and tensors with different numbers are separate allocations. It is 0 until
  // the Model assigns a number.
  uint64_t allocation = 0;
  bool assembled = false;  // An operation put the tensor together from shards.

  // These three come from the DeclaredTensor, and a `blank` copy inherits them.
  bool differs = false;
  MemoryForm memory = MemoryForm::contiguous;
  int64_t within = 0;

  // Set only for a Parameter. The tensor must stay a Parameter when it is filled or materialised.
  std::optional<bool> requires_grad;

  bool pending = false;     // The tensor is the output of a collective that is still in flight.
  std::vector<View> views;  // One for each region, or none if the subject chose the memory.

  bool is_meta() const { return device == "meta"; }
};

struct State {
  Node tree{.kind = Node::Kind::dict};
  std::vector<Tensor> tensors;  // Indexed by the tree's leaves. Tied leaves have the same index.
  std::vector<Buffer> buffers;

  // States in the same alias group may share memory, as the source and the result of a gather do.
  // Changing one of them retires the others: their values become undefined, and are not checked.
  uint64_t alias_group = 0;
  int retired_by = 0;  // The step that retired this state, or 0.

  // The template that this state was shaped after or filled over, if any. The checker uses it to
  // recognise a value that was never overwritten.
  std::shared_ptr<const State> before;

  const Tensor& tensor(const Node& leaf) const { return tensors[leaf.integer]; }
  Tensor& tensor(const Node& leaf) { return tensors[leaf.integer]; }
};

// One state as several ranks hold it: pairs of a global rank and that rank's state.
using RankStates = std::vector<std::pair<int, std::shared_ptr<const State>>>;

}  // namespace harness
