#include "scenario/toml_value.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness {
namespace {

using Kind = TomlValue::Kind;

std::string subject_of(const TomlValue& value) {
  return value.key.empty() ? "this value" : quote(value.key);
}

void require_kind(const TomlValue& value, Kind kind, const char* example) {
  static constexpr const char* kNames[] = {"a boolean", "an integer", "a float",
                                           "a string",  "an array",   "a table"};
  if (value.kind == kind) return;
  value.fail(fmt::format("{} must be {}, not {}", subject_of(value), kNames[static_cast<int>(kind)],
                         kNames[static_cast<int>(value.kind)]),
             fmt::format("write it like {}", example));
}

}  // namespace

const TomlValue* TomlValue::find(std::string_view name) const {
  if (kind != Kind::table) return nullptr;
  const auto found = std::ranges::find(items, name, &TomlValue::key);
  return found == items.end() ? nullptr : &*found;
}

std::string TomlValue::inline_text() const {
  if (kind == Kind::boolean) return integer != 0 ? "true" : "false";
  if (kind == Kind::integer) return std::to_string(integer);
  if (kind == Kind::real) return fmt::format("{}", real);
  if (kind == Kind::text) return text;
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const TomlValue& item : items) {
    parts.push_back((kind == Kind::table ? item.key + "=" : "") + item.inline_text());
  }
  return kind == Kind::table ? "{" + join(parts, ",") + "}" : "[" + join(parts, ",") + "]";
}

bool TomlValue::as_bool() const {
  require_kind(*this, Kind::boolean, "true or false, without quotes");
  return integer != 0;
}

int64_t TomlValue::as_integer(int64_t least, int64_t most) const {
  require_kind(*this, Kind::integer, "2, without quotes");
  if (integer < least || integer > most) {
    fail(fmt::format("{} is {}, which is out of range", subject_of(*this), integer),
         fmt::format("the limits are {} and {}", least, most));
  }
  return integer;
}

double TomlValue::as_number() const {
  if (kind == Kind::integer) return static_cast<double>(integer);
  require_kind(*this, Kind::real, "1.5, without quotes");
  return real;
}

const std::string& TomlValue::as_text() const {
  require_kind(*this, Kind::text, "\"text\", in quotes");
  return text;
}

const std::vector<TomlValue>& TomlValue::as_array() const {
  require_kind(*this, Kind::array, "[1, 2]");
  return items;
}

const std::vector<TomlValue>& TomlValue::as_table() const {
  require_kind(*this, Kind::table, "{ key = value }");
  return items;
}

size_t TomlValue::as_choice(const std::vector<std::string>& choices) const {
  const auto found = std::ranges::find(choices, lower(trim(as_text())));
  if (found == choices.end()) {
    fail(fmt::format("unknown {} {}", key.empty() ? "value" : key, quote(text)),
         suggest(text, choices));
  }
  return found - choices.begin();
}

std::vector<TomlValue> TomlValue::one_or_many() const {
  if (kind != Kind::array) return {*this};
  std::vector<TomlValue> many = items;
  for (TomlValue& item : many) item.key = key;
  return many;
}

void TomlValue::fail(const std::string& cause, const std::string& hint) const {
  throw ScenarioError(where, cause, hint);
}

Fields::Fields(const TomlValue& table, std::string owner, const std::vector<std::string>& keys)
    : table_(table), owner_(std::move(owner)) {
  for (const TomlValue& item : table.as_table()) {
    if (std::ranges::find(keys, item.key) == keys.end()) {
      throw ScenarioError(item.key_where,
                          fmt::format("unknown key {} in {}", quote(item.key), owner_),
                          suggest(item.key, keys));
    }
  }
}

const TomlValue& Fields::require(std::string_view key) const {
  const TomlValue* value = find(key);
  if (value == nullptr) {
    table_.fail(fmt::format("{} needs the key {}", owner_, quote(key)),
                fmt::format("add {} = ...", key));
  }
  return *value;
}

bool Fields::flag(std::string_view key, bool otherwise) const {
  const TomlValue* value = find(key);
  return value != nullptr ? value->as_bool() : otherwise;
}

}  // namespace harness
