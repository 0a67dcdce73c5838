#include "model/buffers.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "protocol/constants.h"

namespace harness {
namespace {

// The margin in bytes before each tensor in a shared buffer. It is a multiple of every element
// size, so the tensors stay aligned.
constexpr int64_t kGap = 64;

// A local tensor's view, and the number of elements in the memory behind that view.
struct Footprint {
  View view;
  int64_t elements = 0;
};

// Lays a tensor out without gaps. `order` lists its dimensions from outermost to innermost.
Footprint dense(const Shape& shape, const std::vector<size_t>& order) {
  Footprint footprint{.view = {.strides = Shape(shape.size())}, .elements = numel(shape)};
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    footprint.view.strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return footprint;
}

// Lays a tensor out as a slice of a larger one. A vector takes every other element. A tensor with
// more dimensions gets a margin around its first and last.
Footprint sliced(const Shape& shape) {
  if (shape.size() <= 1) {
    return {{.offset = 1, .strides = Shape(shape.size(), 2)}, 2 * numel(shape) + 1};
  }
  Shape larger = shape;
  larger.front() += 2;
  larger.back() += 2;
  const Shape strides = row_major_strides(larger);
  return {{.offset = strides[0] + 1, .strides = strides}, strides[0] * larger[0]};
}

Footprint footprint_of(const Shape& shape, MemoryForm form) {
  if (form == MemoryForm::sliced) return sliced(shape);
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (form == MemoryForm::transposed) std::ranges::reverse(order);
  if (form == MemoryForm::channels_last && order.size() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return dense(shape, order);
}

// Writes the elements of the tensor's region number `local` to their places in a buffer's image.
void write_local_tensor(const Tensor& tensor, size_t local, const Content& content,
                        std::string& image) {
  const Region& region = tensor.sharding.regions[local];
  const View& view = tensor.views[local];
  const Shape shape = region.local_shape();
  const int64_t volume = numel(shape);
  const int size = tensor.dtype->size;
  if (volume == 0) return;
  if (view.strides == row_major_strides(shape)) {
    content.read_local(region, 0, volume, &image[view.offset * size]);
    return;
  }
  const int64_t row_length = shape.back();
  std::string row(row_length * size, '\0');
  for (int64_t first = 0; first < volume; first += row_length) {
    content.read_local(region, first, row_length, row.data());
    const Shape corner = unravel(first, shape);
    const int64_t start =
        std::inner_product(corner.begin(), corner.end(), view.strides.begin(), view.offset);
    for (int64_t i = 0; i < row_length; ++i) {
      row.copy(&image[(start + i * view.strides.back()) * size], size, i * size);
    }
  }
}

}  // namespace

void lay_out(State& state) {
  state.buffers.clear();
  // For each device, the position of its shared buffer and the bytes of it that are taken.
  std::map<std::string, std::pair<size_t, int64_t>> shared;
  for (size_t t = 0; t < state.tensors.size(); ++t) {
    Tensor& tensor = state.tensors[t];
    const Sharding& sharding = tensor.sharding;
    const int size = tensor.dtype->size;
    tensor.views.clear();
    for (size_t r = 0; r < sharding.regions.size(); ++r) {
      const bool padded = sharding.kind == Layout::Kind::flat;
      auto [view, elements] =
          footprint_of(padded ? Shape{sharding.padded_length} : sharding.regions[r].local_shape(),
                       tensor.memory);
      int64_t bytes = elements * size;
      view.buffer = state.buffers.size();
      if (tensor.within > 0) {
        auto& [position, taken] = shared.try_emplace(tensor.device, view.buffer, 0).first->second;
        view.buffer = position;
        view.offset += (taken + kGap) / size;
        taken = (taken + kGap + bytes + kGap - 1) / kGap * kGap;
        bytes = std::max(taken, tensor.within);
      }
      if (view.buffer == state.buffers.size()) state.buffers.push_back({.device = tensor.device});
      Buffer& buffer = state.buffers[view.buffer];
      buffer.bytes = std::max(buffer.bytes, bytes);
      buffer.watched = !tensor.is_meta() && bytes > sharding.regions[r].volume() * size;
      buffer.users.emplace_back(t, r);
      tensor.views.push_back(std::move(view));
    }
  }
}

void buffer_image(const State& state, const Buffer& buffer, std::string& image) {
  image.resize(buffer.bytes);
  if (buffer.watched) std::ranges::fill(image, static_cast<char>(kPoison));
  for (const auto& [t, r] : buffer.users) {
    write_local_tensor(state.tensors[t], r, *state.tensors[t].content, image);
  }
}

std::string buffer_margins(const State& state, const Buffer& buffer) {
  std::string image(buffer.bytes, static_cast<char>(kPoison));
  for (const auto& [t, r] : buffer.users) {
    const Tensor& tensor = state.tensors[t];
    write_local_tensor(tensor, r, *zero_content(tensor.shape, tensor.dtype), image);
  }
  return image;
}

double held_bytes(const State& state) {
  double bytes = 0;
  for (const Buffer& buffer : state.buffers) {
    if (buffer.device != "meta") bytes += static_cast<double>(buffer.bytes);
  }
  for (const Tensor& tensor : state.tensors) {
    if (!tensor.is_meta() && tensor.views.empty()) {
      bytes += static_cast<double>(tensor.sharding.volume()) * tensor.dtype->size;
    }
  }
  return bytes;
}

}  // namespace harness
