// From the protocol's messages to states.
#pragma once

#include "ranks/cpp/holdings.h"

namespace harness {

// These two read the message's payload from the channel.
Held build_state(const Json& message, Channel& channel);
void overwrite_state(shardproof::State& state, const Node& tree, Channel& channel);

// Tensor leaves are positions in `tensors`.
shardproof::State to_state(const Node& node, const std::vector<shardproof::State>& tensors = {});

}  // namespace harness
