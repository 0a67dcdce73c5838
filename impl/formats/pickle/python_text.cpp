#include "formats/pickle/python_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/little_endian.h"
#include "formats/pickle/torch_pickle.h"
#include "layout/box.h"

namespace shardproof::detail {
namespace {

using Type = PyValue::Type;

std::string hexadecimal(std::string_view bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    for (const int digit : {byte >> 4, byte & 15}) text += "0123456789abcdef"[digit];
  }
  return text;
}

// `digits` are little-endian, in two's complement.
std::string big_integer_text(std::string digits) {
  const bool is_negative = (digits.back() & 0x80) != 0;
  if (is_negative) {
    bool carries = true;
    for (char& digit : digits) {
      digit = static_cast<char>(~digit + carries);
      carries = carries && digit == 0;
    }
  }
  std::ranges::reverse(digits);
  const std::string sign = is_negative ? "-" : "";
  if (digits.size() > kMaxDecimalBytes) return sign + "0x" + hexadecimal(digits);
  constexpr int64_t kNineDigits = 1'000'000'000;
  std::string decimal;
  do {
    int64_t rest = 0;
    for (char& digit : digits) {
      rest = rest << 8 | static_cast<unsigned char>(digit);
      digit = static_cast<char>(rest / kNineDigits);
      rest %= kNineDigits;
    }
    digits.erase(0, digits.find_first_not_of('\0'));
    decimal.insert(0, fmt::format("{:0{}}", rest, digits.empty() ? 1 : 9));
  } while (!digits.empty());
  return sign + decimal;
}

// A little-endian NumPy dtype of bools, integers or floats.
struct NumpyDtype {
  char kind;  // As NumPy spells it: b, i, u or f.
  int size;

  static std::optional<NumpyDtype> of(const PyValue& dtype) {
    if (!dtype.is_object("numpy", "dtype") || dtype.arguments().empty() ||
        dtype.arguments()[0]->type() != Type::text || dtype.state().type() != Type::tuple) {
      return std::nullopt;
    }
    const PyValue::Items state = dtype.state().items();
    if (state.size() < 2 || state[1]->type() != Type::text || state[1]->text() == ">") return {};
    for (const std::string_view code :
         {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}) {
      if (code == dtype.arguments()[0]->text()) return NumpyDtype{code[0], code[1] - '0'};
    }
    return std::nullopt;
  }

  std::string name() const {
    if (kind == 'b') return "bool";
    return fmt::format("{}{}", kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", 8 * size);
  }

  std::string element(std::string_view bytes) const {
    const uint64_t bits = ByteCursor(bytes).number(size);
    const int unused = 64 - 8 * size;
    if (kind == 'b' && bits <= 1) return bits != 0 ? "True" : "False";
    if (kind == 'i') return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
    if (kind != 'f') return std::to_string(bits);
    if (size == 8) return python_text(std::bit_cast<double>(bits));
    const float value = size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : half(bits);
    return std::isnan(value) ? fmt::format("nan({:#x})", bits) : fmt::format("{}", value);
  }

  static float half(uint64_t bits) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const auto mantissa = static_cast<float>(bits & 1023);
    const float sign = bits >> 15 != 0 ? -1 : 1;
    if (exponent == 31) return mantissa == 0 ? sign * INFINITY : NAN;
    return sign * std::ldexp(mantissa + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  }
};

class TextWriter {
 public:
  explicit TextWriter(Pickle& pickle) : pickle_(pickle) {}

  std::string run(const PyValue& value) {
    write(value);
    return std::move(text_);
  }

 private:
  void put(std::string_view more) {
    pickle_.charge(std::ssize(more));
    text_ += more;
  }

  void write(const PyValue& value) {
    switch (value.type()) {
      case Type::none:
        return put("None");
      case Type::boolean:
        return put(value.boolean() ? "True" : "False");
      case Type::integer:
        return put(std::to_string(value.integer()));
      case Type::big_integer:
        return put(big_integer_text(std::string(value.digits())));
      case Type::real:
        return put(python_text(value.real()));
      case Type::text:
        return write_quoted(value.text(), false);
      case Type::bytes:
        return write_quoted(value.bytes(), true);
      case Type::bytearray:
        put("bytearray(");
        write_quoted(value.bytes(), true);
        return put(")");
      case Type::tuple:
        return write_items("(", value.items(), value.items().size() == 1 ? ",)" : ")");
      case Type::list:
        return write_items("[", value.items(), "]");
      case Type::set:
      case Type::frozenset:
        return write_set(value.type() == Type::set ? "set" : "frozenset", value.members());
      case Type::global:
        return put(name_of(value));
      default:
        return write_object(value);
    }
  }

  void write_quoted(std::string_view chars, bool are_bytes) {
    std::string text = are_bytes ? "b'" : "'";
    for (const char c : chars) {
      if (static_cast<unsigned char>(c) < ' ' ||
          (are_bytes && static_cast<unsigned char>(c) > '~')) {
        text += "\\x" + hexadecimal({&c, 1});
        continue;
      }
      if (c == '\'' || c == '\\') text += '\\';
      text += c;
    }
    put(text + "'");
  }

  void write_items(std::string_view opening, PyValue::Items items, std::string_view closing) {
    put(opening);
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) put(", ");
      write(*items[i]);
    }
    put(closing);
  }

  // The order of a set of strings changes from one Python process to the next.
  void write_set(std::string_view name, PyValue::Items members) {
    std::vector<std::string> texts;
    for (const PyValue* member : members) texts.push_back(TextWriter(pickle_).run(*member));
    std::ranges::sort(texts);
    put(std::string(name) + "({");
    for (size_t i = 0; i < texts.size(); ++i) put(i > 0 ? ", " + texts[i] : texts[i]);
    put("})");
  }

  static std::string name_of(const PyValue& global) {
    std::string module(global.module());
    if (module == "__builtin__" || module == "builtins") {
      return global.name() == "xrange" ? "range" : std::string(global.name());
    }
    if (module.starts_with("numpy._core")) module.erase(6, 1);  // NumPy 2 renamed numpy.core.
    return module + "." + std::string(global.name());
  }

  void write_object(const PyValue& value) {
    const std::string name = name_of(value);
    const PyValue::Items arguments = value.arguments();
    const bool has_state = value.state().type() != Type::none;
    if (!has_state && value.members().empty() && write_known_call(name, value)) return;
    if (name == "numpy.core.multiarray._reconstruct" && write_array(value)) return;
    write_items(name + "(", arguments, ")");
    if (!value.members().empty()) write_items(".extend([", value.members(), "])");
    if (!has_state) return;
    put(".__setstate__(");
    write(value.state());
    put(")");
  }

  // This and the next two return false, having written nothing, if the value has another form.
  bool write_known_call(const std::string& name, const PyValue& value) {
    const PyValue::Items arguments = value.arguments();
    const auto takes = [&](Type type) {
      return arguments.size() == 1 && arguments[0]->type() == type;
    };
    if (const std::optional<std::string> bytes = read_bytes(value)) {
      write_quoted(*bytes, true);
    } else if ((name == "set" || name == "frozenset") && takes(Type::list)) {
      write_set(name, arguments[0]->items());
    } else if (name == "torch.Size" && takes(Type::tuple)) {
      write(*arguments[0]);
    } else if (name == "torch._utils._rebuild_meta_tensor_no_storage" && arguments.size() > 1) {
      write_items("meta tensor(", arguments.first(2), ")");
    } else if (name == "numpy.core.multiarray.scalar" && arguments.size() == 2) {
      const std::optional<NumpyDtype> dtype = NumpyDtype::of(*arguments[0]);
      const std::optional<std::string> data = read_bytes(*arguments[1]);
      if (!dtype || !data || std::ssize(*data) != dtype->size) return false;
      put(fmt::format("numpy.{}({})", dtype->name(), dtype->element(*data)));
    } else if (name == "numpy.core.numeric._frombuffer" && arguments.size() == 4 &&
               arguments[3]->type() == Type::text) {  // An array, in protocol 5.
      return write_elements("numpy.ndarray", *arguments[1], *arguments[2], *arguments[0],
                            arguments[3]->text() == "F");
    } else {
      return false;
    }
    return true;
  }

  // An array's state is (version, shape, dtype, whether it is in Fortran's order, bytes).
  bool write_array(const PyValue& value) {
    if (value.state().type() != Type::tuple || value.state().items().size() != 5 ||
        value.arguments().empty() || !value.members().empty()) {
      return false;
    }
    const PyValue::Items state = value.state().items();
    return state[3]->type() == Type::boolean &&
           write_elements(name_of(*value.arguments()[0]), *state[2], *state[1], *state[4],
                          state[3]->boolean());
  }

  bool write_elements(const std::string& array_class, const PyValue& numpy_dtype,
                      const PyValue& shape, const PyValue& buffer, bool is_by_columns) {
    constexpr size_t kMaxElementsWrittenOut = 4096;  // The rest is left in hexadecimal.
    const std::optional<NumpyDtype> dtype = NumpyDtype::of(numpy_dtype);
    const std::optional<std::string> data =
        buffer.type() == Type::bytearray ? std::string(buffer.bytes()) : read_bytes(buffer);
    if (!dtype || !data) return false;
    put(fmt::format("{}({} {}{}: ", array_class, dtype->name(), to_text(shape.shape()),
                    is_by_columns ? " by columns" : ""));
    std::string_view rest = *data;
    for (size_t i = 0; i < kMaxElementsWrittenOut && std::ssize(rest) >= dtype->size; ++i) {
      put((i > 0 ? ", " : "") + dtype->element(rest));
      rest.remove_prefix(dtype->size);
    }
    if (!rest.empty()) put(", 0x" + hexadecimal(rest));
    put(")");
    return true;
  }

  Pickle& pickle_;
  std::string text_;
};

}  // namespace

std::string python_text(Pickle& pickle, const PyValue& value) {
  return TextWriter(pickle).run(value);
}

std::string python_text(double value) {
  constexpr uint64_t kUsualNan = 0x7ff8000000000000;
  const auto bits = std::bit_cast<uint64_t>(value);
  if (std::isnan(value)) return bits == kUsualNan ? "nan" : fmt::format("nan({:#x})", bits);
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace shardproof::detail
