// What the fuzzers run on each input, and the tests on each file of the corpus.
//
// Each returns whether the input was read without an Error. Any other exception, and any finding of
// a sanitizer, is a bug.
#pragma once

#include <string_view>

namespace shardproof::fuzz {

// A pickle: as a value, which must survive being written and read again, and as an index.
bool pickle(std::string_view input);

// A record: a zip archive, or a zstd stream of one.
bool zip(std::string_view input);

// A safetensors file. After a line "----" comes a second file, and after another a weight map.
bool safetensors(std::string_view input);

}  // namespace shardproof::fuzz
