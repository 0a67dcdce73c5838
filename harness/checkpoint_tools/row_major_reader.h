// Reads a whole tensor in row-major order through one bounded window, however it was cut and
// stored.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint_tools/opened_checkpoint.h"
#include "layout/cover.h"

namespace harness {

class RowMajorReader {
 public:
  using OpenChunk = std::function<stored::TensorReader(int position)>;

  // The chunks tile the tensor, and outlive the reader. `window` is memory to reuse.
  RowMajorReader(stored::Dtype dtype, const shardproof::Shape& shape,
                 const std::vector<const shardproof::Box*>& chunks, OpenChunk open,
                 std::string& window);

  // The next elements, valid until the next call; none at the end. Tensors of one shape and dtype
  // are cut alike. A chunk's checksum is compared when its last element is read.
  std::string_view next();

 private:
  stored::Dtype dtype_;
  std::vector<shardproof::Box> windows_;
  size_t position_ = 0;
  std::vector<int64_t> elements_left_;  // By chunk.
  stored::BoxSet chunks_;
  OpenChunk open_;
  std::map<int, stored::TensorReader> kept_open_;
  std::vector<bool> is_checked_;
  std::string& window_;
};

}  // namespace harness
