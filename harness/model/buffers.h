// Decides where a state's tensors lie in memory, and computes the bytes of that memory.
//
// Bytes that belong to no tensor hold poison (kPoison), so that a write beside a tensor, or a read
// of its padding, can be detected.
#pragma once

#include "model/state.h"

namespace harness {

// Sets `state.buffers` and each tensor's `views`, from the tensors' `memory` and `within` fields.
void lay_out(State& state);

// Sets `image` to the buffer's bytes: its tensors' elements, and poison everywhere else. The buffer
// must not be on the meta device.
void buffer_image(const State& state, const Buffer& buffer, std::string& image);

// Returns a mask as long as the buffer, which is zero where a tensor lies and poison elsewhere.
std::string buffer_margins(const State& state, const Buffer& buffer);

// Returns the bytes of memory that the state takes on its rank.
double held_bytes(const State& state);

}  // namespace harness
