#include "model/generator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "model/number.h"

namespace harness {
namespace {

constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;

// Says where each bit of a generated element comes from. Each mask covers 8 bytes of elements.
struct BitPattern {
  uint64_t tag = 0;   // These bits are a hash of the position, plus the generation number.
  uint64_t free = 0;  // These bits are a hash of the position, the state and the generation.
  uint64_t set = 0;   // These bits are always 1.
  uint64_t unit = 0;  // The lowest bit of each element or complex part.

  // These bits are each the inverse of a `free` bit: `lowest_exponent_bit` of the bit that is
  // `exponent_span` places above it, and `against_poison` of the bit just below it.
  uint64_t lowest_exponent_bit = 0;
  int exponent_span = 0;
  uint64_t against_poison = 0;
};

BitPattern pattern_of(const DType& dtype, bool is_moderate) {
  const int bits = 8 * dtype.part_size();
  const uint64_t all = ~uint64_t{0} >> (64 - bits);
  const uint64_t unit = ~uint64_t{0} / all;
  if (dtype.encoding == DType::Encoding::boolean) return {.tag = unit, .unit = unit};
  if (!is_moderate && dtype.part_size() > 1) {
    // An exponent whose first and last bits differ is neither all zeros nor all ones, which rules
    // out zero, subnormal numbers, infinity and NaN. It also differs from the exponent of poison,
    // except in float16. That type, like the integers, avoids poison because bits 8 and 9 differ.
    const uint64_t tag = dtype.mantissa_bits == 7 ? 0x7F : 0xFF;
    const uint64_t exponent_bit = dtype.is_integer() ? 0 : uint64_t{1} << dtype.mantissa_bits;
    const uint64_t against_poison = dtype.mantissa_bits == 7 ? 0 : 1 << 9;
    return {.tag = tag * unit,
            .free = (all ^ tag ^ exponent_bit ^ against_poison) * unit,
            .unit = unit,
            .lowest_exponent_bit = exponent_bit * unit,
            .exponent_span = std::max(dtype.exponent_bits - 1, 0),
            .against_poison = against_poison * unit};
  }
  // Below the top bit comes a 0 and then some 1s. A float gets enough of them to put its magnitude
  // between 1/128 and 2.
  const int fixed = dtype.size > 1 ? std::max(dtype.exponent_bits - 3, 2) : 2;
  const uint64_t low = all >> (fixed + 1);
  const uint64_t tag = std::min<uint64_t>(low, dtype.mantissa_bits == 7 ? 0x7F : 0xFF);
  const uint64_t top = all ^ (all >> 1);
  return {tag * unit, (top | (low ^ tag)) * unit, ((all >> 2) ^ low) * unit, unit};
}

// Computes any 8-byte word of a generated tensor from the word's index.
struct Words {
  uint64_t path;
  BitPattern pattern;
  uint64_t shift;
  uint64_t salt;

  [[gnu::always_inline]] uint64_t at(uint64_t index) const {
    const uint64_t hash = mix(path + index * kGolden);
    const uint64_t salted = (hash ^ salt) * kGolden;
    const uint64_t free = (salted ^ salted >> 32) & pattern.free;
    return (((hash & pattern.tag) + shift) & pattern.tag) | free | pattern.set |
           (~free >> pattern.exponent_span & pattern.lowest_exponent_bit) |
           (~free << 1 & pattern.against_poison);
  }
};

constexpr int64_t kWordsInLine = 8;

// Checking a large state spends most of its time here, so the loop is shaped for the vectoriser.
[[gnu::always_inline]] inline void fill_lines(const Words words, uint64_t index, int64_t lines,
                                              char* out) {
  for (; lines > 0; --lines, index += kWordsInLine, out += 8 * kWordsInLine) {
    uint64_t line[kWordsInLine];
    for (int64_t i = 0; i < kWordsInLine; ++i) line[i] = words.at(index + i);
    std::memcpy(out, line, sizeof line);
  }
}

#ifdef __x86_64__
[[gnu::target("avx512dq,avx512vl")]] void fill_lines_avx512(const Words& words, uint64_t index,
                                                            int64_t lines, char* out) {
  fill_lines(words, index, lines, out);
}
#endif

void fill_lines_fast(const Words& words, uint64_t index, int64_t lines, char* out) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return fill_lines_avx512(words, index, lines, out);
#endif
  fill_lines(words, index, lines, out);
}

// Flips one bit of each element that equals the element at the same position in `others`.
template <size_t kSize>
void make_different(char* elements, std::string_view others, int flip) {
  for (size_t at = 0; at < others.size(); at += kSize) {
    if (std::memcmp(elements + at, &others[at], kSize) != 0) continue;
    elements[at + kSize - 1] = static_cast<char>(elements[at + kSize - 1] ^ flip);
  }
}

class Generated : public Content {
 public:
  Generated(const Shape& shape, const DType* dtype, const Stream& stream,
            std::vector<ContentPtr> avoided)
      : Content(shape, dtype),
        words(words_of(stream, pattern_of(*dtype, stream.is_moderate))),
        avoided_(std::move(avoided)) {}

  void read(int64_t first, int64_t count, char* out) const override {
    static constexpr std::array kBySize = {make_different<1>, make_different<2>, make_different<4>,
                                           make_different<8>, make_different<16>};
    fill(first * dtype->size, count * dtype->size, out);
    const int flip = dtype->encoding == DType::Encoding::boolean ? 1 : 0x80;
    for (const ContentPtr& other : avoided_) {
      kBySize.at(std::countr_zero<unsigned>(dtype->size))(out, other->bytes(first, count), flip);
    }
  }

  const Words words;

 private:
  static Words words_of(const Stream& stream, const BitPattern& pattern) {
    return {stream.path, pattern, (stream.generation & 0xFF) * pattern.unit & pattern.tag,
            mix(stream.state + stream.generation)};
  }

  void fill(int64_t position, int64_t length, char* out) const {
    const auto advance = [&](int64_t count) {
      position += count;
      out += count;
      length -= count;
    };
    const auto fill_part = [&](int64_t count) {
      const uint64_t bits = words.at(position / 8) >> (position % 8 * 8);
      std::copy_n(reinterpret_cast<const char*>(&bits), count, out);
      advance(count);
    };
    fill_part(std::min(length, (8 - position % 8) % 8));
    const int64_t lines = length / (8 * kWordsInLine);
    fill_lines_fast(words, position / 8, lines, out);
    advance(lines * 8 * kWordsInLine);
    while (length > 0) fill_part(std::min<int64_t>(length, 8));
  }

  std::vector<ContentPtr> avoided_;
};

// One term of a partial tensor. See generated_term().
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
  return generated != nullptr && generated->words.path == path;
}

}  // namespace harness
