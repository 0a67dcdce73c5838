// The kinds of error that an operation can raise, as docs/contract.md defines them. The order
// matters: where several kinds apply, the operation must raise the first.
#pragma once

#include <array>
#include <string>

namespace harness {

enum class ErrorKind {
  missing_key,
  unexpected_key,
  shape_mismatch,
  dtype_mismatch,
  replica_mismatch,
  unsupported,
  not_found,
  corrupt,
  io,
  peer_lost,
  timeout,
};

inline constexpr std::array<const char*, 11> kErrorKindNames = {
    "missing_key",    "unexpected_key",   "shape_mismatch",
    "dtype_mismatch", "replica_mismatch", "unsupported",
    "not_found",      "corrupt",          "io",
    "peer_lost",      "timeout"};

inline std::string name(ErrorKind kind) {
  return kErrorKindNames[static_cast<size_t>(kind)];
}

}  // namespace harness
