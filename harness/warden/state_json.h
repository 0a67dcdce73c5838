// States in the rank protocol: the one to build, and those reported.
#pragma once

#include "checker/report.h"
#include "model/state.h"
#include "protocol/channel.h"

namespace harness {

// The fields `tree`, `buffers` and `tensors` of a build message.
Json describe_state(const State& state);

// The blobs point into `payload`. Throws if the message is malformed.
Report parse_report(const Json& message, std::string_view payload);

}  // namespace harness
