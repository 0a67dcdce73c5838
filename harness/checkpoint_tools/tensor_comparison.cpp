#include "checkpoint_tools/tensor_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <string_view>
#include <vector>

#include "model/number.h"
#include "values/text.h"

namespace harness {
namespace {

using shardproof::Shape;

// Reads the elements of one real dtype as doubles. `decode` would take minutes for a large model.
class RealReader {
 public:
  explicit RealReader(const DType& dtype) : dtype_(dtype) {
    if (dtype.size > 2) return;
    thread_local std::map<const DType*, std::vector<double>> tables;
    std::vector<double>& table = tables[&dtype];
    for (auto bits = static_cast<uint32_t>(table.size()); bits < 1U << 8 * dtype.size; ++bits) {
      table.push_back(static_cast<double>(decode(dtype, reinterpret_cast<char*>(&bits)).real));
    }
    table_ = table.data();
  }

  double operator()(const char* element) const {
    if (table_) return table_[dtype_.size == 1 ? as<uint8_t>(element) : as<uint16_t>(element)];
    if (dtype_.is_integer()) return static_cast<double>(decode(dtype_, element).real);
    return dtype_.size == 4 ? as<float>(element) : as<double>(element);
  }

 private:
  template <class T>
  static T as(const char* element) {
    T value;
    std::memcpy(&value, element, sizeof value);
    return value;
  }

  const DType& dtype_;
  const double* table_ = nullptr;  // Every value of a narrow dtype.
};

// Counts the elements of two tensors that differ.
class Differences {
 public:
  Differences(const Leaf& first, const Leaf& second, std::optional<Tolerance> tolerance)
      : shape_(first.shape()),
        a_(*find_dtype(first.dtype->name)),
        b_(*find_dtype(second.dtype->name)),
        tolerance_(tolerance) {
    if (!tolerance || a_.parts + b_.parts > 2 || are_whole_numbers()) return;
    read_a_.emplace(a_);
    read_b_.emplace(b_);
  }

  // Compares the next `count` elements.
  void add(std::string_view first, std::string_view second, size_t count) {
    constexpr size_t kBlock = 1024;
    for (size_t block = 0; block < count; block += kBlock) {
      const size_t end = std::min(block + kBlock, count);
      const size_t at = block * a_.size;
      if (&a_ == &b_ && std::memcmp(&first[at], &second[at], (end - block) * a_.size) == 0)
        continue;
      for (size_t i = block; i < end; ++i) {
        const char* x = &first[i * a_.size];
        const char* y = &second[i * b_.size];
        if (!agree(x, y) && count_++ == 0) note_first(seen_ + i, x, y);
      }
    }
    seen_ += count;
  }

  // Describes the differences; empty if there are none.
  std::string text() const {
    if (count_ == 0) return {};
    return fmt::format("{} of {}, first at {}{}", count_, plural(seen_, "element"), first_,
                       largest_ > 0 ? fmt::format("; largest difference {:.3g}", largest_) : "");
  }

 private:
  // Counters, token ids and the states of generators are never nearly right.
  bool are_whole_numbers() const { return a_.exponent_bits == 0 && b_.exponent_bits == 0; }

  bool agree(const char* first, const char* second) {
    if (!tolerance_) return std::memcmp(first, second, a_.size) == 0;
    if (read_a_) return agree((*read_a_)(first), (*read_b_)(second));
    const Number x = decode(a_, first);
    const Number y = decode(b_, second);
    if (are_whole_numbers()) return x.real == y.real;
    const auto distance =
        static_cast<double>(std::hypot(x.real - y.real, x.imaginary - y.imaginary));
    if (std::isfinite(distance)) {
      return distance <=
             tolerance_->absolute + tolerance_->relative * std::hypot(y.real, y.imaginary);
    }
    return agree(static_cast<double>(x.real), static_cast<double>(y.real)) &&
           agree(static_cast<double>(x.imaginary), static_cast<double>(y.imaginary));
  }

  bool agree(double first, double second) {
    if (is_close(first, second, *tolerance_)) return true;
    largest_ = std::max(largest_, std::fabs(first - second));
    return false;
  }

  void note_first(size_t position, const char* first, const char* second) {
    Shape index(shape_.size());
    for (size_t d = index.size(); d-- > 0; position /= shape_[d]) {
      index[d] = static_cast<int64_t>(position % shape_[d]);
    }
    std::string a = show_element(a_, first);
    std::string b = show_element(b_, second);
    if (a == b) {
      a += " (bytes " + to_hex({first, static_cast<size_t>(a_.size)}) + ")";
      b += " (bytes " + to_hex({second, static_cast<size_t>(b_.size)}) + ")";
    }
    first_ = fmt::format("{}: {} against {}", impl::to_text(index), a, b);
  }

  const Shape& shape_;
  const DType& a_;
  const DType& b_;
  std::optional<Tolerance> tolerance_;
  std::optional<RealReader> read_a_;
  std::optional<RealReader> read_b_;
  size_t seen_ = 0;
  size_t count_ = 0;
  double largest_ = 0;  // Among the elements beyond the tolerance.
  std::string first_;
};

}  // namespace

bool is_close(double first, double second, const Tolerance& tolerance) {
  if (std::isfinite(first) && std::isfinite(second)) {
    return std::fabs(first - second) <= tolerance.absolute + tolerance.relative * std::fabs(second);
  }
  return first == second || (std::isnan(first) && std::isnan(second));
}

bool TensorComparison::can_compare(const Leaf& first, const Leaf& second) const {
  if (!first.dtype || !second.dtype || first.shape() != second.shape()) return false;
  const auto is_packed = [](const Leaf& leaf) { return leaf.dtype->summed_as.empty(); };
  return first.dtype == second.dtype || (tolerance_ && !is_packed(first) && !is_packed(second));
}

std::string TensorComparison::run(const Leaf& first, const Leaf& second) {
  RowMajorReader readers[] = {first.read(windows_[0]), second.read(windows_[1])};
  const size_t sizes[] = {static_cast<size_t>(first.dtype->size),
                          static_cast<size_t>(second.dtype->size)};
  Differences differences(first, second, tolerance_);
  // Tensors of different dtypes come in parts of different lengths.
  for (std::string_view rest[2];;) {
    for (const int side : {0, 1}) {
      if (rest[side].empty()) rest[side] = readers[side].next();
    }
    const size_t count = std::min(rest[0].size() / sizes[0], rest[1].size() / sizes[1]);
    if (count == 0) return differences.text();
    differences.add(rest[0], rest[1], count);
    for (const int side : {0, 1}) rest[side].remove_prefix(count * sizes[side]);
    progress_.advance(static_cast<int64_t>(count * sizes[0]));
  }
}

}  // namespace harness
