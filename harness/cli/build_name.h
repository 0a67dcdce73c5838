#pragma once

namespace harness {

// The commit, compiler, build type and LibTorch. cmake/BuildName.cmake writes the definition.
const char* build_name();

}  // namespace harness
