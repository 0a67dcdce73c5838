#include "layout/cover.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <utility>

namespace shardproof::detail {
namespace {

constexpr size_t kScanLimit = 8;

// The dimension with the most distinct offsets.
size_t most_cut_dimension(std::span<const Box* const> boxes) {
  size_t best = 0;
  ptrdiff_t most = 0;
  Shape offsets(boxes.size());
  for (size_t d = 0; d < boxes[0]->offset.size(); ++d) {
    for (size_t i = 0; i < boxes.size(); ++i) offsets[i] = boxes[i]->offset[d];
    std::sort(offsets.begin(), offsets.end());
    const ptrdiff_t distinct = std::unique(offsets.begin(), offsets.end()) - offsets.begin();
    if (distinct > most) {
      most = distinct;
      best = d;
    }
  }
  return best;
}

// Appends the parts of `box` outside `hole`, which lies inside it.
void append_remainder(Box box, const Box& hole, std::vector<Box>& rest) {
  for (size_t d = 0; d < box.size.size(); ++d) {
    const auto append = [&](int64_t begin, int64_t end) {
      if (begin == end) return;
      rest.push_back(box);
      rest.back().offset[d] = begin;
      rest.back().size[d] = end - begin;
    };
    append(box.offset[d], hole.offset[d]);
    append(hole.offset[d] + hole.size[d], box.offset[d] + box.size[d]);
    box.offset[d] = hole.offset[d];
    box.size[d] = hole.size[d];
  }
}

// The slow path of `cover`, for candidates that overlap or leave a gap. Each candidate in turn is
// cut out of what is still uncovered.
std::optional<std::vector<SourcePart>> cover_by_subtraction(
    const std::vector<SourcePart>& candidates, const Box& wanted) {
  std::vector<SourcePart> parts;
  std::vector<Box> gaps = {wanted};
  for (const SourcePart& candidate : candidates) {
    for (Box& gap : std::exchange(gaps, {})) {
      if (overlap(gap, candidate.box)) {
        parts.push_back({candidate.source, intersection(gap, candidate.box)});
        append_remainder(std::move(gap), parts.back().box, gaps);
      } else {
        gaps.push_back(std::move(gap));
      }
    }
  }
  if (!gaps.empty()) return std::nullopt;
  return parts;
}

}  // namespace

BoxSet::BoxSet(std::span<const Box* const> boxes) : boxes_(boxes.begin(), boxes.end()) {
  if (boxes_.size() <= kScanLimit || boxes_[0]->size.empty()) return;
  dim_ = most_cut_dimension(boxes_);
  sorted_.reserve(boxes_.size());
  for (int i = 0; i < std::ssize(boxes_); ++i) {
    const int64_t begin = boxes_[i]->offset[dim_];
    sorted_.push_back({begin, begin + boxes_[i]->size[dim_], i});
  }
  std::ranges::sort(sorted_, {}, &Entry::begin);
  for (size_t i = 1; i < sorted_.size(); ++i) {
    sorted_[i].reach = std::max(sorted_[i].reach, sorted_[i - 1].reach);
  }
}

absl::InlinedVector<int, 1> BoxSet::overlapping(const Box& box) const {
  absl::InlinedVector<int, 1> found;
  if (sorted_.empty()) {
    for (int i = 0; i < std::ssize(boxes_); ++i) {
      if (overlap(*boxes_[i], box)) found.push_back(i);
    }
    return found;
  }
  const int64_t end = box.offset[dim_] + box.size[dim_];
  auto entry = std::ranges::upper_bound(sorted_, box.offset[dim_], {}, &Entry::reach);
  for (; entry != sorted_.end() && entry->begin < end; ++entry) {
    if (overlap(*boxes_[entry->position], box)) found.push_back(entry->position);
  }
  std::sort(found.begin(), found.end());
  return found;
}

bool tiles(const std::vector<const Box*>& boxes, const Box& region) {
  int64_t left = volume(region.size);
  for (const Box* box : boxes) {
    left -= volume(box->size);
    if (left < 0) return false;
  }
  if (left > 0) return false;
  if (boxes.size() <= 2) return boxes.size() < 2 || !overlap(*boxes[0], *boxes[1]);
  const BoxSet set(boxes);
  return std::ranges::none_of(boxes,
                              [&](const Box* box) { return set.overlapping(*box).size() > 1; });
}

std::optional<std::vector<SourcePart>> cover(const BoxSet& sources, const Box& wanted) {
  std::vector<SourcePart> parts;
  for (int source : sources.overlapping(wanted)) {
    parts.push_back({source, intersection(sources[source], wanted)});
  }
  std::vector<const Box*> boxes;
  boxes.reserve(parts.size());
  for (const SourcePart& part : parts) boxes.push_back(&part.box);
  if (tiles(boxes, wanted)) return parts;
  return cover_by_subtraction(parts, wanted);
}

}  // namespace shardproof::detail
