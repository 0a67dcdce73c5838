#include "formats/zip/zip_writer.h"

#include <algorithm>

#include "base/crc32.h"
#include "base/little_endian.h"

namespace shardproof::detail {
namespace {

constexpr size_t kBufferBytes = 1 << 20;
constexpr size_t kUnbufferedFrom = 256 << 10;
constexpr std::string_view kArchiveFolder = "archive/";
constexpr int kPlainVersion = 20;
constexpr int kZip64Version = 45;
constexpr int kManyEntries = 0xffff;

}  // namespace

ZipWriter::ZipWriter(OutputFile& file, int64_t zip64_from) : file_(file), zip64_from_(zip64_from) {}

void ZipWriter::put_name(const Entry& entry) {
  buffer_.append(kArchiveFolder);
  buffer_.append(entry.name);
}

void ZipWriter::put_common_fields(bool zip64) {
  put(zip64 ? kZip64Version : kPlainVersion, 2);
  put(0x0808, 2);  // The name is UTF-8, and a descriptor follows the data.
  put(0, 2);       // Not compressed.
  put(0, 2);       // The time: midnight.
  put(0x21, 2);    // The date: 1 January 1980.
}

void ZipWriter::begin_entry(std::string_view name, int64_t size) {
  entries_.push_back({std::string(name), position() - archive_start_, size});
  const bool zip64 = size >= zip64_from_;
  put(zip::kLocalHeader, 4);
  put_common_fields(zip64);
  put(0, 4);  // The checksum and both sizes are in the descriptor.
  put(zip64 ? ~uint64_t{0} : 0, 8);
  put(kArchiveFolder.size() + name.size(), 2);
  put(zip64 ? 20 : 0, 2);
  put_name(entries_.back());
  if (zip64) {
    put(zip::kZip64Extra, 2);
    put(16, 2);
    put(0, 8);
    put(0, 8);
  }
}

void ZipWriter::append(std::string_view bytes) {
  entries_.back().crc = crc32(bytes, entries_.back().crc);
  if (bytes.size() >= kUnbufferedFrom) {
    flush();
    file_.append(bytes);
    flushed_ += std::ssize(bytes);
    return;
  }
  buffer_.append(bytes);
  if (buffer_.size() >= kBufferBytes) flush();
}

void ZipWriter::end_entry() {
  const Entry& entry = entries_.back();
  const int width = entry.size >= zip64_from_ ? 8 : 4;
  put(zip::kDescriptor, 4);
  put(entry.crc, 4);
  put(entry.size, width);
  put(entry.size, width);
}

void ZipWriter::add_entry(std::string_view name, std::string_view contents) {
  begin_entry(name, std::ssize(contents));
  append(contents);
  end_entry();
}

void ZipWriter::put_central_header(const Entry& entry) {
  std::string wide;  // The values that do not fit their fields, in the fields' order.
  const auto put_or_defer = [&](int64_t value) {
    if (value >= zip64_from_) put_number(wide, value, 8);
    put(value >= zip64_from_ ? zip::kSeeZip64 : value, 4);
  };
  const int wide_bytes =
      (entry.size >= zip64_from_ ? 16 : 0) + (entry.offset >= zip64_from_ ? 8 : 0);
  put(zip::kCentralHeader, 4);
  put(kZip64Version, 2);
  put_common_fields(wide_bytes > 0);
  put(entry.crc, 4);
  put_or_defer(entry.size);
  put_or_defer(entry.size);
  put(kArchiveFolder.size() + entry.name.size(), 2);
  put(wide_bytes > 0 ? 4 + wide_bytes : 0, 2);
  put(0, 4);  // No comment or disk number.
  put(0, 6);  // No attributes.
  put_or_defer(entry.offset);
  put_name(entry);
  if (wide.empty()) return;
  put(zip::kZip64Extra, 2);
  put(wide.size(), 2);
  buffer_.append(wide);
}

void ZipWriter::put_end64(int64_t directory_offset, int64_t directory_size) {
  put(zip::kEnd64, 4);
  put(zip::kEnd64Bytes - 12, 8);
  put(kZip64Version, 2);
  put(kZip64Version, 2);
  put(0, 8);  // Disk numbers.
  put(entries_.size(), 8);
  put(entries_.size(), 8);
  put(directory_size, 8);
  put(directory_offset, 8);

  put(zip::kEnd64Locator, 4);
  put(0, 4);
  put(directory_offset + directory_size, 8);
  put(1, 4);  // The number of disks.
}

void ZipWriter::end_archive() {
  const int64_t offset = position() - archive_start_;
  for (const Entry& entry : entries_) put_central_header(entry);
  const int64_t size = position() - archive_start_ - offset;
  if (offset >= zip64_from_ || entries_.size() >= kManyEntries) put_end64(offset, size);

  const size_t count = std::min<size_t>(entries_.size(), kManyEntries);
  put(zip::kEnd, 4);
  put(0, 4);  // Disk numbers.
  put(count, 2);
  put(count, 2);
  put(size, 4);
  put(offset >= zip64_from_ ? zip::kSeeZip64 : offset, 4);
  put(0, 2);  // No comment.
  entries_.clear();
  archive_start_ = position();
}

void ZipWriter::add_archive(std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) buffer_.append(part);
  archive_start_ = position();
  if (buffer_.size() >= kBufferBytes) flush();
}

void ZipWriter::flush() {
  if (buffer_.size() == 0) return;
  file_.append(buffer_.bytes());
  flushed_ += std::ssize(buffer_);
  buffer_.clear();
}

}  // namespace shardproof::detail
