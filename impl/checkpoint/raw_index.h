// Finds out what kind of checkpoint a path names, and reads the files that describe it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/dcp/index.h"
#include "storage/folder.h"

namespace shardproof::detail {

// An index as it is stored, so that one rank can read it for all.
struct RawIndex {
  struct File {
    std::string name;
    std::string bytes;  // Of a safetensors file, only its header.
    int64_t size = 0;
  };

  Layout layout = Layout::dcp;
  bool is_one_file = false;  // Whether the path named a file, and not its folder.
  std::vector<File> files;   // Indexes by rank, or safetensors files.
  File weight_map;           // Without a name if there is none.
};

// `target` is a folder, an index or a safetensors file. Throws Error: `not_found`, `corrupt`, `io`,
// or `unsupported` if the folder holds several checkpoints.
RawIndex read_raw_index(const Folder& target);

// The folder that the index's files are in.
Folder folder_of(const RawIndex& raw, const Folder& target);

// Where the ranks saved without collectives and several hold the same thing, the copy of `reader`
// is taken, or else the first. Throws Error (corrupt, unsupported), naming the file.
Index decode_index(const RawIndex& raw, const Folder& folder, int reader = 0);

std::string encode(const RawIndex& raw);
RawIndex decode_raw_index(std::string_view bytes);

}  // namespace shardproof::detail
