#include "scenario/notation.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "scenario/limits.h"
#include "values/text.h"

namespace harness {
namespace {

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  if (text.empty()) return std::nullopt;
  const char* end = &text.back() + 1;
  const auto [next, problem] = std::from_chars(&text.front(), end, number);
  return problem == std::errc() && next == end ? std::optional(number) : std::nullopt;
}

// Splits a layout into lower-case placements at the commas outside parentheses. Drops spaces, and
// the brackets of a Python list or tuple.
std::vector<std::string> placement_words(std::string_view text) {
  text = trim(text);
  if (text.size() > 1 && (text.front() == '[' || text.front() == '(')) {
    text = trim(text.substr(1, text.size() - 2));
    if (text.ends_with(',')) text.remove_suffix(1);
  }
  std::vector<std::string> words(1);
  int depth = 0;
  for (const char c : lower(text)) {
    depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if (c == ',' && depth == 0) {
      words.emplace_back();
    } else if (c != ' ' && c != '\t') {
      words.back() += c;
    }
  }
  return words;
}

Placement parse_placement(const std::string& word, const TomlValue& value) {
  using enum Placement::Kind;
  const size_t open = word.find('(');
  const std::string name = word.substr(0, open);
  std::string inside;
  std::vector<std::optional<int64_t>> arguments;
  if (open != std::string::npos) {
    inside = word.ends_with(')') ? word.substr(open + 1, word.size() - open - 2) : "?";
  }
  if (!inside.empty()) {
    for (const std::string& argument : split(inside, ',')) {
      arguments.push_back(whole_number(argument.substr(argument.find('=') + 1)));
    }
  }
  const auto takes = [&](size_t count) {
    return arguments.size() == count &&
           std::ranges::count(arguments, std::optional<int64_t>()) == 0 &&
           *arguments[0] >= -limits::kDimensions && *arguments[0] < limits::kDimensions;
  };
  const bool is_strided = name == "strided" || name == "stridedshard" || name == "_stridedshard";
  if ((name == "replicate" || name == "r") && inside.empty()) return {replicate};
  if ((name == "partial" || name == "p") && (inside.empty() || inside == "sum")) return {partial};
  if ((name == "shard" || name == "s") && takes(1)) return {shard, static_cast<int>(*arguments[0])};
  if (is_strided && takes(2)) {
    if (*arguments[1] < 1 || *arguments[1] > limits::kStridedFactor) {
      value.fail(fmt::format("the factor in {} is out of range", quote(word)),
                 fmt::format("the limits are 1 and {}", limits::kStridedFactor));
    }
    return {strided, static_cast<int>(*arguments[0]), *arguments[1]};
  }
  value.fail("unknown placement " + quote(word),
             name == "flat" ? "\"flat\" is a whole layout, and stands alone"
                            : suggest(word, {"replicate", "shard(0)", "strided(0,2)", "partial",
                                             "flat", "none"}));
}

std::string device_named(std::string_view text, Location where) {
  std::string name = lower(trim(text));
  if (name == "cpu" || name == "meta" || name == "cuda") return name;
  if (name.starts_with("cuda:")) {
    const auto index = whole_number(name.substr(5));
    if (index && *index >= 0 && *index < 128) return fmt::format("cuda:{}", *index);
  }
  throw ScenarioError(
      where, "unknown device " + quote(text),
      name == "gpu" ? "did you mean \"cuda\"?" : suggest(name, {"cpu", "meta", "cuda", "cuda:0"}));
}

}  // namespace

Shape parse_shape(const TomlValue& value) {
  if (std::ssize(value.as_array()) > limits::kDimensions) {
    value.fail("too many dimensions", fmt::format("the limit is {}", limits::kDimensions));
  }
  Shape shape;
  double volume = 1;
  for (const TomlValue& size : value.one_or_many()) {
    shape.push_back(size.as_integer(0, INT64_MAX));
    volume *= static_cast<double>(std::max<int64_t>(shape.back(), 1));
  }
  if (volume > limits::kBytes) {
    value.fail(fmt::format("a shape of {} is too large", show(shape)),
               fmt::format("the limit for a case is {}", show_bytes(limits::kBytes)));
  }
  return shape;
}

const DType* parse_dtype(const TomlValue& value) {
  const DType* dtype = find_dtype(value.as_text());
  if (dtype == nullptr) {
    value.fail("unknown dtype " + quote(value.text),
               suggest(value.text.substr(value.text.rfind('.') + 1), dtype_names()));
  }
  return dtype;
}

Layout parse_layout(const TomlValue& value) {
  std::vector<std::string> texts;
  for (const TomlValue& item : value.one_or_many()) texts.push_back(item.as_text());
  const std::vector<std::string> words = placement_words(join(texts, ","));
  Layout layout{.where = value.where};
  if (words == std::vector<std::string>{"none"}) return layout;
  if (words == std::vector<std::string>{"flat"}) {
    layout.kind = Layout::Kind::flat;
    return layout;
  }
  layout.kind = Layout::Kind::mesh;
  for (const std::string& word : words) layout.placements.push_back(parse_placement(word, value));
  return layout;
}

MemoryForm parse_memory(const TomlValue& value) {
  return value.as_enum<MemoryForm>(enum_names(MemoryForm()));
}

std::string parse_device(const TomlValue& value) {
  return device_named(value.as_text(), value.where);
}

DeviceMap parse_map_location(const TomlValue& value) {
  if (value.kind != TomlValue::Kind::table) return {{"*", parse_device(value)}};
  DeviceMap map;
  for (const TomlValue& item : value.items) {
    map.emplace_back(device_named(item.key, item.key_where), parse_device(item));
  }
  return map;
}

int64_t parse_byte_count(const TomlValue& value) {
  if (value.kind == TomlValue::Kind::integer) return value.as_integer(0, limits::kBytes);
  static const std::map<std::string, double> units = {
      {"", 1},     {"b", 1},    {"kib", 1 << 10}, {"mib", 1 << 20}, {"gib", 1 << 30},
      {"kb", 1e3}, {"mb", 1e6}, {"gb", 1e9},      {"bytes", 1}};
  char* rest = nullptr;
  const double number = std::strtod(value.as_text().c_str(), &rest);
  const auto unit = units.find(lower(trim(rest)));
  const bool valid = rest != value.text.c_str() && unit != units.end() && number >= 0 &&
                     number * unit->second <= limits::kBytes;
  if (!valid) {
    value.fail(
        fmt::format("{} is not a size up to {}", quote(value.text), show_bytes(limits::kBytes)),
        "write it like \"64 MiB\"; the units are B, KiB, MiB, GiB, KB, MB and GB");
  }
  return static_cast<int64_t>(number * unit->second);
}

Name parse_name(const TomlValue& value) {
  if (value.as_text().empty()) value.fail(quote(value.key) + " is empty", "give it a name");
  return {value.text, value.where};
}

Rank parse_rank(const TomlValue& value) {
  return {static_cast<int>(value.as_integer(0, limits::kRanks - 1)), value.where};
}

std::vector<Rank> parse_ranks(const TomlValue& value) {
  std::vector<Rank> ranks;
  for (const TomlValue& item : value.one_or_many()) ranks.push_back(parse_rank(item));
  if (ranks.empty()) value.fail(quote(value.key) + " names no rank", "list at least one");
  return ranks;
}

}  // namespace harness
