#include "values/dtype.h"

#include <utility>

#include "values/text.h"

namespace harness {
namespace {

using enum DType::Encoding;

constexpr DType kTypes[] = {
    {"float32", 4, ieee, 8, 23},
    {"float64", 8, ieee, 11, 52},
    {"float16", 2, ieee, 5, 10},
    {"bfloat16", 2, ieee, 8, 7},
    {"int8", 1, signed_integer},
    {"int16", 2, signed_integer},
    {"int32", 4, signed_integer},
    {"int64", 8, signed_integer},
    {"uint8", 1, unsigned_integer},
    {"uint16", 2, unsigned_integer},
    {"uint32", 4, unsigned_integer},
    {"uint64", 8, unsigned_integer},
    {"bool", 1, boolean},
    {"complex32", 4, ieee, 5, 10, 2},
    {"complex64", 8, ieee, 8, 23, 2},
    {"complex128", 16, ieee, 11, 52, 2},
    {"bcomplex32", 4, ieee, 8, 7, 2},
    {"float8_e4m3fn", 1, finite, 4, 3},
    {"float8_e4m3fnuz", 1, finite_uz, 4, 3},
    {"float8_e5m2", 1, ieee, 5, 2},
    {"float8_e5m2fnuz", 1, finite_uz, 5, 2},
    {"float8_e8m0fnu", 1, power_of_two, 8, 0},
    {"float4_e2m1fn_x2", 1, packed},
};

constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"float", "float32"},      {"fp32", "float32"},
    {"f32", "float32"},        {"double", "float64"},
    {"fp64", "float64"},       {"f64", "float64"},
    {"half", "float16"},       {"fp16", "float16"},
    {"f16", "float16"},        {"bf16", "bfloat16"},
    {"short", "int16"},        {"int", "int32"},
    {"long", "int64"},         {"i8", "int8"},
    {"i16", "int16"},          {"i32", "int32"},
    {"i64", "int64"},          {"u8", "uint8"},
    {"u16", "uint16"},         {"u32", "uint32"},
    {"u64", "uint64"},         {"chalf", "complex32"},
    {"cfloat", "complex64"},   {"cdouble", "complex128"},
    {"e5m2", "float8_e5m2"},   {"fp8_e5m2", "float8_e5m2"},
    {"e4m3", "float8_e4m3fn"}, {"fp8_e4m3", "float8_e4m3fn"},
};

}  // namespace

const DType* find_dtype(std::string_view text) {
  std::string name = lower(trim(text));
  if (name.starts_with("torch.")) name.erase(0, 6);
  for (const auto& [alias, meaning] : kAliases) {
    if (name == alias) name = meaning;
  }
  for (const DType& type : kTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  for (const DType& type : kTypes) names.emplace_back(type.name);
  return names;
}

}  // namespace harness
