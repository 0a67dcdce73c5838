// Describes one rank's tensors without their names or data: dtype, shape, device and shards.
#pragma once

#include <absl/container/inlined_vector.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/wire.h"
#include "layout/mesh_shard.h"
#include "layout/view.h"

namespace shardproof::detail {

// One local tensor, and the boxes of the global tensor that it holds.
struct ShardSpec {
  Shape size;  // The local tensor's shape.
  absl::InlinedVector<Piece, 1> pieces;

  bool operator==(const ShardSpec&) const = default;
};

// A plain tensor, one that is not sharded, is described as a single shard that holds all of it.
struct TensorSpec {
  Dtype dtype = byte_dtype();
  Shape shape;  // The global shape.
  DeviceId device;
  bool sharded = false;
  absl::InlinedVector<ShardSpec, 1> shards;
  Role role;
  std::optional<MeshShard> mesh;  // What the shards are said to follow from. It may be wrong.

  static TensorSpec plain(Dtype dtype, const Shape& shape, DeviceId device = {});

  bool operator==(const TensorSpec&) const = default;
};

// A list of specs, indexed by tensor id.
//
// A model repeats its layers, so each distinct spec is stored once and numbered by a spec id.
// Planners use that id to do their work once for all the tensors that are alike. Changing the list
// invalidates references to its specs.
class TensorSpecs {
 public:
  TensorSpecs() = default;
  TensorSpecs(std::initializer_list<TensorSpec> specs);

  size_t size() const { return spec_ids_.size(); }
  const TensorSpec& operator[](size_t id) const { return distinct_[spec_ids_[id]]; }
  int spec_id(size_t id) const { return spec_ids_[id]; }

  size_t distinct_count() const { return distinct_.size(); }  // Spec ids are below this.

  void push_back(TensorSpec spec);
  void push_back_like(size_t id) { spec_ids_.push_back(spec_id(id)); }
  void set(size_t id, TensorSpec spec) { spec_ids_[id] = find_or_add(std::move(spec)); }
  void set_device(size_t id, DeviceId device);

  std::string encode() const;
  static TensorSpecs decode(std::string_view bytes);

 private:
  int find_or_add(TensorSpec spec);

  std::vector<TensorSpec> distinct_;
  std::vector<int> spec_ids_;  // For each tensor, its position in `distinct_`.
  // Built only when `find_or_add` needs it.
  std::unordered_map<std::string, int> spec_id_by_encoding_;
};

void write_dtype(WireWriter& out, Dtype dtype);
Dtype read_dtype(WireReader& in);

void write_axes(WireWriter& out, const MeshAxes& axes);
MeshAxes read_axes(WireReader& in);

}  // namespace shardproof::detail
