// The accelerator that is compiled into the library. The build picks cuda.cpp or no_cuda.cpp to
// define it.
#pragma once

#include <memory>

#include "shardproof/accelerator.h"

namespace shardproof::detail {

// Returns null in a build without CUDA.
std::unique_ptr<Accelerator> make_built_in_accelerator();

}  // namespace shardproof::detail
