#include "explore/shrink.h"

#include <algorithm>
#include <set>

#include "explore/toml_text.h"

namespace harness {
namespace {

using Kind = TomlValue::Kind;
using Route = std::vector<size_t>;  // Positions, from the document down.
using Edit = std::function<void(TomlValue&)>;

TomlValue& follow(TomlValue& document, const Route& route) {
  TomlValue* value = &document;
  for (const size_t position : route) value = &value->items[position];
  return *value;
}

void everywhere(TomlValue& value, const Edit& edit) {
  edit(value);
  for (TomlValue& item : value.items) everywhere(item, edit);
}

// An entry's key, or the first half of a dict's pair.
std::string key_of(const TomlValue& item) {
  const bool is_pair = item.kind == Kind::array && item.items.size() == 2;
  return item.key.empty() && is_pair ? item.items[0].spliced() : item.key;
}

std::vector<TomlValue> simpler_values(const TomlValue& value) {
  std::vector<TomlValue> simpler;
  if (value.kind == Kind::integer && value.integer > 0 && value.key != "timeout") {
    for (const int64_t number : std::set{int64_t{2}, value.integer / 2, value.integer - 1}) {
      if (number >= value.integer) continue;
      simpler.emplace_back(value).integer = number;
    }
  }
  if (value.key == "layout" && value.text != "shard(0)" && value.text != "none") {
    simpler.emplace_back(value).text = "shard(0)";
  }
  // A container gives way to what it holds.
  for (const TomlValue& item : value.items) {
    if (item.kind == Kind::table && !value.key.empty()) simpler.emplace_back(item).key = value.key;
  }
  return simpler;
}

class Reductions {
 public:
  // The coarsest first.
  explicit Reductions(const TomlValue& document) {
    std::vector<std::pair<Route, const TomlValue*>> level = {{{}, &document}};
    while (!level.empty()) {
      std::vector<std::pair<Route, const TomlValue*>> next;
      for (const auto& [route, value] : level) {
        for (size_t i = value->items.size(); i-- > 0;) {
          const TomlValue& item = value->items[i];
          if (item.key == "expect" || item.key == "timeout") continue;
          add(route, i, item);
          next.emplace_back(route, &item).first.push_back(i);
        }
      }
      level = std::move(next);
    }
  }

  std::vector<Edit> edits;

 private:
  // A source and its template must mostly change together, so each edit is tried on all alike too.
  void add(const Route& parent, size_t position, const TomlValue& item) {
    if (const std::string key = key_of(item); !key.empty() && parent.size() > 1) {
      edits.emplace_back([key](TomlValue& document) {
        everywhere(document, [&](TomlValue& value) {
          if (&value == &document) return;
          std::erase_if(value.items, [&](const TomlValue& other) { return key_of(other) == key; });
        });
      });
    }
    edits.emplace_back([parent, position](TomlValue& document) {
      std::vector<TomlValue>& items = follow(document, parent).items;
      items.erase(items.begin() + static_cast<ptrdiff_t>(position));
    });
    if (item.key == "tensor" && item.kind == Kind::array) add_reshapes(item);
    if (item.key == "mesh") edits.emplace_back(flatten_mesh);
    if (parent.empty() && item.key != "ranks") return;
    for (const TomlValue& simpler : simpler_values(item)) {
      edits.emplace_back([parent, position, simpler](TomlValue& document) {
        follow(document, parent).items[position] = simpler;
      });
    }
  }

  void add_reshapes(const TomlValue& shape) {
    const auto replace_by = [&](const TomlValue& smaller) {
      edits.emplace_back([old = shape.spliced(), smaller](TomlValue& document) {
        everywhere(document, [&](TomlValue& value) {
          if (value.key == "tensor" && value.spliced() == old) value = smaller;
        });
      });
    };
    for (size_t d = 0; d < shape.items.size(); ++d) {
      TomlValue smaller = shape;
      smaller.items.erase(smaller.items.begin() + static_cast<ptrdiff_t>(d));
      replace_by(smaller);
      for (const TomlValue& size : simpler_values(shape.items[d])) {
        smaller = shape;
        smaller.items[d] = size;
        replace_by(smaller);
      }
    }
  }

  // Keeps each layout's last placement.
  static void flatten_mesh(TomlValue& document) {
    std::erase_if(document.items, [](const TomlValue& entry) { return entry.key == "mesh"; });
    everywhere(document, [](TomlValue& value) {
      if (value.key != "layout") return;
      size_t start = 0;
      for (const char* word : {"replicate", "partial", "shard", "strided"}) {
        if (const size_t at = value.text.rfind(word); at != std::string::npos) {
          start = std::max(start, at);
        }
      }
      value.text.erase(0, start);
    });
  }
};

}  // namespace

TomlValue shrink(TomlValue document, const StillFails& still_fails) {
  std::set<std::string> tried = {toml_text(document)};
  for (bool shrunk = true; shrunk;) {
    shrunk = false;
    std::vector<Edit> edits = Reductions(document).edits;
    for (size_t next = 0; next < edits.size();) {
      TomlValue candidate = document;
      edits[next](candidate);
      std::optional<TomlValue> smaller;
      if (tried.insert(toml_text(candidate)).second) smaller = still_fails(std::move(candidate));
      if (!smaller) {
        ++next;
        continue;
      }
      document = std::move(*smaller);
      edits = Reductions(document).edits;
      shrunk = true;
    }
  }
  return document;
}

}  // namespace harness
