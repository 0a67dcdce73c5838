#include "layout/overlap.h"

#include <algorithm>
#include <queue>
#include <span>

namespace shardproof::detail {
namespace {

// The addresses from a view's first byte to its last.
struct AddressRange {
  uintptr_t begin;
  uintptr_t end;
  size_t view;
};

// Walks a view's contiguous runs of bytes, in order of address.
class RunCursor {
 public:
  explicit RunCursor(const View& view)
      : begin_(reinterpret_cast<uintptr_t>(view.data)), length_(view.dtype->size) {
    for (size_t d = 0; d < view.size.size(); ++d) {
      if (view.size[d] > 1) outer_.push_back({view.stride[d] * view.dtype->size, view.size[d]});
    }
    std::ranges::sort(outer_, {}, &Dimension::step);
    while (!outer_.empty() && outer_.front().step == length_) {
      length_ *= outer_.front().size;
      outer_.erase(outer_.begin());
    }
  }

  uintptr_t begin() const { return begin_; }
  uintptr_t end() const { return begin_ + length_; }

  // Moves to the next run. Returns false if there is none.
  bool advance() {
    for (Dimension& dimension : outer_) {
      begin_ += dimension.step;
      if (++dimension.index < dimension.size) return true;
      begin_ -= dimension.step * std::exchange(dimension.index, 0);
    }
    return false;
  }

 private:
  struct Dimension {
    int64_t step;  // In bytes.
    int64_t size;
    int64_t index = 0;
  };

  uintptr_t begin_;
  int64_t length_;
  std::vector<Dimension> outer_;
};

// For views whose address ranges intersect: walks all their runs in order of address, and returns
// two of the views as soon as a run starts before the previous one has ended.
std::optional<std::pair<size_t, size_t>> merge_runs(std::span<const AddressRange> ranges,
                                                    const ViewList& views) {
  std::vector<RunCursor> cursors;
  cursors.reserve(ranges.size());
  const auto is_later = [&](size_t a, size_t b) { return cursors[a].begin() > cursors[b].begin(); };
  std::priority_queue<size_t, std::vector<size_t>, decltype(is_later)> next(is_later);
  for (const AddressRange& range : ranges) {
    cursors.emplace_back(views[range.view]);
    next.push(cursors.size() - 1);
  }
  size_t previous = 0;
  for (uintptr_t reached = 0; !next.empty();) {
    const size_t current = next.top();
    next.pop();
    if (cursors[current].begin() < reached) {
      return std::minmax(ranges[previous].view, ranges[current].view);
    }
    reached = cursors[current].end();
    previous = current;
    if (cursors[current].advance()) next.push(current);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::pair<size_t, size_t>> find_overlap(const ViewList& views,
                                                      const std::vector<int>& positions) {
  std::vector<AddressRange> ranges;
  ranges.reserve(positions.size());
  for (const size_t i : positions) {
    const auto begin = reinterpret_cast<uintptr_t>(views.data(i));
    if (views.form(i).extent > 0) ranges.push_back({begin, begin + views.form(i).extent, i});
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  for (size_t first = 0, last = 0; first < ranges.size(); first = last) {
    uintptr_t end = ranges[first].end;
    for (++last; last < ranges.size() && ranges[last].begin < end; ++last) {
      end = std::max(end, ranges[last].end);
    }
    if (last - first == 1) continue;
    if (auto pair = merge_runs(std::span(ranges).subspan(first, last - first), views)) return pair;
  }
  return std::nullopt;
}

SpannedAddresses::SpannedAddresses(const std::vector<const ViewList*>& lists) {
  for (const ViewList* views : lists) {
    for (size_t i = 0; i < views->size(); ++i) {
      const auto begin = reinterpret_cast<uintptr_t>(views->data(i));
      if (views->form(i).extent > 0) spans_.emplace_back(begin, begin + views->form(i).extent);
    }
  }
  std::ranges::sort(spans_);
  uintptr_t reach = 0;
  for (auto& [begin, end] : spans_) end = reach = std::max(reach, end);
}

bool SpannedAddresses::meets(const ViewList& views, size_t i) const {
  const auto begin = reinterpret_cast<uintptr_t>(views.data(i));
  const auto first =
      std::ranges::partition_point(spans_, [&](const auto& span) { return span.second <= begin; });
  return views.form(i).extent > 0 && first != spans_.end() &&
         first->first < begin + views.form(i).extent;
}

}  // namespace shardproof::detail
