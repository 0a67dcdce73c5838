// The element types that the library moves and stores, described without LibTorch.
#pragma once

#include <span>
#include <string_view>

namespace shardproof::detail {

struct DtypeInfo {
  std::string_view name;       // As in Python: torch.<name>.
  std::string_view aten_name;  // The c10::ScalarType enumerator.
  int size;                    // In bytes.
  // The class torch.<storage> in which torch.save keeps it; empty for an untyped storage.
  std::string_view storage;
  // The dtype whose addition gives this one's: of the same bytes, read as one or two elements, or
  // float32 for the 8-bit floats. Empty if there is none.
  std::string_view summed_as;
};

// Points into all_dtypes(), so pointers compare as types do.
using Dtype = const DtypeInfo*;

std::span<const DtypeInfo> all_dtypes();

// Null if there is none.
Dtype dtype_named(std::string_view name);
Dtype dtype_stored_in(std::string_view storage);

Dtype byte_dtype();

}  // namespace shardproof::detail
