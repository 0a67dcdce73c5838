#include "formats/torch_save/torch_archive.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/pickle/flatten.h"
#include "formats/pickle/pickle_length.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kSignatureBytes = 32;

// Parses the pickle at `position`, and moves that past it.
std::shared_ptr<OwnedPickle> next_pickle(const ByteRange& file, int64_t& position) {
  const int64_t length = pickle_length(file, position);
  position += length;
  return std::make_shared<OwnedPickle>(file.read(position - length, length));
}

void check_ends_at(const ByteRange& file, int64_t position) {
  if (position == file.size()) return;
  throw_corrupt(fmt::format("it has {} bytes after its end", file.size() - position));
}

std::vector<StorageReference> storages_in(Pickle& pickle) {
  std::vector<StorageReference> storages;
  for (const PyValue* reference : pickle.references()) {
    const std::optional<StorageReference> storage = storage_reference(*reference);
    if (!storage) continue;
    pickle.charge(std::ssize(storage->name));
    storages.push_back(*storage);
  }
  return storages;
}

[[noreturn]] void refuse_big_endian() {
  throw Error(ErrorKind::unsupported, "it was written on a big-endian machine");
}

}  // namespace

std::optional<TorchFormat> torch_format_of(std::string_view start) {
  constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (start.starts_with("PK\3\4")) return TorchFormat::zip;
  if (start.size() < 2 || start[0] != '\x80' || start[1] < 2 || start[1] > 5) return std::nullopt;
  const bool is_legacy = start.substr(0, kSignatureBytes).find(kLegacyMagic) != std::string::npos;
  return is_legacy ? TorchFormat::legacy : TorchFormat::pickle;
}

TorchArchive::TorchArchive(const ByteRange& file) {
  const std::string start = file.read(0, std::min(file.size(), kSignatureBytes));
  if (start.empty()) throw_corrupt("the file is empty");
  if (start.starts_with("version http")) throw_corrupt("it is a Git LFS pointer; run git lfs pull");
  const std::optional<TorchFormat> format = torch_format_of(start);
  if (!format)
    throw_corrupt("it starts as neither a zip archive nor a pickle, as torch.save would");
  format_ = *format;
  if (format_ == TorchFormat::zip) {
    read_zip(file);
  } else if (format_ == TorchFormat::legacy) {
    read_legacy(file);
  } else {
    int64_t position = 0;
    pickle_ = next_pickle(file, position);
    check_ends_at(file, position);
  }
  for (const StorageReference& storage : storages_in(pickle_->pickle)) {
    const std::string entry = "data/" + std::string(storage.name);
    if (size_of(entry) >= storage.bytes) continue;
    throw_corrupt(fmt::format("{} has {} bytes, but the pickle expects {}", entry, size_of(entry),
                              storage.bytes));
  }
}

void TorchArchive::read_zip(const ByteRange& file) {
  constexpr int64_t kLongestByteOrder = 16;
  const ZipReader& zip = zip_.emplace(file);
  zip.check_consistency();
  if (zip.size_of("data.pkl") > kMaxPickleBytes) {
    throw Error(ErrorKind::unsupported, "its pickle is larger than 1 GiB");
  }
  if (!zip.contains("version") && !zip.contains(".data/version")) {
    throw_corrupt("the zip archive has no entry version");
  }
  if (zip.contains("byteorder") && zip.read("byteorder", kLongestByteOrder) != "little") {
    refuse_big_endian();
  }
  if (zip.contains("constants.pkl")) format_ = TorchFormat::torchscript;
  std::string bytes = zip.read("data.pkl", kMaxPickleBytes);
  if (!bytes.starts_with('\x80')) {
    throw Error(ErrorKind::unsupported, "data.pkl is not a pickle of protocol 2 or later");
  }
  pickle_ = std::make_shared<OwnedPickle>(std::move(bytes));
}

void TorchArchive::read_legacy(const ByteRange& file) {
  constexpr int64_t kVersion = 1001;
  constexpr int kCountBytes = 8;
  int64_t position = pickle_length(file, 0);
  if (next_pickle(file, position)->pickle.root().integer() != kVersion) {
    throw_corrupt("its version is not that of the legacy format");
  }
  if (!next_pickle(file, position)->pickle.root().at("little_endian").boolean()) {
    refuse_big_endian();
  }
  pickle_ = next_pickle(file, position);
  std::map<std::string_view, StorageReference> declared;
  for (const StorageReference& storage : storages_in(pickle_->pickle)) {
    declared.emplace(storage.name, storage);
  }
  const std::shared_ptr<OwnedPickle> names = next_pickle(file, position);
  for (const PyValue* name : names->pickle.root().items()) {
    const std::string entry = "data/" + std::string(name->text());
    const auto found = declared.extract(name->text());
    if (!found) throw_corrupt("it lists " + entry + " twice, or for no tensor");
    const StorageReference& storage = found.mapped();
    if (!file.contains(position, kCountBytes + storage.bytes)) {
      throw_corrupt(
          fmt::format("it has {} bytes, too few for its storages: it was cut short", file.size()));
    }
    const uint64_t count = ByteCursor(file.read(position, kCountBytes)).number(kCountBytes);
    if (count != static_cast<uint64_t>(storage.bytes / storage.dtype->size)) {
      throw_corrupt(fmt::format("{} has {} elements, but the pickle expects {}", entry, count,
                                storage.bytes / storage.dtype->size));
    }
    storages_.emplace(entry, file.part(position + kCountBytes, storage.bytes));
    storage_order_.push_back(entry);
    position += kCountBytes + storage.bytes;
  }
  check_ends_at(file, position);
}

std::vector<std::string> TorchArchive::entries() const {
  return zip_ ? zip_->names() : storage_order_;
}

int64_t TorchArchive::size_of(const std::string& entry) const {
  return zip_ ? zip_->size_of(entry) : open(entry).size();
}

EntryReader TorchArchive::open(const std::string& entry) const {
  if (zip_) return zip_->open(entry);
  const auto found = storages_.find(entry);
  if (found == storages_.end()) throw_corrupt("it lacks the storage " + entry);
  return {found->second, entry, 0};
}

EntryReader TorchArchive::open_checked(const std::string& entry) {
  if (const auto known = checked_.find(entry); known != checked_.end() && known->second) {
    throw Error(*known->second);
  }
  if (latest_ && latest_->first == entry) return latest_->second;
  latest_.reset();
  EntryReader reader = open(entry);
  if (!checked_.contains(entry)) {
    try {
      reader.finish();
      checked_[entry];
    } catch (const Error& error) {
      checked_[entry] = error;
      throw;
    }
  }
  reader.skip_checksum();
  return latest_.emplace(entry, std::move(reader)).second;
}

}  // namespace shardproof::detail
