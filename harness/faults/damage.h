// Damaging or moving a checkpoint on disk, in whatever format the subject wrote it.
#pragma once

#include <filesystem>
#include <set>

#include "model/state.h"
#include "scenario/case.h"

namespace harness {

// `saved` is what the checkpoint holds. Different values of `bit` flip different bits, modulo 8.
// Throws Skipped if the files have no such part, or none that can be recognised.
void damage(const std::filesystem::path& checkpoint, const op::Corrupt& corrupt, const State& saved,
            int bit);

// For a sweep: damages the `nth` place, counted from 1 through all the files from the largest down.
// Returns what it did, or "" if there are not that many.
std::string damage_nth_place(const std::filesystem::path& checkpoint, op::Corrupt::How how,
                             int64_t nth);

// Renames it, and the files beside it whose names are its own and an ending.
void move_checkpoint(const std::filesystem::path& from, const std::filesystem::path& to,
                     const std::set<std::filesystem::path>& other_checkpoints);

// The regular files of a checkpoint, which may be one itself, in order of name.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& checkpoint);

}  // namespace harness
