// A TOML document in the order written, with a location on every key and value.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scenario/scenario_error.h"

namespace harness {

struct TomlValue {
  enum class Kind { boolean, integer, real, text, array, table };

  Kind kind = Kind::table;
  Location where;
  std::string key;  // In the table that holds this value, if one does.
  Location key_where;
  int64_t integer = 0;  // Also a boolean.
  double real = 0;
  std::string text;
  std::vector<TomlValue> items;  // Of an array or a table.

  const TomlValue* find(std::string_view name) const;

  // On one line, without quotes: how a matrix value reads in a case's name or a longer string.
  std::string spliced() const;

  // Each throws ScenarioError, naming the key, if the value is anything else.
  bool as_bool() const;
  int64_t as_integer(int64_t least, int64_t most) const;
  double as_number() const;
  const std::string& as_text() const;
  const std::vector<TomlValue>& as_array() const;
  const std::vector<TomlValue>& as_table() const;
  size_t as_choice(const std::vector<std::string>& choices) const;
  template <class Enum, size_t Count>
  Enum as_enum(const std::array<const char*, Count>& names) const {
    return static_cast<Enum>(as_choice({names.begin(), names.end()}));
  }

  // An array's items, or else the value alone.
  std::vector<TomlValue> one_or_many() const;

  [[noreturn]] void fail(const std::string& cause, const std::string& hint) const;
};

// Throws ScenarioError.
TomlValue parse_toml(std::string_view source);

// A table that may hold only the given keys.
class Fields {
 public:
  // `owner` names the table in errors, as in "a gather step".
  Fields(const TomlValue& table, std::string owner, const std::vector<std::string>& keys);

  const TomlValue* find(std::string_view key) const { return table_.find(key); }
  const TomlValue& require(std::string_view key) const;
  bool flag(std::string_view key, bool otherwise) const;

 private:
  const TomlValue& table_;
  std::string owner_;
};

}  // namespace harness
