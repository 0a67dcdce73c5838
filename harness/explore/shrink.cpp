#include "explore/shrink.h"

#include <algorithm>
#include <set>

#include "explore/toml_text.h"

namespace harness {
namespace {

using Kind = TomlValue::Kind;
// The path from the document to one of its values, as a position in `items` at each level.
using Route = std::vector<size_t>;
using Edit = std::function<void(TomlValue&)>;

TomlValue& follow(TomlValue& document, const Route& route) {
  TomlValue* value = &document;
  for (const size_t position : route) value = &value->items[position];
  return *value;
}

void for_each_value(TomlValue& value, const Edit& edit) {
  edit(value);
  for (TomlValue& item : value.items) for_each_value(item, edit);
}

// Returns the key of a table's entry or, for a [key, value] pair of a `dict`, its first element.
std::string key_of(const TomlValue& item) {
  const bool is_pair = item.kind == Kind::array && item.items.size() == 2;
  return item.key.empty() && is_pair ? item.items[0].inline_text() : item.key;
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
  // A container can be replaced by any table that it holds.
  for (const TomlValue& item : value.items) {
    if (item.kind == Kind::table && !value.key.empty()) simpler.emplace_back(item).key = value.key;
  }
  return simpler;
}

// The edits that may shrink one document. Each is applied to a copy of that document.
class Reductions {
 public:
  // Lists the edits that might make `document` smaller. The walk is breadth-first, so the edits
  // that remove the most come first.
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
  // Adds the edits for `item`, which is at `position` in the value at `parent`. A source state and
  // its template usually have to change together, so a removal or a reshape is also tried on all
  // items with the same key or shape at once.
  void add(const Route& parent, size_t position, const TomlValue& item) {
    if (const std::string key = key_of(item); !key.empty() && parent.size() > 1) {
      edits.emplace_back([key](TomlValue& document) {
        for_each_value(document, [&](TomlValue& value) {
          if (&value == &document) return;
          std::erase_if(value.items, [&](const TomlValue& other) { return key_of(other) == key; });
        });
      });
    }
    edits.emplace_back([parent, position](TomlValue& document) {
      std::vector<TomlValue>& items = follow(document, parent).items;
      items.erase(items.begin() + static_cast<ptrdiff_t>(position));
    });
    // An async save can go only together with its wait.
    if (item.kind == Kind::table && item.find("op") != nullptr && position > 0) {
      edits.emplace_back([parent, position](TomlValue& document) {
        std::vector<TomlValue>& steps = follow(document, parent).items;
        const auto wait = steps.begin() + static_cast<ptrdiff_t>(position);
        if (wait->find("op")->text == "wait") steps.erase(wait - 1, wait + 1);
      });
    }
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
      edits.emplace_back([old = shape.inline_text(), smaller](TomlValue& document) {
        for_each_value(document, [&](TomlValue& value) {
          if (value.key == "tensor" && value.inline_text() == old) value = smaller;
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

  // Makes the mesh one-dimensional, and keeps only the last placement of each layout.
  static void flatten_mesh(TomlValue& document) {
    std::erase_if(document.items, [](const TomlValue& entry) { return entry.key == "mesh"; });
    for_each_value(document, [](TomlValue& value) {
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
