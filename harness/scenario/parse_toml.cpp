// Converts TOML text to a TomlValue. This is the only file that depends on toml++.

// toml++ counts inline tables over several lines, from TOML 1.1, as an unreleased feature. A
// compiled toml++, such as Debian's, lacks those, so its parser is always compiled here.
#undef TOML_HEADER_ONLY
#undef TOML_SHARED_LIB
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_UNRELEASED_FEATURES 1
#include <toml++/toml.h>

#include <algorithm>

#include "scenario/limits.h"
#include "scenario/toml_value.h"

namespace harness {
namespace {

using Kind = TomlValue::Kind;

Location location(const toml::source_region& region) {
  return {std::max(1, static_cast<int>(region.begin.line)),
          std::max(1, static_cast<int>(region.begin.column))};
}

[[noreturn]] void too_deep(Location where) {
  throw ScenarioError(where, "tables and arrays are nested too deeply",
                      "the limit is " + std::to_string(limits::kNesting) + " levels");
}

// Guards against a stack overflow: toml++ limits the nesting of brackets, but recurses without
// limit over a dotted key.
void refuse_deep_dotted_keys(std::string_view source) {
  constexpr int kMostDots = 1000;
  int line = 1;
  int dots = 0;
  for (const char c : source) {
    if (c == '\n') ++line;
    if (c == '\n' || c == ',') dots = 0;
    if (c == '.' && ++dots > kMostDots) too_deep({line, 1});
  }
}

// Returns where a key is first mentioned, which restores the written order of a table's items. A
// table's own header may come after those of its sub-tables.
Location first_mention(const TomlValue& value) {
  if (value.kind != Kind::table || value.items.empty()) return value.key_where;
  return std::min(value.key_where, first_mention(value.items.front()));
}

TomlValue convert(const toml::node& node, int depth) {
  TomlValue value{.where = location(node.source())};
  if (depth > limits::kNesting) too_deep(value.where);
  if (const auto* table = node.as_table()) {
    for (const auto& [key, item] : *table) {
      TomlValue& added = value.items.emplace_back(convert(item, depth + 1));
      added.key = key.str();
      added.key_where = location(key.source());
    }
    std::ranges::stable_sort(value.items, {}, first_mention);
  } else if (const auto* array = node.as_array()) {
    value.kind = Kind::array;
    for (const toml::node& item : *array) value.items.push_back(convert(item, depth + 1));
  } else if (const auto* text = node.as_string()) {
    value.kind = Kind::text;
    value.text = text->get();
  } else if (const auto* integer = node.as_integer()) {
    value.kind = Kind::integer;
    value.integer = integer->get();
  } else if (const auto* real = node.as_floating_point()) {
    value.kind = Kind::real;
    value.real = real->get();
  } else if (const auto* boolean = node.as_boolean()) {
    value.kind = Kind::boolean;
    value.integer = boolean->get() ? 1 : 0;
  } else {
    value.fail("a scenario cannot hold a date or a time", "put it in quotes to make it a string");
  }
  return value;
}

std::string hint_for(std::string_view cause) {
  const auto mentions = [&](const char* word) { return cause.find(word) != cause.npos; };
  if (mentions("inline table")) return "write { key = value, key = value }, and close the brace";
  if (mentions("redefine")) return "write each key once, and head each step with [[step]]";
  if (mentions("'\\r'") || mentions("carriage return")) return "end each line with LF or CRLF";
  if (mentions("`")) return "remove the Markdown fence";
  if (mentions("u00A0")) return "replace the non-breaking space by a plain one";
  if (mentions("utf-8")) return "save the file as UTF-8";
  return "the file must be valid TOML: strings take straight quotes, booleans are true and false";
}

}  // namespace

TomlValue parse_toml(std::string_view source) {
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF")) {
    throw ScenarioError({}, "the file is in UTF-16", "save it as UTF-8");
  }
  refuse_deep_dotted_keys(source);
  try {
    return convert(toml::parse(source), 0);
  } catch (const toml::parse_error& error) {
    const std::string cause(error.description());
    if (cause.find("nested value depth") != std::string::npos) too_deep(location(error.source()));
    throw ScenarioError(location(error.source()), cause, hint_for(cause));
  }
}

}  // namespace harness
