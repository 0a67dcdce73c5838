// The value of an element, to and from its bytes.
#pragma once

#include <string>

#include "values/dtype.h"

namespace harness {

// Holds every element of every dtype exactly.
struct Number {
  long double real = 0;
  long double imaginary = 0;
  bool integral = false;  // Read from an integer, so it wraps into a narrower one.
};

Number decode(const DType& dtype, const char* element);

// Converts as Tensor.copy_ does. False where that is undefined, or differs between releases: a
// float out of an integer's or a float8's range, and anything into a packed type but a byte.
bool encode(const DType& dtype, const Number& number, char* element);

std::string show_element(const DType& dtype, const char* element);

}  // namespace harness
