// Turns what LibTorch and its backends throw into the library's errors.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "shardproof/error.h"

namespace shardproof::detail {

// Returns the message without the backtrace that LibTorch appends to it.
inline std::string first_line(const std::exception& exception) {
  const std::string_view text = exception.what();
  return std::string(text.substr(0, text.find('\n')));
}

// Returns a `timeout` or `peer_lost` error. Backends have no exception type for a timeout, so the
// two are told apart by the message. `activity` completes "timed out while ...".
inline Error backend_error(const std::string& activity, const std::exception& exception) {
  const std::string cause = first_line(exception);
  bool timed_out = false;
  for (const char* sign : {"imed out", "imeout"}) {
    timed_out |= cause.find(sign) != std::string::npos;
  }
  if (timed_out) return {ErrorKind::timeout, "timed out while " + activity + ": " + cause};
  return {ErrorKind::peer_lost, "lost a peer while " + activity + ": " + cause};
}

}  // namespace shardproof::detail
