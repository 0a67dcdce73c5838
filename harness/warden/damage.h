// Damaging a checkpoint on disk, in whatever format the subject wrote it.
#pragma once

#include <filesystem>

#include "model/state.h"
#include "scenario/case.h"

namespace harness {

// `saved` is what the checkpoint holds. Different values of `bit` flip different bits, modulo 8.
// Throws Skipped if the files have no such part, or none that can be recognised.
void damage(const std::filesystem::path& checkpoint, const op::Corrupt& corrupt, const State& saved,
            int bit);

// The regular files of a checkpoint, which may be one itself, in order of name.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& checkpoint);

}  // namespace harness
