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
  // The name of the dtype in which partial sums of this one are added. It either reads the same
  // bytes as one or two elements, or is float32, to which the 8-bit floats are converted. Empty if
  // this dtype cannot be added.
  std::string_view summed_as;
};

// A dtype is a pointer into all_dtypes(), so equal dtypes are equal pointers.
using Dtype = const DtypeInfo*;

std::span<const DtypeInfo> all_dtypes();

// These look a dtype up by its `name` or by its `storage`, and return null if there is none.
Dtype dtype_named(std::string_view name);
Dtype dtype_stored_in(std::string_view storage);

Dtype byte_dtype();

}  // namespace shardproof::detail
