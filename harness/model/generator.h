// Generated tensor values.
//
// An element's low bits are a hash of its path and position, plus a generation number. So two
// generations of a path differ in every element, not merely in most, until those bits wrap: after
// 256 generations, or 128 for bfloat16, 32 for one-byte types and 2 for bool. The other bits are
// hashed too. Types of two bytes or more range from their least magnitudes to their greatest, but
// for zero, subnormal numbers, NaN, infinity and poison.
#pragma once

#include <string_view>

#include "model/content.h"

namespace harness {

// Hashes that are the same on every machine and in every release.
uint64_t mix(uint64_t value);
uint64_t mix(uint64_t seed, std::string_view text);

struct Stream {
  uint64_t path = 0;   // From the seed, the case and the path.
  uint64_t state = 0;  // From the state's name.
  uint64_t generation = 0;
  bool is_moderate = false;  // Floats between 1/128 and 2, which can be cast or trained on.
};

// An element that would equal its counterpart in one of `avoided` has its top bit flipped.
ContentPtr generated_content(const Shape& shape, const DType* dtype, const Stream& stream,
                             std::vector<ContentPtr> avoided = {});

// One of `terms` summands: small positive integers, whose sum is exact in any order.
ContentPtr generated_term(const Shape& shape, const DType* dtype, const Stream& stream, int terms);

bool is_term(const Content& content);

// Whether it came from generated_content with that Stream::path, and so differs from the others.
bool is_generation_of(const Content& content, uint64_t path);

}  // namespace harness
