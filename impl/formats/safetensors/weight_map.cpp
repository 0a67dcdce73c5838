#include "formats/safetensors/weight_map.h"

#include <optional>
#include <utility>

#include "base/errors.h"
#include "formats/safetensors/json_walk.h"
#include "storage/folder.h"

namespace shardproof::detail {

std::map<std::string, std::string> parse_weight_map(std::string_view json) {
  std::optional<std::map<std::string, std::string>> files;
  walk_json(json, [&](const JsonValue& value) {
    if (value.path.empty() || value.path[0] != "weight_map") return;
    if (value.path.size() == 1) {
      value.expect(JsonValue::Type::object);
      files.emplace();
      return;
    }
    check_file_name(value.expect(JsonValue::Type::text).text);
    (*files)[value.path[1]] = value.text;
  });
  if (!files) throw_corrupt("it has no weight_map");
  return std::move(*files);
}

}  // namespace shardproof::detail
