#include "checker/memory_check.h"

#include <algorithm>
#include <numeric>

#include "values/text.h"

namespace harness {
namespace {

// The range of addresses from a local tensor's first byte to its last.
struct Span {
  uint64_t begin = 0;
  uint64_t end = 0;
  size_t owner = 0;
  const ReportedLocal* local = nullptr;
  int element_size = 0;

  bool is_dense() const {
    return end - begin == static_cast<uint64_t>(numel(local->shape)) * element_size;
  }

  std::vector<uint64_t> element_addresses() const {
    std::vector<uint64_t> addresses(numel(local->shape));
    for (int64_t i = 0; i < std::ssize(addresses); ++i) {
      const Shape index = unravel(i, local->shape);
      addresses[i] = begin + element_size * std::inner_product(index.begin(), index.end(),
                                                               local->strides.begin(), int64_t{0});
    }
    std::ranges::sort(addresses);
    return addresses;
  }
};

// Whether two overlapping spans have a byte in common. Views with gaps may interleave without one.
bool share_bytes(const Span& a, const Span& b) {
  if (a.begin == b.begin || (a.is_dense() && b.is_dense())) return true;
  const std::vector<uint64_t> others = b.element_addresses();
  return std::ranges::any_of(a.element_addresses(), [&](uint64_t address) {
    const auto next = std::ranges::upper_bound(others, address - b.element_size);
    return next != others.end() && *next < address + a.element_size;
  });
}

void add_spans(const PlacedTensor& placed, size_t owner, std::vector<Span>& spans) {
  for (const auto& [region, local] : placed.locals) {
    if (numel(local->shape) == 0) continue;
    int64_t last = 0;
    for (size_t d = 0; d < local->shape.size(); ++d) {
      last += (local->shape[d] - 1) * local->strides[d];
    }
    const int size = placed.tensor->dtype->size;
    spans.push_back({local->address, local->address + (last + 1) * size, owner, local, size});
  }
}

std::string name_of(const PlacedTensor& other, const PlacedTensor& blamed) {
  return other.name == blamed.name ? other.path : other.path + " of " + quote(other.name);
}

void check_overlaps(const std::vector<PlacedTensor>& placed, std::vector<Span> spans,
                    const MemoryCheck::KeptApart& kept_apart, std::vector<Finding>& findings) {
  std::ranges::sort(spans, {}, &Span::begin);
  std::map<size_t, size_t> sharers;
  for (size_t i = 0; i < spans.size(); ++i) {
    for (size_t j = i + 1; j < spans.size() && spans[j].begin < spans[i].end; ++j) {
      const auto [first, second] = std::minmax(spans[i].owner, spans[j].owner);
      const PlacedTensor& a = placed[first];
      const PlacedTensor& b = placed[second];
      const bool allowed =
          a.state != b.state && a.state->alias_group == b.state->alias_group && !kept_apart(a, b);
      if (!allowed && !sharers.contains(first) && share_bytes(spans[i], spans[j])) {
        sharers[first] = second;
      }
    }
  }
  for (const auto& [first, second] : sharers) {
    findings.push_back({placed[first].name, placed[first].path,
                        "expected memory of its own, found that it shares memory with " +
                            name_of(placed[second], placed[first])});
  }
}

}  // namespace

void MemoryCheck::check(const std::vector<PlacedTensor>& placed, const KeptApart& kept_apart,
                        std::vector<Finding>& findings) {
  std::unordered_map<uint64_t, std::pair<const PlacedTensor*, Place>> first_seen;
  std::vector<Span> spans;
  for (size_t owner = 0; owner < placed.size(); ++owner) {
    const PlacedTensor& leaf = placed[owner];
    Place place;
    for (const auto& [region, local] : leaf.locals) {
      if (numel(local->shape) == 0) continue;
      Shape strides = local->strides;
      for (size_t d = 0; d < strides.size(); ++d) strides[d] *= local->shape[d] > 1 ? 1 : 0;
      place.emplace_back(local->address, std::move(strides));
    }
    const uint64_t allocation = leaf.tensor->allocation;
    const auto [entry, is_first] = first_seen.try_emplace(allocation, &leaf, place);
    const auto& [first, first_place] = entry->second;
    if (is_first) add_spans(leaf, owner, spans);
    const auto known = places_.find(allocation);
    if (known != places_.end() && known->second != place) {
      findings.push_back({leaf.name, leaf.path,
                          "expected the memory that it had, found other memory (a template not "
                          "filled in place, or a broadcast's source not returning its own state)"});
    } else if (known == places_.end() && place != first_place) {
      findings.push_back(
          {leaf.name, leaf.path,
           "expected it tied to " + name_of(*first, leaf) + ", found it in memory of its own"});
    }
  }
  for (auto& [allocation, seen] : first_seen) places_.try_emplace(allocation, seen.second);
  check_overlaps(placed, std::move(spans), kept_apart, findings);
}

}  // namespace harness
