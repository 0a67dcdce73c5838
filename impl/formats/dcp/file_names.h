// Names.
#pragma once

#include <cstddef>
#include <string_view>

#include "storage/folder.h"

namespace shardproof::detail {

inline constexpr std::string_view kIndexName = ".metadata";

// Of ours, in hexadecimal digits.
inline constexpr size_t kSaveNameLength = 16;

// PyTorch numbers a rank's files where we put the name of the save.
inline bool is_pytorch_data_file(std::string_view name) {
  return matches(name, "__#_#.distcp") && name.rfind('.') - name.rfind('_') <= kSaveNameLength;
}

// What PyTorch writes in place of `.metadata` when it saves without collectives.
inline bool is_rank_index(std::string_view name) {
  return matches(name, "__#.metadata");
}

}  // namespace shardproof::detail
