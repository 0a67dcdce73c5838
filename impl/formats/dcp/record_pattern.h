// The record that a save writes for a chunk of some dtype and shape, less the chunk's data.
//
// All such records have the same bytes, but for the data and its CRC32. A small one can thus be
// written, or checked, without building or parsing a zip archive and a pickle.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "formats/zip/zip_writer.h"
#include "layout/box.h"
#include "layout/dtype.h"

namespace shardproof::detail {

// It is not thread-safe.
class RecordPattern {
 public:
  RecordPattern(Dtype dtype, const Shape& size);

  // Appends the record of this row-major data.
  void write(std::string_view data, ZipWriter& out);

  // Returns where the data starts, if `record` is just what `write` makes of it. Otherwise null.
  const char* data_in(std::string_view record);

 private:
  void set_crc(std::string_view data);

  size_t data_bytes_;
  std::string before_;  // The bytes on each side of the data.
  std::string after_;
  size_t central_crc_ = 0;  // Where `after_` has the second copy of the CRC32.
};

// Makes each pattern once.
class RecordPatterns {
 public:
  // Returns null for a chunk that is empty, or too large to gain by a pattern.
  RecordPattern* find(Dtype dtype, const Shape& size);

 private:
  std::map<std::pair<Dtype, Shape>, RecordPattern> patterns_;
};

}  // namespace shardproof::detail
