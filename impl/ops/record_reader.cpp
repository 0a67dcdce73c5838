#include "ops/record_reader.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "format/little_endian.h"
#include "format/pickle_opcodes.h"
#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// Small enough to stay in the cache between the read, the checksum and the copy.
constexpr int64_t kSlabBytes = 1 << 20;

// Records up to this size are read whole, together with wanted ones that follow them directly.
constexpr int64_t kSmallRecordBytes = 64 << 10;

StoredValue read_pickle(const ZipReader& zip) {
  constexpr int64_t kLongestByteOrder = 16;
  if (zip.contains("byteorder") && zip.read("byteorder", kLongestByteOrder) != "little") {
    throw Error(ErrorKind::unsupported, "the record is big-endian");
  }
  const std::string bytes = zip.read("data.pkl", kMaxPickleBytes);
  Pickle pickle(bytes);
  return read_value(pickle, pickle.root(), [&](std::string_view name) {
    return zip.read("data/" + std::string(name), kMaxPickleBytes);
  });
}

void check_inside_storage(const StoredTensor& tensor, int64_t storage_bytes) {
  int64_t last = tensor.offset;
  bool valid = last >= 0;
  for (size_t d = 0; valid && d < tensor.size.size(); ++d) {
    int64_t reach = 0;
    valid = tensor.stride[d] >= 0 &&
            !__builtin_mul_overflow(tensor.size[d] - 1, tensor.stride[d], &reach) &&
            !__builtin_add_overflow(last, reach, &last);
  }
  if (!valid || last >= storage_bytes / tensor.dtype->size) {
    throw_corrupt("the record's tensor reaches outside its storage");
  }
}

// Copies the wanted parts of one stored tensor, a slab of its storage at a time.
class TensorStream {
 public:
  TensorStream(const StoredTensor& tensor, EntryReader& storage,
               std::span<const RecordReader::Request> requests, std::byte* scratch)
      : tensor_(tensor),
        storage_(storage),
        requests_(requests),
        wanted_(boxes_of(requests)),
        scratch_(scratch) {}

  // Halving along the largest stride visits a dense storage in order, however it is permuted.
  void read(const Box& box) {
    const std::vector<int> requests = wanted_.overlapping(box);
    if (requests.empty()) return;
    const View stored{scratch_, box.size,     tensor_.stride, tensor_.dtype,
                      {},       tensor_.conj, tensor_.neg};
    if (stored.extent() <= kSlabBytes) return read_slab(box, stored, requests);

    size_t widest = 0;
    for (size_t d = 0; d < box.size.size(); ++d) {
      if (box.size[d] > 1 && (box.size[widest] == 1 || stored.stride[d] > stored.stride[widest])) {
        widest = d;
      }
    }
    Box half = box;
    half.size[widest] /= 2;
    read(half);
    half.offset[widest] += half.size[widest];
    half.size[widest] = box.size[widest] - half.size[widest];
    read(half);
  }

 private:
  static std::vector<const Box*> boxes_of(std::span<const RecordReader::Request> requests) {
    std::vector<const Box*> boxes;
    boxes.reserve(requests.size());
    for (const RecordReader::Request& request : requests) boxes.push_back(&request.from.box);
    return boxes;
  }

  // `stored` is the slab as it would lie in the scratch buffer.
  void read_slab(const Box& slab, const View& stored, const std::vector<int>& requests) {
    int64_t first = tensor_.offset;
    for (size_t d = 0; d < slab.size.size(); ++d) first += slab.offset[d] * tensor_.stride[d];
    const auto read_into = [&](std::byte* out) {
      storage_.read(first * tensor_.dtype->size, out, stored.extent());
    };

    bool staged = false;
    for (int i : requests) {
      const auto& [from, target] = requests_[i];
      const Box part = intersection(from.box, slab);
      const View to = target.part(relative_to(part, from.box.offset));
      if (requests.size() == 1 && to.size == slab.size && to.dtype == stored.dtype &&
          to.device.is_host() && to.is_plain_run() && stored.is_plain_run()) {
        return read_into(to.data);
      }
      if (!std::exchange(staged, true)) read_into(scratch_);
      copy_values(to, stored.part(relative_to(part, slab.offset)));
    }
  }

  const StoredTensor& tensor_;
  EntryReader& storage_;
  std::span<const RecordReader::Request> requests_;
  BoxSet wanted_;
  std::byte* scratch_;
};

}  // namespace

template <class Action>
auto RecordReader::naming_record(const Item& item, const Location& location, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.kind(), "'" + item.key + "' in " +
                                  (folder_ / index_.files[location.file]).string() + ": " +
                                  error.what());
  }
}

const InputFile& RecordReader::file_holding(const Location& location) {
  if (file_number_ != location.file) {
    window_.clear();
    file_ = folder_.files().open(folder_ / index_.files[location.file]);
    file_number_ = location.file;
  }
  if (!file_) throw_corrupt("the file is missing");
  if (location.offset > file_->size() || location.length > file_->size() - location.offset) {
    throw_corrupt("the file has " + std::to_string(file_->size()) +
                  " bytes, but the index puts a record of " + std::to_string(location.length) +
                  " at " + std::to_string(location.offset));
  }
  return *file_;
}

ByteRange RecordReader::open(const Location& location, int64_t read_ahead_to) {
  const InputFile& file = file_holding(location);
  if (location.length > kSmallRecordBytes) return {file, location.offset, location.length};
  const int64_t end = location.offset + location.length;
  if (location.offset < window_start_ || end > window_start_ + std::ssize(window_)) {
    window_start_ = location.offset;
    window_.resize(std::clamp(read_ahead_to, end, file.size()) - window_start_);
    file.read(window_start_, window_.data(), std::ssize(window_));
  }
  return ByteRange(
      std::string_view(window_).substr(location.offset - window_start_, location.length));
}

StoredValue RecordReader::read_object(const Item& item) {
  Findings findings;
  check_location(item, item.location, 0, findings);
  findings.raise();
  return naming_record(item, item.location,
                       [&] { return read_pickle(ZipReader(open(item.location, 0))); });
}

void RecordReader::read(const SavedState& saved, std::vector<Request> requests, bool verify) {
  const auto shard_of = [&](const Request& request) -> const StoredShard& {
    return saved.shards[request.from.tensor][request.from.shard];
  };
  const auto order = [&](const Request& request) {
    const Location& location = *shard_of(request).location;
    return std::tuple(location.file, location.offset, request.from.tensor, request.from.shard);
  };
  std::ranges::sort(requests, {}, order);

  auto ahead = requests.begin();  // The first request that the last read-ahead does not reach.
  int64_t read_ahead_to = 0;
  for (auto begin = requests.begin(); begin != requests.end();) {
    const auto end = std::find_if(begin, requests.end(), [&](const Request& request) {
      return order(request) != order(*begin);
    });
    const StoredShard& shard = shard_of(*begin);
    const Location& location = *shard.location;
    naming_record(*shard.item, location, [&] {
      file_holding(location);
      if (ahead <= begin) {
        read_ahead_to = location.offset;
        for (ahead = begin; ahead != requests.end(); ++ahead) {
          const Location& next = *shard_of(*ahead).location;
          if (next.file != location.file || next.offset > read_ahead_to ||
              next.length > kSmallRecordBytes || next.offset - location.offset > kSlabBytes) {
            break;
          }
          read_ahead_to = std::max(read_ahead_to, next.offset + next.length);
        }
      }
      read_shard(saved, std::span<const Request>(begin, end), open(location, read_ahead_to),
                 verify);
    });
    begin = end;
  }
}

void RecordReader::read_shard(const SavedState& saved, std::span<const Request> requests,
                              ByteRange record, bool verify) {
  const Region& region = requests[0].from;
  const TensorSpec& spec = saved.manifest.tensors[region.tensor];
  const Shape& size = spec.shards[region.shard].size;
  const int ordinal = saved.shards[region.tensor][region.shard].tensor;

  const ZipReader zip(record);
  const StoredValue value = read_pickle(zip);
  if (ordinal >= std::ssize(value.tensors)) throw_corrupt("the record holds no tensor");
  const StoredTensor& tensor = value.tensors[ordinal];
  if (tensor.size != size || tensor.dtype != spec.dtype) {
    throw_corrupt("the record holds " + std::string(tensor.dtype->name) + " " +
                  to_text(tensor.size) + ", but the index says " + std::string(spec.dtype->name) +
                  " " + to_text(size));
  }
  EntryReader storage = zip.open("data/" + tensor.storage);
  check_inside_storage(tensor, storage.size());
  if (!verify) storage.skip_checksum();
  if (!scratch_.owner) scratch_ = allocate_buffer(kSlabBytes);
  TensorStream(tensor, storage, requests, scratch_.data).read(whole(size));
  storage.finish();
}

}  // namespace shardproof::detail
