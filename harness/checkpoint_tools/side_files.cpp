#include "checkpoint_tools/side_files.h"

#include <utility>

#include "checkpoint_tools/part.h"

namespace harness {

void read_json(const std::filesystem::path& file, const impl::VisitJsonLeaf& visit) {
  const impl::ByteRange bytes = open_stored(file);
  impl::with_context(file.string(), [&] {
    if (bytes.size() > kMaxSideFileBytes) {
      throw shardproof::Error(shardproof::ErrorKind::unsupported, "it is over 100 MB");
    }
    impl::flatten_json(bytes.read(0, bytes.size()), visit);
  });
}

std::map<std::string, std::string> json_values(const std::filesystem::path& file) {
  const bool is_adapter = file.filename() == "adapter_config.json";
  std::map<std::string, std::string> values;
  read_json(file, [&](std::string_view flat_key, std::string_view text) {
    std::string key(flat_key);
    // PEFT writes these sets as lists, in an order that changes from one process to the next.
    for (const std::string set : {"target_modules.", "exclude_modules."}) {
      if (is_adapter && impl::matches_pattern(key, set + "#")) key = set + std::string(text);
    }
    const auto [entry, is_new] = values.try_emplace(std::move(key), text);
    if (!is_new) entry->second.append(", ").append(text);  // "a.b" may be spelt in two ways.
  });
  return values;
}

}  // namespace harness
