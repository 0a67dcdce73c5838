// A state as a scenario declares it, before the model works out what each rank holds of it.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scenario/scenario_error.h"
#include "values/dtype.h"
#include "values/node.h"
#include "values/shape.h"

namespace harness {

// How a tensor is spread along one dimension of the device mesh, as in PyTorch's DTensor.
struct Placement {
  enum class Kind { replicate, partial, shard, strided };

  Kind kind = Kind::replicate;
  int dim = 0;         // For `shard` and `strided`: the tensor dimension that is cut.
  int64_t factor = 1;  // For `strided`: the split factor.

  bool operator==(const Placement&) const = default;
};

// One box of a tensor, and the global rank that holds it.
struct DeclaredShard {
  int rank = 0;
  Shape offset;
  Shape size;

  bool operator==(const DeclaredShard&) const = default;
};

// How a tensor is spread over the ranks.
struct Layout {
  // A `plain` tensor is whole on each rank. A `mesh` tensor has placements. A `flat` tensor has one
  // dimension, cut into padded chunks of equal length. A `shards` tensor lists its boxes.
  enum class Kind { plain, mesh, flat, shards };

  Kind kind = Kind::plain;
  std::vector<Placement> placements;  // For `mesh`: one for each mesh dimension.
  std::vector<DeclaredShard> shards;  // For `shards`.
  Location where;
};

// Whether a scenario may make a tensor of this dtype and layout a torch.nn.Parameter.
inline bool can_be_parameter(const DType& dtype, Layout::Kind layout) {
  return dtype.encoding == DType::Encoding::ieee && dtype.size > 1 &&
         (layout == Layout::Kind::plain || layout == Layout::Kind::mesh);
}

// How a local tensor's elements lie in memory. A `sliced` tensor is a view of a larger tensor.
enum class MemoryForm { contiguous, transposed, channels_last, sliced };
constexpr auto enum_names(MemoryForm /*type*/) {
  return std::array{"contiguous", "transposed", "channels_last", "sliced"};
}

struct DeclaredTensor {
  Shape shape;  // The global shape.
  const DType* dtype = nullptr;
  Layout layout;
  bool differs = false;  // The tensor has different values on each rank.
  bool pending = false;  // The tensor is the output of a collective that is still in flight.
  std::optional<bool> requires_grad;  // Set only for a Parameter.
  MemoryForm memory = MemoryForm::contiguous;

  // If positive, the tensor is a view of a buffer of at least this many bytes, which it shares with
  // the state's other such tensors on its device.
  int64_t within = 0;
  std::optional<std::string> device;  // If unset, the run's default device.
  std::optional<Node> values;         // The elements. If unset, the model generates them.
  Location values_where;
};

// One node of a declared state. `kind` decides which of the other fields are in use.
struct Declaration {
  enum class Kind { value, container, tensor, tied, per_rank, repeat };

  Kind kind = Kind::value;
  Location where;

  // For `value`, the value. For `container`, the container's kind and keys, without its items.
  Node node;

  // A container's items, one alternative for each member of `per_rank`, or the one item of
  // `repeat`.
  std::vector<Declaration> items;
  std::shared_ptr<const DeclaredTensor> tensor;
  std::string tied_path;  // For `tied`: the path of the tensor that this leaf shares.
  int64_t count = 0;      // For `repeat`: the length of the list.
};

struct DeclaredState {
  std::string name;
  Declaration root;
};

}  // namespace harness
