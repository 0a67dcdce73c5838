// A state as a scenario declares it, before it is laid out on ranks.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scenario/scenario_error.h"
#include "values/dtype.h"
#include "values/node.h"
#include "values/shape.h"

namespace harness {

struct Placement {
  enum class Kind { replicate, partial, shard, strided };

  Kind kind = Kind::replicate;
  int dim = 0;
  int64_t factor = 1;

  bool operator==(const Placement&) const = default;
};

struct DeclaredShard {
  int rank = 0;
  Shape offset;
  Shape size;

  bool operator==(const DeclaredShard&) const = default;
};

struct Layout {
  enum class Kind { plain, mesh, flat, shards };

  Kind kind = Kind::plain;
  std::vector<Placement> placements;  // For `mesh`.
  std::vector<DeclaredShard> shards;  // For `shards`.
  Location where;
};

inline bool can_be_parameter(const DType& dtype, Layout::Kind layout) {
  return dtype.family == DType::Family::ieee && dtype.size > 1 &&
         (layout == Layout::Kind::plain || layout == Layout::Kind::mesh);
}

enum class MemoryForm { contiguous, transposed, channels_last, sliced };

struct DeclaredTensor {
  Shape shape;
  const DType* dtype = nullptr;
  Layout layout;
  bool differs = false;
  bool pending = false;
  std::optional<bool> requires_grad;  // Set for a Parameter.
  MemoryForm memory = MemoryForm::contiguous;
  int64_t within = 0;                 // Bytes of the state's shared buffer, if it lies in that.
  std::optional<std::string> device;  // Unset: the run's.
  std::optional<Node> values;
  Location values_where;
};

struct Declaration {
  enum class Kind { value, container, tensor, tied, per_rank, repeat };

  Kind kind = Kind::value;
  Location where;
  Node node;                       // The value, or the container's kind and keys.
  std::vector<Declaration> items;  // The container's, one for each member, or the one repeated.
  std::shared_ptr<const DeclaredTensor> tensor;
  std::string tied_path;
  int64_t count = 0;
};

struct DeclaredState {
  std::string name;
  Declaration root;
};

}  // namespace harness
