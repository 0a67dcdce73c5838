#include "model/region.h"

#include <algorithm>

namespace harness {
namespace {

// Returns the rest of the run that holds the index at `position` in the list of all held indices.
Run run_from(const Runs& runs, int64_t position) {
  for (const Run& run : runs) {
    if (position < run.length) return {run.start + position, run.length - position};
    position -= run.length;
  }
  return {};
}

}  // namespace

int64_t total_length(const Runs& runs) {
  int64_t length = 0;
  for (const Run& run : runs) length += run.length;
  return length;
}

Runs slice(const Runs& runs, int64_t first, int64_t count) {
  Runs part;
  for (const Run& run : runs) {
    const int64_t skipped = std::min(first, run.length);
    const int64_t taken = std::min(count, run.length - skipped);
    if (taken > 0) part.push_back({run.start + skipped, taken});
    first -= skipped;
    count -= taken;
  }
  if (part.empty()) part.push_back({runs.back().start + runs.back().length, 0});
  return part;
}

Region Region::whole(const Shape& shape) {
  return box(Shape(shape.size(), 0), shape);
}

Region Region::box(const Shape& offset, const Shape& size) {
  Region region;
  for (size_t d = 0; d < size.size(); ++d) region.dims.push_back({{offset[d], size[d]}});
  return region;
}

Shape Region::local_shape() const {
  Shape shape;
  for (const Runs& runs : dims) shape.push_back(total_length(runs));
  return shape;
}

int64_t Region::volume() const {
  int64_t count = 1;
  for (const Runs& runs : dims) count *= total_length(runs);
  return count;
}

std::vector<Box> Region::boxes() const {
  if (volume() == 0) return {};
  std::vector<Box> boxes(1);
  for (const Runs& runs : dims) {
    std::vector<Box> extended;
    for (const Box& box : boxes) {
      int64_t at = 0;
      for (const Run& run : runs) {
        Box& longer = extended.emplace_back(box);
        longer.offset.push_back(run.start);
        longer.size.push_back(run.length);
        longer.at.push_back(at);
        at += run.length;
      }
    }
    boxes = std::move(extended);
  }
  return boxes;
}

bool Region::contains(const Shape& coordinates) const {
  for (size_t d = 0; d < dims.size(); ++d) {
    const auto holds = [index = coordinates[d]](const Run& run) {
      return index >= run.start && index < run.start + run.length;
    };
    if (std::ranges::none_of(dims[d], holds)) return false;
  }
  return true;
}

void Region::for_each_stretch(const Shape& shape, int64_t first, int64_t count,
                              const std::function<void(int64_t, int64_t)>& visit) const {
  // The trailing dimensions that are held whole lie end to end in both tensors.
  size_t cut = dims.size();
  int64_t inner = 1;
  while (cut > 0 && total_length(dims[cut - 1]) == shape[cut - 1]) inner *= shape[--cut];

  for (const int64_t end = first + count; first < end;) {
    int64_t outer = first / inner;
    int64_t position = first % inner;
    int64_t length = inner - position;
    int64_t stride = inner;
    for (size_t d = cut; d-- > 0;) {
      const int64_t held = total_length(dims[d]);
      const Run run = run_from(dims[d], outer % held);
      if (d + 1 == cut) length += (run.length - 1) * inner;
      position += run.start * stride;
      stride *= shape[d];
      outer /= held;
    }
    length = std::min(length, end - first);
    visit(position, length);
    first += length;
  }
}

int64_t common_volume(const Region& a, const Region& b) {
  int64_t volume = 1;
  for (size_t d = 0; d < a.dims.size() && volume > 0; ++d) {
    int64_t common = 0;
    for (const Run& x : a.dims[d]) {
      for (const Run& y : b.dims[d]) {
        common += std::max<int64_t>(
            0, std::min(x.start + x.length, y.start + y.length) - std::max(x.start, y.start));
      }
    }
    volume *= common;
  }
  return volume;
}

}  // namespace harness
