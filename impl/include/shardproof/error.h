// The one exception type that the library throws for a failed operation.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace shardproof {

// The kinds are in order of precedence: if several apply, on any ranks, every rank gets the first.
// docs/contract.md says what state each kind leaves behind.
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

// The enumerator's own spelling, such as "missing_key".
std::string_view name(ErrorKind kind);

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace shardproof
