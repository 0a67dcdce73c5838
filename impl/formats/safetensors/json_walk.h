// Reads JSON value by value, without building it in memory.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace shardproof::detail {

// One value of a JSON text. It is valid only during the call that it is passed to.
struct JsonValue {
  enum class Type { object, array, text, count, other };  // A count is from 0 to 2^63 - 1.

  // The keys that lead to the value from the root, with an empty key for each array on the way.
  std::span<const std::string> path;
  Type type;
  std::string_view text;
  int64_t count = 0;

  // Throws Error (corrupt), naming the path, if it has another type.
  const JsonValue& expect(Type expected) const;
};

inline constexpr size_t kMaxJsonDepth = 16;

// Visits each value in the order of the text, a container before what it holds. Throws Error
// (corrupt) if the text is not JSON or is nested deeper than kMaxJsonDepth.
void walk_json(std::string_view text, const std::function<void(const JsonValue&)>& visit);

}  // namespace shardproof::detail
