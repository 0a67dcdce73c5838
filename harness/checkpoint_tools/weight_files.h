// Sorts a folder's safetensors files and sharded weights into checkpoints.
//
// A Hugging Face folder often holds several versions of the weights. Transformers reads the first
// of model.safetensors, model.safetensors.index.json, pytorch_model.bin and
// pytorch_model.bin.index.json, and a variant such as model.fp16.safetensors only on request. The
// tools read the same, and name the rest as not judged.
#pragma once

#include <string>

#include "checkpoint_tools/part.h"

namespace harness {

// Claims every safetensors file, weight map and numbered .bin shard, and Transformers' weights.
void find_weights(Listing& listing);

// A weight map says which file holds each tensor: model.safetensors.index.json.
bool is_weight_map(const std::string& name);

// Which weights a file of this name holds whole, as Part::weights says it. It is empty for a shard.
std::string weights_named(const std::string& name);

// Adds the checkpoint that a weight map describes.
Part& add_mapped_weights(Listing& listing, const std::string& map);

}  // namespace harness
