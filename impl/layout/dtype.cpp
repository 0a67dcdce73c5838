#include "layout/dtype.h"

namespace shardproof::detail {
namespace {

constexpr DtypeInfo kDtypes[] = {
    {"uint8", "Byte", 1, "ByteStorage", "uint8"},
    {"float32", "Float", 4, "FloatStorage", "float32"},
    {"bfloat16", "BFloat16", 2, "BFloat16Storage", "bfloat16"},
    {"float16", "Half", 2, "HalfStorage", "float16"},
    {"float64", "Double", 8, "DoubleStorage", "float64"},
    {"int8", "Char", 1, "CharStorage", "int8"},
    {"int16", "Short", 2, "ShortStorage", "int16"},
    {"int32", "Int", 4, "IntStorage", "int32"},
    {"int64", "Long", 8, "LongStorage", "int64"},
    {"bool", "Bool", 1, "BoolStorage", "bool"},
    {"complex64", "ComplexFloat", 8, "ComplexFloatStorage", "float32"},
    {"complex128", "ComplexDouble", 16, "ComplexDoubleStorage", "float64"},
    {"complex32", "ComplexHalf", 4, "", "float16"},
    {"bcomplex32", "BComplex32", 4, "", "bfloat16"},
    {"uint16", "UInt16", 2, "", "int16"},
    {"uint32", "UInt32", 4, "", "int32"},
    {"uint64", "UInt64", 8, "", "int64"},
    {"float8_e4m3fn", "Float8_e4m3fn", 1, "", "float32"},
    {"float8_e4m3fnuz", "Float8_e4m3fnuz", 1, "", "float32"},
    {"float8_e5m2", "Float8_e5m2", 1, "", "float32"},
    {"float8_e5m2fnuz", "Float8_e5m2fnuz", 1, "", "float32"},
    {"float8_e8m0fnu", "Float8_e8m0fnu", 1, "", "float32"},
    {"float4_e2m1fn_x2", "Float4_e2m1fn_x2", 1, "", ""},
};

Dtype find(std::string_view DtypeInfo::* field, std::string_view value) {
  if (value.empty()) return nullptr;
  for (const DtypeInfo& info : kDtypes) {
    if (info.*field == value) return &info;
  }
  return nullptr;
}

}  // namespace

std::span<const DtypeInfo> all_dtypes() {
  return kDtypes;
}

Dtype dtype_named(std::string_view name) {
  return find(&DtypeInfo::name, name);
}

Dtype dtype_stored_in(std::string_view storage) {
  return find(&DtypeInfo::storage, storage);
}

Dtype byte_dtype() {
  return &kDtypes[0];
}

}  // namespace shardproof::detail
