// Damaging or moving a checkpoint on disk, in whatever format the subject wrote it.
#pragma once

#include <filesystem>
#include <set>

#include "model/state.h"
#include "scenario/case.h"

namespace harness {

// Damages the checkpoint's index or one of its data files, as `corrupt` asks. `saved` is the state
// that the checkpoint holds, and helps to locate tensor data. `bit`, modulo 8, selects the bit to
// flip. Throws Skipped if the files have no such part, or none that can be recognised.
void damage(const std::filesystem::path& checkpoint, const op::Corrupt& corrupt, const State& saved,
            int bit);

// Does one round of a sweep, which damages a checkpoint at one place after another. Places are
// counted from 1 through all the files, from the largest file down. Returns a description of the
// damage, or "" if there are fewer than `nth` places. Throws Skipped if there is no file.
std::string damage_for_sweep(const std::filesystem::path& checkpoint, op::Corrupt::How how,
                             int64_t nth);

// Renames a checkpoint, together with the files beside it whose names add an extension to its own.
// The paths in `other_checkpoints` are left alone, even if they have such a name.
void move_checkpoint(const std::filesystem::path& from, const std::filesystem::path& to,
                     const std::set<std::filesystem::path>& other_checkpoints);

// Returns a checkpoint's regular files in order of name. A checkpoint is a folder or a single file.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& checkpoint);

}  // namespace harness
