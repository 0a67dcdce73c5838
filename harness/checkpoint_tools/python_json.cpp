#include "checkpoint_tools/python_json.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <utility>

#include "formats/pickle/python_text.h"
#include "plan/tree_spec.h"

namespace harness {
namespace {

using shardproof::detail::Pickle;
using shardproof::detail::PyValue;
using Type = PyValue::Type;

// Takes one character off the front. Surrogates count as characters, as they do in pickles.
uint32_t take_code_point(std::string_view& text) {
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t size = std::countl_one(lead);
  uint32_t code = lead & (0x7f >> size);
  bool valid = size >= 2 && size <= 4 && size <= text.size();
  for (size_t i = 1; valid && i < size; ++i) {
    valid = (text[i] & 0xc0) == 0x80;
    code = code << 6 | (text[i] & 0x3f);
  }
  valid = valid && code >= kLeast[size] && code <= 0x10ffff;
  text.remove_prefix(valid ? size : 1);
  if (valid) return code;
  return lead < 0x80 ? lead : 0xdc00 + lead;
}

class JsonWriter {
 public:
  explicit JsonWriter(Pickle& pickle) : pickle_(pickle) {}

  // Returns whether JSON can hold the value.
  bool write(const PyValue& value, int depth) {
    if (depth > shardproof::detail::kMaxDepth) return false;
    switch (value.type()) {
      case Type::none:
        return put("null");
      case Type::boolean:
        return put(value.boolean() ? "true" : "false");
      case Type::integer:
        return put(std::to_string(value.integer()));
      case Type::big_integer:
        return value.digits().size() <= shardproof::detail::kMaxDecimalBytes &&
               put(python_text(pickle_, value));
      case Type::real:
        return std::isfinite(value.real()) && put(python_text(pickle_, value));
      case Type::text:
        return put(json_string(value.text()));
      case Type::tuple:
      case Type::list:
        return put("[") && write_items(value.items(), false, depth) && put("]");
      case Type::dict:
        return put("{") && write_items(value.entries(), true, depth) && put("}");
      default:
        return false;
    }
  }

  std::string text;

 private:
  bool put(std::string_view more) {
    pickle_.charge(std::ssize(more));
    text += more;
    return true;
  }

  bool write_items(PyValue::Items items, bool are_entries, int depth) {
    for (size_t i = 0; i < items.size(); ++i) {
      if (are_entries && i % 2 == 0 && items[i]->type() != Type::text) return false;
      if (i > 0) put(are_entries && i % 2 == 1 ? ": " : ", ");
      if (!write(*items[i], depth + 1)) return false;
    }
    return true;
  }

  Pickle& pickle_;
};

}  // namespace

std::string json_string(std::string_view utf8) {
  std::string json = "\"";
  while (!utf8.empty()) {
    const std::string_view before = utf8;
    const uint32_t code = take_code_point(utf8);
    if (code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0xd800 && code < 0xe000)) {
      json += fmt::format("\\u{:04x}", code);
      continue;
    }
    if (code == '"' || code == '\\') json += '\\';
    json += before.substr(0, before.size() - utf8.size());
  }
  return json + '"';
}

std::optional<std::string> json_value(Pickle& pickle, const PyValue& value) {
  JsonWriter writer(pickle);
  if (!writer.write(value, 0)) return std::nullopt;
  return std::move(writer.text);
}

}  // namespace harness
