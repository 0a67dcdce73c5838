// Reads a whole saved tensor in row-major order through one bounded buffer, however it was sharded
// and stored.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/tensor_reader.h"
#include "checkpoint_tools/part.h"
#include "layout/cover.h"

namespace harness {

class RowMajorReader {
 public:
  using OpenChunk = std::function<impl::TensorReader(int position)>;

  // The chunks' boxes must tile the tensor, and outlive the reader. `open` opens a chunk by its
  // position among them. `window` is the buffer, which successive readers can reuse.
  RowMajorReader(impl::Dtype dtype, const shardproof::Shape& shape,
                 const std::vector<const shardproof::Box*>& chunks, OpenChunk open,
                 std::string& window);

  // Returns the next elements, which are valid until the next call, or none at the end. Tensors of
  // the same shape and dtype are returned in parts of the same sizes. A chunk's checksum is
  // compared when its last element is read.
  std::string_view next();

 private:
  impl::Dtype dtype_;
  std::vector<shardproof::Box> windows_;
  size_t position_ = 0;
  std::vector<int64_t> elements_left_;  // How much of each chunk is still unread.
  impl::BoxSet chunks_;
  OpenChunk open_;
  std::map<int, impl::TensorReader> kept_open_;
  std::vector<bool> is_checked_;
  std::string& window_;
};

}  // namespace harness
