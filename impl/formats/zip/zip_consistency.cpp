// Implements ZipReader::check_consistency, which compares the fields that a zip archive stores
// twice.
#include <algorithm>
#include <string>
#include <utility>

#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/zip/zip_constants.h"
#include "formats/zip/zip_reader.h"

namespace shardproof::detail {
namespace {

constexpr int kHasDescriptor = 1 << 3;
// The other bits mark UTF-8 names and give the deflate level.
constexpr int kHarmlessFlags = kHasDescriptor | 1 << 11 | 6;

// Reads fields, each given as a width and an expected value, and returns whether all of them match.
bool next_are(ByteCursor& in, std::initializer_list<std::pair<int, int64_t>> fields) {
  return std::ranges::all_of(fields, [&](const auto& field) {
    return in.number(field.first) == static_cast<uint64_t>(field.second);
  });
}

}  // namespace

void ZipReader::check_consistency() const {
  check_end();
  const auto repeat = std::ranges::adjacent_find(entries_, {}, &Entry::name);
  if (repeat != entries_.end()) {
    throw_corrupt("the zip directory lists " + std::string(repeat->name) + " twice");
  }
  for (const std::string& name : names()) check_entry(*find(name));
}

void ZipReader::check_entry(const Entry& entry) const {
  const auto require = [&](bool holds, const char* part) {
    if (!holds)
      throw_corrupt("the zip " + std::string(part) + " of " + std::string(entry.name) +
                    " is damaged");
  };
  require(!entry.folder.empty() && entry.folder == entries_[0].folder && entry.disk == 0 &&
              (entry.flags & ~kHarmlessFlags) == 0 &&
              !(entry.is_marked_as_folder && entry.size > 0),
          "directory entry");

  const std::string name = std::string(entry.folder).append(entry.name);
  const std::string header = archive_.read(entry.header, zip::kLocalHeaderBytes + std::ssize(name));
  ByteCursor in(header);
  require(next_are(in, {{4, zip::kLocalHeader}}), "header");
  in.take(2);  // The version.
  require(next_are(in, {{2, entry.flags}, {2, entry.method}}), "header");
  in.take(4);  // Time and date.
  const bool has_crc = in.number(4) == entry.crc;
  in.take(8);  // Sizes, which writers leave out or fill in as they please.
  require(next_are(in, {{2, std::ssize(name)}}), "header");
  const int64_t start = entry.header + std::ssize(header) + static_cast<int64_t>(in.number(2));
  require(in.rest() == name && archive_.contains(start, entry.stored_size), "header");
  if ((entry.flags & kHasDescriptor) == 0) return require(has_crc, "header");

  // Nothing says whether the descriptor's sizes have 4 bytes or 8, so both are tried. The longer
  // form can always be read, because at least the end record follows.
  const std::string descriptor = archive_.read(start + entry.stored_size, 24);
  const auto fits = [&](int width) {
    ByteCursor fields(descriptor);
    return next_are(
        fields,
        {{4, zip::kDescriptor}, {4, entry.crc}, {width, entry.stored_size}, {width, entry.size}});
  };
  require(fits(4) || fits(8), "descriptor");
}

void ZipReader::check_end() const {
  constexpr int64_t kZip64Bytes = zip::kEnd64Bytes + zip::kEnd64LocatorBytes;
  const int64_t count = std::ssize(entries_);
  const int64_t directory_end = directory_offset_ + directory_size_;
  const std::string bytes = archive_.read(
      directory_end, std::min(archive_.size() - directory_end, kZip64Bytes + zip::kEndBytes + 1));
  ByteCursor in(bytes);
  const bool is_zip64 = std::ssize(bytes) == kZip64Bytes + zip::kEndBytes;
  bool intact = is_zip64 || bytes.size() == zip::kEndBytes;
  if (is_zip64) {
    intact = next_are(in, {{4, zip::kEnd64}, {8, zip::kEnd64Bytes - 12}});
    in.take(4);  // Versions.
    intact =
        intact &&
        next_are(in,
                 {{8, 0}, {8, count}, {8, count}, {8, directory_size_}, {8, directory_offset_}}) &&
        next_are(in, {{4, zip::kEnd64Locator}, {4, 0}, {8, directory_end}, {4, 1}});
  }
  // With zip64 records, a narrow field may be all ones instead.
  const auto next_is = [&](int width, int64_t value) {
    const uint64_t found = in.number(width);
    return found == static_cast<uint64_t>(value) ||
           (is_zip64 && found == (uint64_t{1} << 8 * width) - 1);
  };
  if (!intact || !next_are(in, {{4, zip::kEnd}, {4, 0}}) || !next_is(2, count) ||
      !next_is(2, count) || !next_is(4, directory_size_) || !next_is(4, directory_offset_) ||
      !next_are(in, {{2, comment_size_}})) {
    throw_corrupt("the zip end is damaged");
  }
}

}  // namespace shardproof::detail
