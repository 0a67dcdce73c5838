#include "model/number.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

namespace harness {
namespace {

using Encoding = DType::Encoding;

static_assert(std::endian::native == std::endian::little);
static_assert(std::numeric_limits<long double>::digits >= 64);

uint64_t ones(int bits) {
  return bits == 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1;
}

int bias(const DType& dtype) {
  return (1 << (dtype.exponent_bits - 1)) - (dtype.encoding == Encoding::finite_uz ? 0 : 1);
}

long double decode_float(const DType& dtype, uint64_t bits) {
  const int width = dtype.exponent_bits + dtype.mantissa_bits;
  const uint64_t magnitude = bits & ones(width);
  const uint64_t mantissa = bits & ones(dtype.mantissa_bits);
  const auto exponent = static_cast<int>(magnitude >> dtype.mantissa_bits);
  const long double sign = bits == magnitude ? 1 : -1;
  if (dtype.encoding == Encoding::ieee && exponent == (1 << dtype.exponent_bits) - 1) {
    return mantissa == 0 ? sign * HUGE_VALL : NAN;
  }
  if (dtype.encoding == Encoding::finite && magnitude == ones(width)) return NAN;
  if (dtype.encoding == Encoding::finite_uz && magnitude == 0 && sign < 0) return NAN;
  const uint64_t digits = exponent == 0 ? mantissa : mantissa | uint64_t{1} << dtype.mantissa_bits;
  return sign * std::ldexp(static_cast<long double>(digits),
                           std::max(exponent, 1) - bias(dtype) - dtype.mantissa_bits);
}

long double decode_part(const DType& dtype, const char* part) {
  uint64_t bits = 0;
  std::memcpy(&bits, part, dtype.part_size());
  const int unused = 64 - 8 * dtype.part_size();
  switch (dtype.encoding) {
    case Encoding::signed_integer:
      return static_cast<long double>(static_cast<int64_t>(bits << unused) >> unused);
    case Encoding::boolean:
    case Encoding::unsigned_integer:
    case Encoding::packed:
      return static_cast<long double>(bits);
    case Encoding::power_of_two:
      return bits == 255 ? NAN : std::ldexp(1.0L, static_cast<int>(bits) - 127);
    default:
      return decode_float(dtype, bits);
  }
}

// Rounds to nearest, ties to even. Narrow types go by way of float32, as they do in PyTorch.
std::optional<uint64_t> encode_float(const DType& dtype, long double exact) {
  if (dtype.part_size() == 8) return std::bit_cast<uint64_t>(static_cast<double>(exact));
  const auto value = static_cast<float>(exact);
  if (dtype.part_size() == 4) return std::bit_cast<uint32_t>(value);

  const int width = dtype.exponent_bits + dtype.mantissa_bits;
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << width : 0;
  const uint64_t infinity = ones(dtype.exponent_bits) << dtype.mantissa_bits;
  if (std::isnan(value)) {
    if (dtype.encoding == Encoding::finite_uz) return uint64_t{1} << width;
    return dtype.size == 1 ? ones(width) : infinity | uint64_t{1} << (dtype.mantissa_bits - 1);
  }
  uint64_t magnitude = ones(width) + 1;
  if (std::isfinite(value)) {
    const int least = 1 - bias(dtype);
    const int exponent = value == 0 ? least : std::max(std::ilogb(value), least);
    const double digits = std::ldexp(std::fabs(double{value}), dtype.mantissa_bits - exponent);
    magnitude = (static_cast<uint64_t>(exponent - least) << dtype.mantissa_bits) +
                static_cast<uint64_t>(std::nearbyint(digits));
  }
  if (dtype.encoding == Encoding::ieee) return sign | std::min(magnitude, infinity);
  if (magnitude > ones(width) - (dtype.encoding == Encoding::finite ? 1 : 0)) return std::nullopt;
  return dtype.encoding == Encoding::finite_uz && magnitude == 0 ? 0 : sign | magnitude;
}

std::optional<uint64_t> encode_integer(const DType& dtype, long double value, bool wraps) {
  const bool is_signed = dtype.encoding == Encoding::signed_integer;
  const long double end = std::ldexp(1.0L, 8 * dtype.size - (is_signed ? 1 : 0));
  value = std::trunc(value);
  if (!wraps && !(value >= (is_signed ? -end : 0) && value < end)) return std::nullopt;
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                   : static_cast<uint64_t>(value);
}

std::optional<uint64_t> encode_part(const DType& dtype, const Number& number, long double value) {
  switch (dtype.encoding) {
    case Encoding::boolean:
      return number.real != 0 || number.imaginary != 0 ? 1 : 0;
    case Encoding::signed_integer:
    case Encoding::unsigned_integer:
      return encode_integer(dtype, value, number.integral);
    case Encoding::packed:
      return number.integral ? encode_integer(dtype, value, false) : std::nullopt;
    case Encoding::power_of_two:
      for (int bits = 0; bits < 255; ++bits) {
        if (value == std::ldexp(1.0L, bits - 127)) return bits;
      }
      return std::nullopt;
    default:
      return encode_float(dtype, value);
  }
}

std::string show_part(const DType& dtype, long double value) {
  if (dtype.encoding == Encoding::boolean && value <= 1) return value != 0 ? "True" : "False";
  if (dtype.exponent_bits == 0) return fmt::format("{:.0f}", value);
  return dtype.part_size() == 8 ? fmt::format("{}", static_cast<double>(value))
                                : fmt::format("{}", static_cast<float>(value));
}

}  // namespace

Number decode(const DType& dtype, const char* element) {
  return {decode_part(dtype, element),
          dtype.parts == 2 ? decode_part(dtype, element + dtype.part_size()) : 0,
          dtype.exponent_bits == 0};
}

bool encode(const DType& dtype, const Number& number, char* element) {
  for (int part = 0; part < dtype.parts; ++part) {
    const auto bits = encode_part(dtype, number, part == 0 ? number.real : number.imaginary);
    if (!bits) return false;
    std::memcpy(element + part * dtype.part_size(), &*bits, dtype.part_size());
  }
  return true;
}

std::string show_element(const DType& dtype, const char* element) {
  const Number number = decode(dtype, element);
  if (dtype.parts == 1) return show_part(dtype, number.real);
  return fmt::format("({}{}{}j)", show_part(dtype, number.real),
                     std::signbit(number.imaginary) ? "" : "+", show_part(dtype, number.imaginary));
}

}  // namespace harness
