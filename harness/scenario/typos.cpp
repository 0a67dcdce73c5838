#include "scenario/typos.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "scenario/notation.h"
#include "values/text.h"

namespace harness {
namespace {

using TomlKind = TomlValue::Kind;

bool is_shape(const TomlValue& value) {
  return value.kind == TomlKind::array &&
         std::ranges::all_of(value.items,
                             [](const TomlValue& item) { return item.kind == TomlKind::integer; });
}

bool is_layout(const TomlValue& value) {
  try {
    return value.kind == TomlKind::text && parse_layout(value).kind != Layout::Kind::plain;
  } catch (const ScenarioError&) {
    return false;
  }
}

// Whether the entry is one that only a tensor would have.
bool describes_a_tensor(const TomlValue& item) {
  const std::string key = lower(item.key);
  return (key == "layout" && is_layout(item)) ||
         (key == "dtype" && item.kind == TomlKind::text && find_dtype(item.text) != nullptr) ||
         (key == "shards" && item.kind == TomlKind::array && !is_shape(item));
}

// Returns the special key, such as "tensor", of which the key of `item` is probably a misspelling.
// Returns null if the key looks like an ordinary dict key. `in_tensor` says whether some entry of
// the table describes a tensor.
const char* meant_key(const TomlValue& item, const TomlValue& table, bool in_tensor) {
  const bool is_alone = table.items.size() == 1;
  const std::string key = lower(item.key);
  if (is_shape(item) && is_close(key, "tensor") && (in_tensor || (is_alone && key != "tensors"))) {
    return "tensor";
  }
  if (is_shape(item) && in_tensor && std::set<std::string>{"shape", "size", "dims"}.contains(key)) {
    return "tensor";
  }
  if (item.kind == TomlKind::text && is_close(key, "shapes_from")) return "shapes_from";
  if (item.kind == TomlKind::integer && is_close(key, "repeat") && table.find("item") != nullptr) {
    return "repeat";
  }
  if (!is_alone) return nullptr;
  if (item.kind == TomlKind::array && is_close(key, "per_rank")) return "per_rank";
  if (item.kind == TomlKind::array && is_close(key, "tuple")) return "tuple";
  const bool ties = std::set<std::string>{"tied", "tie", "tied_to"}.contains(key);
  return item.kind == TomlKind::text && ties ? "tied" : nullptr;
}

bool mentions(const TomlValue& value, const std::string& placeholder) {
  const size_t at = value.text.find(placeholder);
  return (at != std::string::npos && (at == 0 || value.text[at - 1] != '$')) ||
         std::ranges::any_of(value.items,
                             [&](const TomlValue& item) { return mentions(item, placeholder); });
}

void require_use(const TomlValue& entry, const TomlValue& document) {
  const std::string placeholder = "${" + entry.key + "}";
  const bool is_setting =
      std::set<std::string>{"ranks", "members", "mesh", "hosts", "timeout"}.contains(entry.key);
  if (std::ranges::any_of(document.items, [&](const TomlValue& part) {
        return mentions(part, placeholder) && !(is_setting && part.key == "description");
      })) {
    return;
  }
  throw ScenarioError(
      entry.key_where, fmt::format("nothing uses the matrix's {}", quote(entry.key)),
      is_setting
          ? fmt::format("add {} = {} at the top", entry.key, quote(placeholder))
          : fmt::format("write {} where it belongs, or in the description to repeat the case",
                        quote(placeholder)));
}

}  // namespace

void refuse_misspelt_node(const TomlValue& table) {
  const bool in_tensor = std::ranges::any_of(table.items, describes_a_tensor);
  for (const TomlValue& item : table.items) {
    if (const char* meant = meant_key(item, table, in_tensor)) {
      throw ScenarioError(
          item.key_where, fmt::format("unknown key {} in a {}", quote(item.key), meant),
          fmt::format("did you mean {}? For a dict with that key, use dict = [[...]]",
                      quote(meant)));
    }
  }
}

void refuse_misspelt_subject(const std::string& name, Location where) {
  std::string meant;
  for (const char* built_in : {"pytorch", "reference"}) {
    if (!name.starts_with(built_in) && !name.starts_with("./") && is_close(name, built_in)) {
      meant = built_in;
    }
  }
  if (name.ends_with(".py") && !name.starts_with("./")) meant = name.substr(0, name.size() - 3);
  if (meant.empty()) return;
  throw ScenarioError(where, "no subject is named " + quote(name),
                      "did you mean " + quote(meant) + "?");
}

void check_matrix(const TomlValue& matrix, const TomlValue& document) {
  for (const TomlValue& entry : matrix.items) {
    require_use(entry, document);
    std::set<std::string> seen;
    for (const TomlValue& value : entry.items) {
      if (seen.insert(one_line(value.inline_text())).second) continue;
      value.fail(fmt::format("{} has {} twice", quote(entry.key), quote(value.inline_text())),
                 "two cases would have one name; keep one");
    }
  }
}

}  // namespace harness
