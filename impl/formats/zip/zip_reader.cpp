#include "formats/zip/zip_reader.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/crc32.h"
#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/zip/compression.h"
#include "formats/zip/zip_constants.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kMaxDirectoryBytes = 64 << 20;
constexpr int64_t kSkipBytes = 256 << 10;
constexpr size_t kUsualEntries = 8;
constexpr int kDeflated = 8;
constexpr int kFolderAttribute = 0x10;

void expect_signature(ByteCursor& in, uint32_t signature, const char* part) {
  if (in.number(4) != signature) throw_corrupt(std::string("the zip ") + part + " is damaged");
}

[[gnu::always_inline]] inline int64_t signed_number(ByteCursor& in, int width) {
  return static_cast<int64_t>(in.number(width));
}

// Returns the size of the comment that follows the end record. Only other zip tools write one.
int64_t find_comment(const ByteRange& archive) {
  constexpr int64_t kLongestComment = 0xffff;
  for (const int64_t longest : {int64_t{0}, kLongestComment}) {
    const int64_t bytes = std::min(archive.size(), longest + zip::kEndBytes);
    const std::string tail = archive.read(archive.size() - bytes, bytes);
    for (int64_t comment = 0; comment + zip::kEndBytes <= bytes; ++comment) {
      ByteCursor in(std::string_view(tail).substr(bytes - comment - zip::kEndBytes));
      if (in.number(4) != zip::kEnd) continue;
      in.take(16);
      if (comment == 0 || signed_number(in, 2) == comment) return comment;
    }
  }
  throw_corrupt("the zip end is not at the end of its " + std::to_string(archive.size()) +
                " bytes: it was cut short, overwritten or never finished");
}

// Follows the end records to the central directory, and returns its offset and size.
std::pair<int64_t, int64_t> find_directory(const ByteRange& archive) {
  constexpr int kTailBytes = zip::kEnd64LocatorBytes + zip::kEndBytes;
  char bytes[kTailBytes];
  archive.read(archive.size() - kTailBytes, bytes, kTailBytes);
  const std::string_view tail(bytes, kTailBytes);
  ByteCursor end(tail.substr(zip::kEnd64LocatorBytes));
  expect_signature(end, zip::kEnd, "end");
  end.take(8);
  int64_t size = signed_number(end, 4);
  int64_t offset = signed_number(end, 4);

  if (ByteCursor locator(tail); locator.number(4) == zip::kEnd64Locator) {
    locator.take(4);
    const std::string record = archive.read(signed_number(locator, 8), zip::kEnd64Bytes);
    ByteCursor end64(record);
    expect_signature(end64, zip::kEnd64, "end");
    end64.take(36);
    size = signed_number(end64, 8);
    offset = signed_number(end64, 8);
  }
  if (size > kMaxDirectoryBytes) throw_corrupt("the zip directory is larger than 64 MiB");
  return {offset, size};
}

std::string_view zip64_extra(std::string_view extras) {
  for (ByteCursor in(extras); in.rest().size() >= 4;) {
    const uint64_t id = in.number(2);
    const std::string_view field = in.take(in.number(2));
    if (id == zip::kZip64Extra) return field;
  }
  return {};
}

}  // namespace

void EntryReader::read(int64_t offset, void* out, int64_t bytes) {
  if (expected_ != 0) check_up_to(offset);
  contents_.read(offset, out, bytes);
  if (expected_ == 0 || offset + bytes <= checked_) return;
  crc_ = crc32(std::string_view(static_cast<char*>(out), bytes).substr(checked_ - offset), crc_);
  checked_ = offset + bytes;
}

void EntryReader::finish() {
  if (expected_ == 0) return;
  check_up_to(size());
  if (crc_ != expected_) {
    throw_corrupt(name_ + " has CRC32 " + std::to_string(crc_) + ", but was written with " +
                  std::to_string(expected_));
  }
}

void EntryReader::check_up_to(int64_t offset) {
  for (std::string skipped; checked_ < offset; checked_ += std::ssize(skipped)) {
    skipped.resize(std::min(offset - checked_, kSkipBytes));
    contents_.read(checked_, skipped.data(), std::ssize(skipped));
    crc_ = crc32(skipped, crc_);
  }
}

ZipReader::ZipReader(ByteRange archive) : archive_(std::move(archive)) {
  comment_size_ = find_comment(archive_);
  if (comment_size_ > 0) archive_ = archive_.part(0, archive_.size() - comment_size_);
  std::tie(directory_offset_, directory_size_) = find_directory(archive_);
  directory_ = archive_.part(directory_offset_, directory_size_).loaded();
  entries_.reserve(kUsualEntries);
  for (ByteCursor in(directory_.view()); !in.rest().empty();) {
    Entry entry{};
    expect_signature(in, zip::kCentralHeader, "directory");
    in.take(4);  // Versions.
    entry.flags = static_cast<int>(in.number(2));
    entry.method = static_cast<int>(in.number(2));
    in.take(4);  // Time and date.
    entry.crc = static_cast<uint32_t>(in.number(4));
    entry.stored_size = signed_number(in, 4);
    entry.size = signed_number(in, 4);
    const uint64_t name_bytes = in.number(2);
    const uint64_t extra_bytes = in.number(2);
    const uint64_t comment_bytes = in.number(2);
    entry.disk = static_cast<int>(in.number(2));
    in.take(2);  // Internal attributes.
    entry.is_marked_as_folder = (in.number(4) & kFolderAttribute) != 0;
    entry.header = signed_number(in, 4);
    const std::string_view name = in.take(name_bytes);
    entry.folder = name.substr(0, name.find('/') + 1);
    entry.name = name.substr(entry.folder.size());
    ByteCursor wide(zip64_extra(in.take(extra_bytes)));
    for (int64_t* field : {&entry.size, &entry.stored_size, &entry.header}) {
      if (*field == zip::kSeeZip64) *field = signed_number(wide, 8);
    }
    in.take(comment_bytes);
    if (entry.method != kDeflated && (entry.method != 0 || entry.stored_size != entry.size)) {
      throw_corrupt("the zip directory is damaged");
    }
    entries_.push_back(entry);
  }
  std::ranges::sort(entries_, {}, &Entry::name);
}

const ZipReader::Entry* ZipReader::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(entries_, name, {}, &Entry::name);
  return found != entries_.end() && found->name == name ? &*found : nullptr;
}

std::vector<std::string> ZipReader::names() const {
  std::vector<Entry> entries = entries_;
  std::ranges::sort(entries, {}, &Entry::header);
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const Entry& entry : entries) names.emplace_back(entry.name);
  return names;
}

const ZipReader::Entry& ZipReader::require(std::string_view name) const {
  const Entry* entry = find(name);
  if (!entry) throw_corrupt("the zip archive has no entry " + std::string(name));
  return *entry;
}

EntryReader ZipReader::open(std::string_view name) const {
  const Entry* entry = &require(name);
  char header[zip::kLocalHeaderBytes];
  archive_.read(entry->header, header, sizeof header);
  ByteCursor in(std::string_view(header, sizeof header));
  expect_signature(in, zip::kLocalHeader, "entry header");
  in.take(22);
  const int64_t name_bytes = signed_number(in, 2);
  const int64_t extra_bytes = signed_number(in, 2);
  const ByteRange stored = archive_.part(
      entry->header + zip::kLocalHeaderBytes + name_bytes + extra_bytes, entry->stored_size);
  return {entry->method == kDeflated ? inflated(stored, entry->size) : stored, std::string(name),
          entry->crc};
}

std::string ZipReader::read(std::string_view name, int64_t limit) const {
  if (const Entry* entry = find(name); entry && entry->size > limit) {
    throw_corrupt("the entry " + std::string(name) + " has " + std::to_string(entry->size) +
                  " bytes, over the limit of " + std::to_string(limit));
  }
  EntryReader entry = open(name);
  std::string contents(entry.size(), '\0');
  entry.read(0, contents.data(), entry.size());
  entry.finish();
  return contents;
}

}  // namespace shardproof::detail
