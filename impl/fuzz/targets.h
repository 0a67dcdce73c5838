// The functions that the fuzzers run on each input, and that the tests run on each file of the
// corpus.
//
// Each returns whether the input was read without an Error. Any other exception, and any report
// from a sanitizer, is a bug.
#pragma once

#include <string_view>

namespace shardproof::fuzz {

// Reads a pickle both as a value, which must survive being written and read again, and as an index.
bool pickle(std::string_view input);

// Reads the lists and the directory of a chunk table.
bool table(std::string_view input);

// Reads a record: a zip archive, or a zstd stream of one.
bool zip(std::string_view input);

// Reads a safetensors file. A line "----" may be followed by a second file, and another such line
// by a weight map.
bool safetensors(std::string_view input);

// Reads a file of torch.save in any of its formats, or a plain pickle, with all its values.
bool torch(std::string_view input);

// Reads a JSON side file.
bool json(std::string_view input);

}  // namespace shardproof::fuzz
