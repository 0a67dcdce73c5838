// Converts between the bytes of a tensor element and its numeric value.
#pragma once

#include <string>

#include "values/dtype.h"

namespace harness {

// A value that can represent any element of any dtype exactly.
struct Number {
  long double real = 0;
  long double imaginary = 0;

  // Whether the value came from an integer type. If so, it wraps when it is converted to an integer
  // type that cannot hold it.
  bool integral = false;
};

Number decode(const DType& dtype, const char* element);

// Writes `number` to `element`, converting as Tensor.copy_ does. Returns false where the result is
// undefined or differs between PyTorch releases: for a float outside the range of an integer or
// float8 type, and for anything but a byte's value into a packed type.
bool encode(const DType& dtype, const Number& number, char* element);

std::string show_element(const DType& dtype, const char* element);

}  // namespace harness
