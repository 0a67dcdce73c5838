#include "shardproof/error.h"

#include <string_view>

namespace shardproof {

std::string_view name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::missing_key:
      return "missing_key";
    case ErrorKind::unexpected_key:
      return "unexpected_key";
    case ErrorKind::shape_mismatch:
      return "shape_mismatch";
    case ErrorKind::dtype_mismatch:
      return "dtype_mismatch";
    case ErrorKind::replica_mismatch:
      return "replica_mismatch";
    case ErrorKind::unsupported:
      return "unsupported";
    case ErrorKind::not_found:
      return "not_found";
    case ErrorKind::corrupt:
      return "corrupt";
    case ErrorKind::io:
      return "io";
    case ErrorKind::peer_lost:
      return "peer_lost";
    case ErrorKind::timeout:
      return "timeout";
  }
  return "unknown";
}

}  // namespace shardproof
