// A parsed TOML document that keeps the order in which keys were written, and the location of every
// key and value so that errors can point at them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scenario/scenario_error.h"

namespace harness {

// One value of the document. `kind` decides which of the value fields is in use.
struct TomlValue {
  enum class Kind { boolean, integer, real, text, array, table };

  Kind kind = Kind::table;
  Location where;
  std::string key;  // This value's key in its table, or empty if it is not in a table.
  Location key_where;
  int64_t integer = 0;  // An integer, or a boolean as 0 or 1.
  double real = 0;
  std::string text;
  std::vector<TomlValue> items;  // The children of an array or a table.

  // Returns the item with that key, or null if there is none or this is not a table.
  const TomlValue* find(std::string_view name) const;

  // Formats the value compactly and without quotes, as a matrix value appears in a case's name or
  // inside a longer string.
  std::string inline_text() const;

  // Each accessor throws a ScenarioError that names the key if the value has another type or is out
  // of range.
  bool as_bool() const;
  int64_t as_integer(int64_t least, int64_t most) const;
  double as_number() const;
  const std::string& as_text() const;
  const std::vector<TomlValue>& as_array() const;
  const std::vector<TomlValue>& as_table() const;

  // Returns the position of this string in `choices`, ignoring its letter case and outer spaces.
  size_t as_choice(const std::vector<std::string>& choices) const;
  template <class Enum, size_t Count>
  Enum as_enum(const std::array<const char*, Count>& names) const {
    return static_cast<Enum>(as_choice({names.begin(), names.end()}));
  }

  // Returns an array's items, or else a list that holds only this value.
  std::vector<TomlValue> one_or_many() const;

  // Throws a ScenarioError that points at this value.
  [[noreturn]] void fail(const std::string& cause, const std::string& hint) const;
};

// Parses a whole document. Throws ScenarioError if it is not valid TOML.
TomlValue parse_toml(std::string_view source);

// A view of a table that may hold only the given keys. The table must outlive the view.
class Fields {
 public:
  // Throws ScenarioError if the table has any other key. `owner` names the table in errors, as in
  // "a gather step".
  Fields(const TomlValue& table, std::string owner, const std::vector<std::string>& keys);

  const TomlValue* find(std::string_view key) const { return table_.find(key); }
  const TomlValue& require(std::string_view key) const;  // Throws if the key is absent.
  bool flag(std::string_view key, bool otherwise) const;

 private:
  const TomlValue& table_;
  std::string owner_;
};

}  // namespace harness
