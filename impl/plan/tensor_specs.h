// What tensors are like, apart from their names and their data.
#pragma once

#include <absl/container/inlined_vector.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

struct ShardSpec {
  Shape size;  // Of the local tensor.
  absl::InlinedVector<Piece, 1> pieces;

  bool operator==(const ShardSpec&) const = default;
};

// A plain tensor has one shard, which holds it whole.
struct TensorSpec {
  Dtype dtype = byte_dtype();
  Shape shape;
  DeviceId device;
  bool sharded = false;
  absl::InlinedVector<ShardSpec, 1> shards;
  Role role;

  static TensorSpec plain(Dtype dtype, const Shape& shape, DeviceId device = {});

  bool operator==(const TensorSpec&) const = default;
};

// Specs by id. A model repeats its layers, so each distinct spec, a kind, is stored once, and what
// follows from specs alone is worked out once for each kind. A change invalidates references.
class TensorSpecs {
 public:
  TensorSpecs() = default;
  TensorSpecs(std::initializer_list<TensorSpec> specs);

  size_t size() const { return kind_of_.size(); }
  const TensorSpec& operator[](size_t id) const { return kinds_[kind_of_[id]]; }
  int kind_of(size_t id) const { return kind_of_[id]; }

  void push_back(TensorSpec spec);
  void set_device(size_t id, DeviceId device);

  std::string encode() const;
  static TensorSpecs decode(std::string_view bytes);

 private:
  int find_or_add(TensorSpec spec);

  std::vector<TensorSpec> kinds_;
  std::vector<int> kind_of_;
  std::unordered_map<std::string, int> kind_by_encoding_;  // Filled in when it is needed.
};

}  // namespace shardproof::detail
