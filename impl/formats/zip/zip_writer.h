// Appends uncompressed zip archives to a file, one after another, without ever seeking.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/little_endian.h"
#include "formats/zip/zip_constants.h"
#include "storage/file_system.h"

namespace shardproof::detail {

class ZipWriter {
 public:
  // The file must outlive the writer. Sizes and offsets from `zip64_from` up go in zip64 fields;
  // tests lower it to get those in a small archive.
  explicit ZipWriter(OutputFile& file, int64_t zip64_from = zip::kSeeZip64);

  // The number of bytes written so far, flushed or not. Between archives, this is where the next
  // one starts.
  int64_t position() const { return flushed_ + std::ssize(buffer_); }

  // To write an entry in parts, call `begin_entry`, then `append` until it has that size, and then
  // `end_entry`. Its name is put inside the top folder that PyTorch expects.
  void begin_entry(std::string_view name, int64_t size);
  void append(std::string_view bytes);
  void end_entry();

  void add_entry(std::string_view name, std::string_view contents);

  // Completes the archive of the entries since the last call.
  void end_archive();

  // Between archives, appends a small one that is given in parts.
  void add_archive(std::initializer_list<std::string_view> parts);

  // Passes the buffered bytes to the file. The destructor does not do this.
  void flush();

 private:
  struct Entry {
    std::string name;  // Without the folder.
    int64_t offset;    // Where its local header starts in the archive.
    int64_t size;
    uint32_t crc = 0;
  };

  [[gnu::always_inline]] void put(uint64_t value, int width) { buffer_.number(value, width); }
  void put_name(const Entry& entry);
  void put_common_fields(bool zip64);
  void put_central_header(const Entry& entry);
  void put_end64(int64_t directory_offset, int64_t directory_size);

  OutputFile& file_;
  int64_t zip64_from_;
  ByteSink buffer_;
  int64_t flushed_ = 0;
  int64_t archive_start_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace shardproof::detail
