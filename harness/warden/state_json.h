// The JSON forms of states in the rank protocol (docs/protocol.md).
#pragma once

#include "checker/report.h"
#include "model/state.h"
#include "protocol/channel.h"

namespace harness {

// Returns the fields `tree`, `buffers` and `tensors` of the `build` request for `state`.
Json describe_state(const State& state);

// Parses the answer to a `report` request. The blobs point into `payload`, which must outlive the
// result. Throws if the message is malformed.
Report parse_report(const Json& message, std::string_view payload);

}  // namespace harness
