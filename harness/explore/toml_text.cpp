#include "explore/toml_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "scenario/parse_state.h"
#include "values/text.h"

namespace harness {
namespace {

using Kind = TomlValue::Kind;

std::string string_text(const std::string& text) {
  std::string escaped;
  for (const unsigned char c : text) {
    const bool is_special = c < 0x20 || c == 0x7F || c == '"' || c == '\\';
    escaped += is_special ? fmt::format("\\u{:04X}", c) : std::string(1, static_cast<char>(c));
  }
  return '"' + escaped + '"';
}

std::string key_text(const std::string& key) {
  const bool bare = !key.empty() && std::ranges::all_of(key, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  });
  return bare ? key : string_text(key);
}

std::string entry_text(const TomlValue& entry);

std::string value_text(const TomlValue& value) {
  if (value.kind == Kind::text) return string_text(value.text);
  if (value.kind == Kind::real) return show(parse_literal(value));
  if (value.kind != Kind::array && value.kind != Kind::table) return value.inline_text();
  std::vector<std::string> parts;
  parts.reserve(value.items.size());
  for (const TomlValue& item : value.items) {
    parts.push_back(value.kind == Kind::table ? entry_text(item) : value_text(item));
  }
  if (value.kind == Kind::array) return "[" + join(parts, ", ") + "]";
  return parts.empty() ? "{}" : "{ " + join(parts, ", ") + " }";
}

std::string entry_text(const TomlValue& entry) {
  return key_text(entry.key) + " = " + value_text(entry);
}

std::string section_text(const std::string& heading, const TomlValue& table) {
  std::string text = "\n" + heading + "\n";
  for (const TomlValue& entry : table.items) text += entry_text(entry) + "\n";
  return text;
}

}  // namespace

std::string toml_text(const TomlValue& document) {
  std::string top;
  std::string sections;
  for (const TomlValue& entry : document.items) {
    if (entry.key != "state" && entry.key != "step") {
      top += entry_text(entry) + "\n";
      continue;
    }
    for (const TomlValue& table : entry.items) {
      sections += section_text(
          entry.key == "step" ? "[[step]]" : "[state." + key_text(table.key) + "]", table);
    }
  }
  return top + sections;
}

}  // namespace harness
