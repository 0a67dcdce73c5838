// Generates the values of tensors, so that a stale or misplaced element can be recognised.
//
// Each time the tensor at a path needs new values, it gets the next generation of that path. An
// element's low bits are a hash of its path and position, plus the generation number. So two
// generations of a path differ in every element, not merely in most, until those bits wrap. That
// takes 256 generations, or 128 for bfloat16, 32 for one-byte types and 2 for bool.
//
// The other bits are hashed too. Types of two bytes or more range from their least magnitudes to
// their greatest, except that they avoid zero, subnormal numbers, NaN, infinity and poison (the
// byte pattern that marks unwritten memory).
#pragma once

#include <string_view>

#include "model/content.h"

namespace harness {

// Hash functions whose results are the same on every machine and in every release.
uint64_t mix(uint64_t value);
uint64_t mix(uint64_t seed, std::string_view text);

// The inputs that decide a generated tensor's values.
struct Stream {
  uint64_t path = 0;   // A hash of the seed, the case and the tensor's path.
  uint64_t state = 0;  // A hash that includes the state's name.
  uint64_t generation = 0;

  // Keeps the magnitude of floats between 1/128 and 2, so that they can be cast or trained on.
  bool is_moderate = false;
};

// Returns the values of a whole tensor. An element that would equal the element at the same
// position in one of `avoided` has its top bit flipped, or is negated if it is a bool.
ContentPtr generated_content(const Shape& shape, const DType* dtype, const Stream& stream,
                             std::vector<ContentPtr> avoided = {});

// Returns one of the `terms` summands of a partial tensor. The elements are small positive
// integers, so that their sum is exact in any order.
ContentPtr generated_term(const Shape& shape, const DType* dtype, const Stream& stream, int terms);

// Whether the content came from generated_term().
bool is_term(const Content& content);

// Whether the content came from generated_content() with that Stream::path. If so, it already
// differs from the other generations of the path.
bool is_generation_of(const Content& content, uint64_t path);

}  // namespace harness
