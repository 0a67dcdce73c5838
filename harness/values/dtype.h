// PyTorch's element types, described by their bit layouts so that the harness can encode and decode
// elements without LibTorch.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace harness {

// One element type. There is a single static object for each type, so two types are equal exactly
// when their pointers are.
struct DType {
  // How the bits of an element encode a number.
  enum class Encoding {
    boolean,
    signed_integer,
    unsigned_integer,
    ieee,          // A float with infinities.
    finite,        // A float with no infinity. The largest magnitude, all ones, is NaN.
    finite_uz,     // A float with no infinity, in which the pattern of negative zero is NaN.
    power_of_two,  // An exponent with no sign and no mantissa.
    packed,        // Several numbers in one byte. Scenarios treat the element as that byte.
  };

  std::string_view name;
  int size = 0;  // The bytes in one element.
  Encoding encoding = Encoding::ieee;
  int exponent_bits = 0;
  int mantissa_bits = 0;

  // A complex type has 2 parts, and the fields above, except `size`, describe each part.
  int parts = 1;

  int part_size() const { return size / parts; }
  bool is_integer() const {
    return encoding == Encoding::signed_integer || encoding == Encoding::unsigned_integer;
  }
  // Whether PyTorch can add tensors of this type. A partial tensor, whose value is the sum of the
  // ranks' terms, needs that.
  bool adds() const { return is_integer() || (encoding == Encoding::ieee && size > 1); }
};

// Looks a type up by PyTorch's name or a common alias ("torch.float32", "fp32", "bf16"), in any
// letter case. Returns null if the name is unknown.
const DType* find_dtype(std::string_view text);

// Returns PyTorch's name for every type, without the "torch." prefix.
std::vector<std::string> dtype_names();

}  // namespace harness
