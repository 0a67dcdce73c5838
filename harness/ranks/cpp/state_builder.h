// Builds and overwrites states from the protocol's requests (docs/protocol.md).
#pragma once

#include "ranks/cpp/state_store.h"

namespace harness {

// Returns the state that a `build` request describes. Reads the request's payload from `channel`.
StoredState build_state(const Json& message, Channel& channel);

// Gives `state` new values in place, for an `overwrite` request. The non-tensor values come from
// `tree`, and the tensors' bytes from the request's payload on `channel`.
void overwrite_state(shardproof::State& state, const Node& tree, Channel& channel);

// Converts a protocol tree to a state. Each tensor leaf of `node` is an index into `tensors`.
shardproof::State to_state(const Node& node, const std::vector<shardproof::State>& tensors = {});

}  // namespace harness
