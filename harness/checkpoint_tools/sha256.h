// SHA-256, in hexadecimal, of text and of tensors.
#pragma once

#include <string>
#include <string_view>

#include "checkpoint_tools/progress.h"
#include "checkpoint_tools/row_major_reader.h"

namespace harness {

std::string sha256_of(std::string_view bytes);

// Reads the rest of the tensor.
std::string sha256_of(RowMajorReader reader, Progress& progress);

}  // namespace harness
