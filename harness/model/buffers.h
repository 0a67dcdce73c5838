// Laying a state's tensors out in memory.
#pragma once

#include "model/state.h"

namespace harness {

// Sets the state's buffers, and each tensor's views, by the tensors' memory forms.
void lay_out(State& state);

// Makes `image` the buffer's bytes: its tensors' elements, and poison everywhere else.
void buffer_image(const State& state, const Buffer& buffer, std::string& image);

// One byte for each of the buffer's: poison where no tensor lies, zero elsewhere.
std::string buffer_margins(const State& state, const Buffer& buffer);

// The memory that the state takes on its rank.
double held_bytes(const State& state);

}  // namespace harness
