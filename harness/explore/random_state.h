// Generates random states, and parts of them, as text in the scenario language.
#pragma once

#include "explore/rng.h"
#include "model/topology.h"

namespace harness {

// Returns a random state as a TOML inline table. States with the same `tree_seed` mostly have the
// same keys, shapes and dtypes, so that one can serve as the template for receiving or loading
// another. `style` decides the rest, such as layouts and values. If `sharded` is false, all tensors
// are plain.
std::string random_state(uint64_t tree_seed, Rng& style, const Topology& topology, bool sharded);

// Returns a `layout`, with one placement for each dimension of `mesh`, for a tensor with `dims`
// dimensions. It can contain "partial" only if `may_sum` is true.
std::string random_layout(Rng& rng, const Shape& mesh, int64_t dims, bool may_sum);

// These return a random value for a tensor's `dtype` key and its `memory` key.
std::string random_dtype(Rng& rng);
std::string random_memory(Rng& rng);

}  // namespace harness
