#pragma once

namespace harness {

// Returns a description of this build: its commit, compiler, build type and LibTorch.
// cmake/BuildName.cmake generates the definition.
const char* build_name();

}  // namespace harness
