#include "checkpoint/record_reader.h"

#include <algorithm>
#include <string_view>

#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/pickle/opcodes.h"
#include "formats/zip/compression.h"
#include "formats/zip/zip_constants.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kMaxTensorPickleBytes = 64 << 10;

std::string pickle_in(const ZipReader& zip, int64_t limit) {
  constexpr int64_t kLongestByteOrder = 16;
  if (zip.contains("byteorder") && zip.read("byteorder", kLongestByteOrder) != "little") {
    throw Error(ErrorKind::unsupported, "the record is big-endian");
  }
  return zip.read("data.pkl", limit);
}

EntryReader storage_of(const ZipReader& zip, const StoredTensor& tensor) {
  EntryReader storage = zip.open("data/" + tensor.storage);
  check_inside_storage(tensor, storage.size());
  check_expansion(tensor, storage.size());
  return storage;
}

// `bytes` is the record's pickle. The storages of Opaque leaves are read into memory, and may have
// `limit` bytes in total.
StoredValue value_of(const std::string& bytes, const ZipReader& zip, int64_t limit) {
  Pickle pickle(bytes);
  int64_t left = limit;
  return read_value(pickle, pickle.root(), [&](std::string_view name) {
    std::string storage = zip.read("data/" + std::string(name), left);
    left -= std::ssize(storage);
    return storage;
  });
}

StoredValue value_in(const ZipReader& zip) {
  return value_of(pickle_in(zip, kMaxPickleBytes), zip, kMaxPickleBytes);
}

StoredValue checked_object_in(const ZipReader& zip) {
  StoredValue value = value_in(zip);
  for (const StoredTensor& tensor : value.tensors) storage_of(zip, tensor);
  return value;
}

void check_as_indexed(Dtype found, const Shape& found_size, Dtype dtype, const Shape& size) {
  if (found == dtype && found_size == size) return;
  throw_corrupt("the record holds " + std::string(found ? found->name : "an unknown dtype") + " " +
                to_text(found_size) + ", but the index says " + std::string(dtype->name) + " " +
                to_text(size));
}

StoredTensor plain_tensor(Dtype dtype, const Shape& size) {
  return {dtype, {}, size, row_major_strides(size)};
}

}  // namespace

std::string RecordReader::name_of(std::string_view key, const Location& location) {
  if (location.file < 0) return "'" + std::string(key) + "'";
  std::string& path = file_paths_[location.file];
  if (path.empty()) path = folder_ / files_[location.file];
  std::string name;
  name.reserve(key.size() + path.size() + sizeof "'' in ");
  name.append("'").append(key).append("' in ").append(path);
  return name;
}

const ByteRange& RecordReader::file_holding(const Location& location) {
  if (location.file < 0) throw_corrupt("its record is missing from the index");
  if (file_number_ != location.file) {
    file_number_ = -1;
    window_.reset();
    file_.reset();
    std::shared_ptr<const InputFile> file = folder_.files().open(folder_ / files_[location.file]);
    if (file) file_.emplace(std::move(file));
    file_number_ = location.file;
  }
  if (!file_) throw_corrupt("the file is missing");
  if (!file_->contains(location.offset, location.length)) {
    throw_corrupt("the file has " + std::to_string(file_->size()) +
                  " bytes, but the index puts a record of " + std::to_string(location.length) +
                  " at " + std::to_string(location.offset));
  }
  return *file_;
}

void RecordReader::read_window(const Location& first) {
  const int64_t end = std::clamp(read_ahead_to_, first.offset + first.length, file_->size());
  const int64_t bytes = std::min(end - first.offset, kReadAheadBytes + kSmallRecordBytes);
  window_.reset();
  // The memory can be reused unless the reader of an earlier record still refers to it.
  if (window_memory_.use_count() != 1) window_memory_ = std::make_shared<std::string>();
  window_memory_->resize(bytes);
  file_->read(first.offset, window_memory_->data(), bytes);
  window_.emplace(window_memory_);
  window_start_ = first.offset;
}

bool RecordReader::is_in_window(const Location& location) const {
  return location.file == file_number_ && window_ &&
         window_->contains(location.offset - window_start_, location.length);
}

std::string_view RecordReader::small_record(std::string_view key, const Location& location) {
  if (!is_in_window(location)) with_context(name_of(key, location), [&] { open(location); });
  return window_.value().view().substr(location.offset - window_start_, location.length);
}

ByteRange RecordReader::open(const Location& location) {
  ByteRange record = file_holding(location).part(location.offset, location.length);
  if (location.length <= kSmallRecordBytes) {
    if (!is_in_window(location)) read_window(location);
    record = window_->part(location.offset - window_start_, location.length);
  }
  return location.encoding == Encoding::zstd ? zstd_contents(std::move(record)) : record;
}

StoredValue RecordReader::read_object(const Item& item) {
  return with_context(name_of(item.key, item.location),
                      [&] { return checked_object_in(ZipReader(open(item.location))); });
}

ByteRange RecordReader::open_object(const Item& item) {
  return with_context(name_of(item.key, item.location), [&] { return open(item.location); });
}

// Tensors of one shape and dtype have the same pickle, and a model has few distinct shapes, so the
// parsed results are cached.
StoredTensor RecordReader::tensor_in(const ZipReader& zip) {
  constexpr size_t kMaxCachedPickles = 64;
  std::string pickle = pickle_in(zip, kMaxTensorPickleBytes);
  if (const auto known = tensors_by_pickle_.find(pickle); known != tensors_by_pickle_.end())
    return known->second;
  const StoredValue value = value_of(pickle, zip, kMaxTensorPickleBytes);
  if (!value.tree.get_if<TensorRef>()) throw_corrupt("the record holds no tensor");
  if (tensors_by_pickle_.size() == kMaxCachedPickles) tensors_by_pickle_.clear();
  return tensors_by_pickle_[std::move(pickle)] = value.tensors[0];
}

RecordReader::Stored RecordReader::find_tensor(const Item& item, const Box& box,
                                               const Location& location) {
  if (location.encoding == Encoding::raw) {
    return {plain_tensor(item.dtype, box.size), EntryReader(open(location), item.key, 0)};
  }
  // The index does not say that a record is safetensors. Such a record's length is that of the
  // tensor's bytes alone, and its offset is that of the header, which has no zip signature.
  if (location.encoding == Encoding::zip &&
      checked_bytes(box.size, item.dtype->size) == location.length &&
      ByteCursor(file_holding(location).read(location.offset, 4)).number(4) != zip::kLocalHeader) {
    return find_safetensor(item, box, location);
  }
  ZipReader zip(open(location));
  StoredTensor tensor = tensor_in(zip);
  check_as_indexed(tensor.dtype, tensor.size, item.dtype, box.size);
  EntryReader storage = storage_of(zip, tensor);
  return {std::move(tensor), std::move(storage), std::move(zip)};
}

RecordReader::Stored RecordReader::find_safetensor(const Item& item, const Box& box,
                                                   const Location& location) {
  const ByteRange file = file_->part(location.offset, file_->size() - location.offset);
  const std::pair place(location.file, location.offset);
  if (!headers_.contains(place)) {
    const auto tensors = parse_safetensors_header(read_safetensors_header(file), file.size());
    auto& by_key = headers_[place];
    for (const Safetensor& tensor : tensors) by_key.emplace(tensor.key, tensor);
  }
  const auto found = headers_[place].find(item.key);
  if (found == headers_[place].end()) throw_corrupt("the file's safetensors header lacks it");
  const Safetensor& tensor = found->second;
  check_as_indexed(tensor.dtype, tensor.shape, item.dtype, box.size);
  if (tensor.offsets && *tensor.offsets != box.offset) {
    throw_corrupt("the file holds the chunk at " + to_text(*tensor.offsets) +
                  ", but the index says " + to_text(box.offset));
  }
  return {plain_tensor(item.dtype, box.size),
          EntryReader(file.part(tensor.start, tensor.length), item.key, 0)};
}

TensorReader RecordReader::open_chunk(const Item& item, const Chunk& chunk) {
  std::string name = name_of(item.key, chunk.location);
  Stored stored = with_context(name, [&] { return find_tensor(item, chunk.box, chunk.location); });
  return {std::move(name), std::move(stored.tensor), std::move(stored.storage), copier_};
}

TensorReader RecordReader::open_shard(const SavedState& saved, int tensor, int shard) {
  const TensorAddress place = saved.address(tensor);
  const Item item = saved.item(place.item);
  if (item.dtype) return open_chunk(item, saved.chunk(tensor, shard));
  const TensorSpec& spec = saved.manifest.tensors[tensor];
  std::string name = name_of(item.key, item.location);
  Stored stored = with_context(name, [&] {
    const ZipReader zip(open(item.location));
    StoredValue value = value_in(zip);
    if (place.tensor >= std::ssize(value.tensors)) throw_corrupt("it changed while it was read");
    const StoredTensor& inner = value.tensors[place.tensor];
    check_as_indexed(inner.dtype, inner.size, spec.dtype, spec.shape);
    return Stored{inner, storage_of(zip, inner)};
  });
  return {std::move(name), std::move(stored.tensor), std::move(stored.storage), copier_};
}

bool RecordReader::verify(const Item& item, const Box& box, const Location& location,
                          const std::function<void(int64_t)>& on_read) {
  const auto read_through = [&](EntryReader entry) {
    for (int64_t done = 0; done < entry.size(); done += Copier::kScratchBytes) {
      const int64_t bytes = std::min(entry.size() - done, Copier::kScratchBytes);
      entry.read(done, copier_.scratch(), bytes);
      on_read(bytes);
    }
    entry.finish();
    return entry.has_checksum() || entry.size() == 0;
  };
  return with_context(name_of(item.key, location), [&] {
    std::optional<ZipReader> zip;
    if (item.dtype) {
      Stored stored = find_tensor(item, box, location);
      if (!stored.zip) return read_through(std::move(stored.storage));
      zip = std::move(stored.zip);
    } else {
      checked_object_in(zip.emplace(open(location)));
    }
    if (!zip->contains("version")) throw_corrupt("the record has no entry version");
    bool is_checked = true;
    for (const std::string& name : zip->names()) is_checked &= read_through(zip->open(name));
    zip->check_consistency();
    return is_checked;
  });
}

}  // namespace shardproof::detail
