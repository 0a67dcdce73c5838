// What the model says that one rank holds under one name.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/content.h"
#include "model/sharding.h"
#include "values/node.h"

namespace harness {

// Where a local tensor lies in one of its state's buffers, in elements.
struct View {
  size_t buffer = 0;
  int64_t offset = 0;
  Shape strides;
};

// Memory that the warden lays out and fills when it has a state built.
struct Buffer {
  int64_t bytes = 0;
  std::string device;
  bool watched = false;  // It has bytes outside its tensors, which must stay poison.
  std::vector<std::pair<size_t, size_t>> users;  // Positions of a tensor, and of its region.
};

struct Tensor {
  Shape shape;
  const DType* dtype = nullptr;
  std::string device;
  Sharding sharding;
  ContentPtr content;  // Of the whole tensor, or this rank's term of it. Null on the meta device.

  // Equal numbers mean the same memory, in any state and at any step; different ones, other memory.
  uint64_t allocation = 0;
  bool assembled = false;  // Put together from shards.

  // As declared, and handed on to a blank copy.
  bool differs = false;
  MemoryForm memory = MemoryForm::contiguous;
  int64_t within = 0;

  // Set for a Parameter, which it must stay when it is filled or materialised.
  std::optional<bool> requires_grad;

  bool pending = false;
  std::vector<View> views;  // One for each region, if the warden chose the memory.

  bool is_meta() const { return device == "meta"; }
};

struct State {
  Node tree{.kind = Node::Kind::dict};
  std::vector<Tensor> tensors;  // Tied leaves hold the same position.
  std::vector<Buffer> buffers;

  // The states of a family may share memory, so a change to one retires the others from the checks.
  uint64_t family = 0;
  int retired_by = 0;  // The step that did so, or 0.

  // The template that this state was made from or filled over, for naming a stray value.
  std::shared_ptr<const State> before;

  const Tensor& tensor(const Node& leaf) const { return tensors[leaf.integer]; }
  Tensor& tensor(const Node& leaf) { return tensors[leaf.integer]; }
};

// What several ranks hold of one state, each with its global rank.
using RankStates = std::vector<std::pair<int, std::shared_ptr<const State>>>;

}  // namespace harness
