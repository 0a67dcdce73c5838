// PyTorch's element types, described by their bits.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace harness {

// There is one object for each type, so pointers compare.
struct DType {
  enum class Family {
    boolean,
    signed_integer,
    unsigned_integer,
    ieee,          // With infinities.
    finite,        // No infinity; all ones is NaN.
    finite_uz,     // No infinity and no negative zero, whose pattern is NaN.
    power_of_two,  // An exponent alone.
    packed,        // Several numbers to a byte, which scenarios treat as that byte.
  };

  std::string_view name;
  int size = 0;  // Of an element, in bytes.
  Family family = Family::ieee;
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int parts = 1;  // 2 for a complex type, each part as described above.

  int part_size() const { return size / parts; }
  bool is_integer() const {
    return family == Family::signed_integer || family == Family::unsigned_integer;
  }
  // Whether PyTorch can sum it, which a partial tensor needs.
  bool adds() const { return is_integer() || (family == Family::ieee && size > 1); }
};

// Takes PyTorch's name or an everyday one ("torch.float32", "fp32", "bf16"). Null if unknown.
const DType* find_dtype(std::string_view spelling);

std::vector<std::string> dtype_names();

}  // namespace harness
