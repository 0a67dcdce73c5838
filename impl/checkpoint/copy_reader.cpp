#include "checkpoint/copy_reader.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "formats/dcp/record_pattern.h"

namespace shardproof::detail {
namespace {

class CopyReader {
 public:
  CopyReader(RecordReader& reader, const SavedState& saved, const Copies& copies,
             const Views& target)
      : reader_(reader),
        saved_(saved),
        copies_(copies),
        to_(copies.views_of(target, &Copy::to)),
        shortcuts_(copies.pattern_count()) {}

  void run() {
    const std::vector<int> order = stored_order();
    size_t ahead = 0;  // The first copy beyond the current read-ahead.
    for (std::span<const int> left = order; !left.empty();) {
      const size_t next = order.size() - left.size();
      if (ahead <= next) ahead = next + plan_read_ahead(left);
      size_t count = 1;
      while (count < left.size() && shard_of(left[count]) == shard_of(left[0])) ++count;
      if (count < left.size()) to_.prefetch(left[count]);
      if (!read_by_pattern(left.first(count))) read_by_parsing(left.first(count));
      left = left.subspan(count);
    }
    reader_.read_ahead_to(0);
  }

 private:
  // What is worked out once for the copies that share a pattern, and a form of target.
  struct Shortcut {
    int target_form = -1;
    RecordPattern* record = nullptr;  // Null if there is no shortcut.
    ptrdiff_t offset = 0;             // Where the copied box starts in the record's data.
    HostCopy copy;
  };

  std::pair<int, int> shard_of(int copy) const {
    return {copies_.source(copy), copies_.pattern(copy).from.shard};
  }

  const Location& location_of(int copy) const {
    return saved_.location(copies_.source(copy), copies_.pattern(copy).from.shard);
  }

  // Within a file, the copies are mostly in order already.
  std::vector<int> stored_order() const {
    const int count = static_cast<int>(copies_.size());
    std::vector<int> ends(reader_.file_count() + 1);
    for (int copy = 0; copy < count; ++copy) ++ends[location_of(copy).file + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<int> order(count);
    for (int copy = 0; copy < count; ++copy) order[ends[location_of(copy).file]++] = copy;
    const auto place = [&](int copy) {
      return std::pair(location_of(copy).offset, shard_of(copy));
    };
    for (int start = 0; const int end : ends) {
      const std::span<int> of_file(order.begin() + start, order.begin() + end);
      if (!std::ranges::is_sorted(of_file, {}, place)) std::ranges::stable_sort(of_file, {}, place);
      start = end;
    }
    return order;
  }

  // Returns how many of the copies have small records that follow each other directly.
  size_t plan_read_ahead(std::span<const int> copies) {
    const Location& first = location_of(copies[0]);
    int64_t end = first.offset;
    size_t count = 0;
    for (; count < copies.size(); ++count) {
      const Location& next = location_of(copies[count]);
      if (next.file != first.file || next.offset > end || next.length > kSmallRecordBytes ||
          next.offset - first.offset > kReadAheadBytes) {
        break;
      }
      end = std::max(end, next.offset + next.length);
    }
    reader_.read_ahead_to(end);
    return count;
  }

  const Shortcut& shortcut_of(int copy) {
    Shortcut& shortcut = shortcuts_[copies_.pattern_number(copy)];
    if (shortcut.target_form == to_.form_number(copy)) return shortcut;
    shortcut.target_form = to_.form_number(copy);
    shortcut.record = nullptr;
    const View& to = to_.form(copy).view;
    const TensorSpec& spec = saved_.manifest.tensors[copies_.source(copy)];
    if (!to.device.is_host() || to.dtype != spec.dtype) return shortcut;
    const Region& region = copies_.pattern(copy).from;
    const Shape& size = spec.shards[region.shard].size;
    shortcut.record = records_.find(spec.dtype, size);
    const View from{nullptr, region.box.size, row_major_strides(size), spec.dtype};
    for (size_t d = 0; d < size.size(); ++d) {
      shortcut.offset += region.box.offset[d] * from.stride[d] * spec.dtype->size;
    }
    shortcut.copy = HostCopy(to, from);
    return shortcut;
  }

  // These two take the copies from one shard. This one returns false, having copied nothing, unless
  // the record is intact, and a small one as we write them.
  bool read_by_pattern(std::span<const int> copies) {
    const int tensor = copies_.source(copies[0]);
    const Location& location = location_of(copies[0]);
    if (saved_.is_inner(tensor) || location.encoding != Encoding::zip ||
        location.length > kSmallRecordBytes ||
        !std::ranges::all_of(copies, [&](int copy) { return shortcut_of(copy).record; })) {
      return false;
    }
    const char* data = shortcut_of(copies[0]).record->data_in(
        reader_.small_record(saved_.items.key(tensor), location));
    if (!data) return false;
    for (const int copy : copies) {
      const Shortcut& shortcut = shortcut_of(copy);
      shortcut.copy(to_.data(copy), reinterpret_cast<const std::byte*>(data) + shortcut.offset);
    }
    return true;
  }

  void read_by_parsing(std::span<const int> copies) {
    const auto [tensor, shard] = shard_of(copies[0]);
    TensorReader reader = reader_.open_shard(saved_, tensor, shard);
    parts_.clear();
    for (const int copy : copies) parts_.push_back({copies_.pattern(copy).from.box, to_[copy]});
    reader.read(parts_);
    reader.finish();
  }

  RecordReader& reader_;
  const SavedState& saved_;
  const Copies& copies_;
  const ViewList to_;  // By copy.
  RecordPatterns records_;
  std::vector<Shortcut> shortcuts_;  // By the pattern of a copy.
  std::vector<TensorReader::Part> parts_;
};

}  // namespace

void read_copies(RecordReader& reader, const SavedState& saved, const Copies& copies,
                 const Views& target) {
  CopyReader(reader, saved, copies, target).run();
}

}  // namespace shardproof::detail
