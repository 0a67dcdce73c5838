// The build picks cuda.cpp or no_cuda.cpp to define this.
#pragma once

#include "shardproof/accelerator.h"

namespace shardproof::detail {

// Null in a build for the CPU alone.
std::unique_ptr<Accelerator> make_built_in_accelerator();

}  // namespace shardproof::detail
