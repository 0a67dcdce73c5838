// Finds out which format of checkpoint a path names, and reads the files that describe it. Reading
// is apart from decoding, so that one rank can read them and send the bytes to the others.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/dcp/index.h"
#include "storage/folder.h"

namespace shardproof::detail {

// The undecoded files that describe a checkpoint.
struct RawIndex {
  struct File {
    std::string name;
    std::string bytes;  // For a safetensors file, only its header.
    int64_t size = 0;   // The size of the whole file.
  };

  CheckpointFormat format = CheckpointFormat::dcp;
  bool is_one_file = false;  // Whether the path named a file, and not its folder.
  std::vector<File> files;   // The indexes in order of rank, or the safetensors files.
  File weight_map;           // Its name is empty if there is none.
  // Whether the one file's `bytes` are only the directory of its chunk table.
  bool is_directory = false;
};

// How much to read of an index that has a chunk table (formats/dcp/chunk_table.h).
enum class IndexPart { whole, directory_if_any };

// The path of `target` may name a folder, an index or a safetensors file. Throws Error:
// `not_found`, `corrupt`, `io`, or `unsupported` if the folder holds several checkpoints.
RawIndex read_raw_index(const Folder& target, IndexPart part = IndexPart::whole);

// Reads the headers of these safetensors files, as one checkpoint. Throws Error (corrupt, io).
RawIndex read_safetensors(const Folder& folder, const std::set<std::string>& names);

// Reads a weight map of any name, and the headers of its files. Throws Error (corrupt, io).
RawIndex read_mapped(const Folder& folder, const std::string& name);

// Throws Error (corrupt) if files are numbered as model-00002-of-00003.safetensors is, and one of
// the series is not among the names.
void check_numbering(const Folder& folder, const std::set<std::string>& names);

// The folder that the index's files are in.
Folder folder_of(const RawIndex& raw, const Folder& target);

// Decodes whole files into one Index. Where ranks saved without collectives and several hold the
// same thing, the copy of rank `reader` is taken, or else the first. Throws Error (corrupt,
// unsupported), naming the file.
Index decode_index(const RawIndex& raw, const Folder& folder, int reader = 0);

// For sending to other ranks, in the encoding of base/wire.h.
std::string encode(const RawIndex& raw);
RawIndex decode_raw_index(std::string_view bytes);

}  // namespace shardproof::detail
