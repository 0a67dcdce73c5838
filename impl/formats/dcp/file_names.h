// The names of the files in a distributed checkpoint (DCP), as this library and PyTorch write them.
#pragma once

#include <cstddef>
#include <string_view>

#include "storage/folder.h"

namespace shardproof::detail {

inline constexpr std::string_view kIndexName = ".metadata";

// Each of our saves has a random name of this many hexadecimal digits.
inline constexpr size_t kSaveNameLength = 16;

// Data files are named __RANK_SUFFIX.distcp. PyTorch's suffix is a short counter, and ours is the
// name of the save, which may happen to be all digits.
inline bool is_pytorch_data_file(std::string_view name) {
  return matches_pattern(name, "__#_#.distcp") &&
         name.rfind('.') - name.rfind('_') <= kSaveNameLength;
}

// Whether this is a per-rank index, which PyTorch writes in place of `.metadata` when it saves
// without collectives.
inline bool is_rank_index(std::string_view name) {
  return matches_pattern(name, "__#.metadata");
}

}  // namespace shardproof::detail
