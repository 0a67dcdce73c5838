#include "model/generator.h"

#include <algorithm>
#include <cstring>

#include "model/number.h"

namespace harness {
namespace {

constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;

// Masks over 8 bytes of elements.
struct BitPattern {
  uint64_t tag = 0;   // Counts generations.
  uint64_t free = 0;  // Hashed.
  uint64_t set = 0;
  uint64_t unit = 0;  // The lowest bit of each element or complex part.
};

BitPattern pattern_of(const DType& dtype) {
  const int bits = 8 * dtype.part_size();
  const uint64_t all = ~uint64_t{0} >> (64 - bits);
  const uint64_t unit = ~uint64_t{0} / all;
  if (dtype.family == DType::Family::boolean) return {.tag = unit, .unit = unit};
  // Below the top bit comes a 0, then 1s: for a float, enough to put it between 1/128 and 2.
  const int fixed = dtype.size > 1 ? std::max(dtype.exponent_bits - 3, 2) : 2;
  const uint64_t low = all >> (fixed + 1);
  const uint64_t tag = std::min<uint64_t>(low, dtype.mantissa_bits == 7 ? 0x7F : 0xFF);
  const uint64_t top = all ^ (all >> 1);
  return {tag * unit, (top | (low ^ tag)) * unit, ((all >> 2) ^ low) * unit, unit};
}

class Generated : public Content {
 public:
  Generated(const Shape& shape, const DType* dtype, const Stream& stream,
            std::vector<ContentPtr> avoided)
      : Content(shape, dtype),
        path(stream.path),
        pattern_(pattern_of(*dtype)),
        shift_((stream.generation & 0xFF) * pattern_.unit & pattern_.tag),
        salt_(mix(stream.state + stream.generation)),
        avoided_(std::move(avoided)) {}

  void read(int64_t first, int64_t count, char* out) const override {
    fill(first * dtype->size, count * dtype->size, out);
    const int size = dtype->size;
    const int flip = dtype->family == DType::Family::boolean ? 1 : 0x80;
    for (const ContentPtr& other : avoided_) {
      const std::string bytes = other->bytes(first, count);
      for (int64_t at = 0; at < count * size; at += size) {
        if (std::memcmp(out + at, &bytes[at], size) == 0) {
          out[at + size - 1] = static_cast<char>(out[at + size - 1] ^ flip);
        }
      }
    }
  }

  const uint64_t path;

 private:
  uint64_t word(uint64_t index) const {
    const uint64_t hash = mix(path + index * kGolden);
    const uint64_t salted = (hash ^ salt_) * kGolden;
    return (((hash & pattern_.tag) + shift_) & pattern_.tag) |
           ((salted ^ salted >> 32) & pattern_.free) | pattern_.set;
  }

  void fill(int64_t position, int64_t length, char* out) const {
    const auto fill_part = [&](int64_t count) {
      const uint64_t bits = word(position / 8) >> (position % 8 * 8);
      std::copy_n(reinterpret_cast<const char*>(&bits), count, out);
      position += count;
      out += count;
      length -= count;
    };
    fill_part(std::min(length, (8 - position % 8) % 8));
    for (; length >= 8; position += 8, out += 8, length -= 8) {
      const uint64_t bits = word(static_cast<uint64_t>(position) / 8);
      std::memcpy(out, &bits, 8);
    }
    fill_part(length);
  }

  BitPattern pattern_;
  uint64_t shift_;
  uint64_t salt_;
  std::vector<ContentPtr> avoided_;
};

class Term : public Content {
 public:
  Term(const Shape& shape, const DType* dtype, const Stream& stream, int terms)
      : Content(shape, dtype), stream_(stream) {
    const int digits = dtype->is_integer() ? 30 : std::min(dtype->mantissa_bits + 1, 30);
    largest_ = std::min((1 << digits) / terms, 127);
    elements_.resize(largest_ * dtype->size);
    for (int i = 0; i < largest_; ++i) {
      encode(*dtype, {i + 1.0L, static_cast<long double>(largest_ - i), true},
             &elements_[i * dtype->size]);
    }
  }

  void read(int64_t first, int64_t count, char* out) const override {
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t hash = mix(stream_.path + (first + i) * kGolden) >> 32;
      elements_.copy(out + i * dtype->size, dtype->size,
                     (hash + stream_.generation) % largest_ * dtype->size);
    }
  }

 private:
  Stream stream_;
  int largest_;
  std::string elements_;
};

}  // namespace

uint64_t mix(uint64_t value) {
  value = (value ^ value >> 31) * 0xD6E8FEB86659FD93;
  value = (value ^ value >> 29) * 0xC2B2AE3D27D4EB4F;
  return value ^ value >> 32;
}

uint64_t mix(uint64_t seed, std::string_view text) {
  for (const unsigned char byte : text) seed = mix(seed + kGolden + byte);
  return mix(seed + kGolden + text.size());
}

ContentPtr generated_content(const Shape& shape, const DType* dtype, const Stream& stream,
                             std::vector<ContentPtr> avoided) {
  return std::make_shared<Generated>(shape, dtype, stream, std::move(avoided));
}

ContentPtr generated_term(const Shape& shape, const DType* dtype, const Stream& stream, int terms) {
  return std::make_shared<Term>(shape, dtype, stream, terms);
}

bool is_term(const Content& content) {
  return dynamic_cast<const Term*>(&content) != nullptr;
}

bool is_generation_of(const Content& content, uint64_t path) {
  const auto* generated = dynamic_cast<const Generated*>(&content);
  return generated != nullptr && generated->path == path;
}

}  // namespace harness
