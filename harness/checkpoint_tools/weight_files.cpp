#include "checkpoint_tools/weight_files.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "checkpoint/raw_index.h"
#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/problems.h"
#include "checkpoint_tools/side_files.h"
#include "values/text.h"

namespace harness {
namespace {

// Where "-00002-of-00003" starts in a name, if it has such a part.
size_t find_shard_number(const std::string& name) {
  const size_t of = name.rfind("-of-");
  const bool is_numbered = of != std::string::npos && of >= 6 &&
                           impl::matches_pattern(name.substr(of - 6, 15), "-#-of-#");
  return is_numbered ? of - 6 : std::string::npos;
}

// The shards of one save have the same series: model-*-of-00003.safetensors.
std::map<std::string, std::vector<std::string>> by_series(const std::vector<std::string>& names) {
  std::map<std::string, std::vector<std::string>> series;
  for (const std::string& name : names) {
    const size_t at = find_shard_number(name);
    series[at == std::string::npos ? name : std::string(name).replace(at + 1, 5, "*")].push_back(
        name);
  }
  return series;
}

// What the name of a file of Transformers, PEFT or Diffusers says.
struct WeightName {
  std::string weights;  // As in Part.
  std::string variant;  // "fp16", or empty.
  int precedence;       // The lowest is read. Shards without their weight map come last.
};

std::optional<WeightName> parse_weight_name(std::string name) {
  const size_t number = find_shard_number(name);
  if (number != std::string::npos) name.erase(number, 15);
  std::vector<std::string> words = split(name, '.');
  const bool is_map = is_weight_map(name);
  const bool is_bin = std::ranges::count(words, "bin") > 0;
  if (!is_map && !name.ends_with(".bin") && !name.ends_with(".safetensors")) return std::nullopt;
  std::erase_if(words, [](const std::string& word) {
    return word == "bin" || word == "safetensors" || word == "index" || word == "json";
  });
  if (words.empty() || words.size() > 2) return std::nullopt;
  const bool is_model = words[0] == (is_bin ? "pytorch_model" : "model");
  if (!is_model && words[0] != "adapter_model" && words[0] != "diffusion_pytorch_model") return {};
  return WeightName{is_model ? "model" : words[0], words.size() == 2 ? words[1] : "",
                    number != std::string::npos ? 4 + is_bin : 2 * is_bin + is_map};
}

std::vector<std::string> unclaimed_if(const Listing& listing, const auto& wanted) {
  std::vector<std::string> names;
  for (const std::string& name : listing.unclaimed) {
    if (!name.starts_with('.') && wanted(name)) names.push_back(name);
  }
  return names;
}

// A model's config may name the file of its weights, which then precedes all others.
std::string configured_weights(const Listing& listing) {
  std::string file;
  if (!listing.files.contains("config.json")) return file;
  error_of([&] {  // Damage to it is reported when it is judged.
    read_json(listing.folder / "config.json", [&](std::string_view key, std::string_view text) {
      if (key == "transformers_weights" && text[0] == '"') file = text.substr(1, text.size() - 2);
    });
  });
  return file;
}

// Claims the versions of the weights that would not be loaded.
void set_aside_other_versions(Listing& listing) {
  std::map<std::string, std::map<std::string, WeightName>> families;
  for (const std::string& name : listing.unclaimed) {
    if (const auto parsed = parse_weight_name(name)) families[parsed->weights][name] = *parsed;
  }
  if (const std::string file = configured_weights(listing); listing.unclaimed.contains(file)) {
    families["model"][file] = {"model", "", -1};
  } else if (std::error_code ignored; !file.empty() && !exists(listing.folder / file, ignored)) {
    listing.add_damaged(file, "the file is missing, though config.json names it as the weights");
  }
  for (const auto& [weights, files] : families) {
    std::map<std::string, std::string> preferred;  // For each variant.
    for (const auto& [name, parsed] : files) {
      std::string& best = preferred.try_emplace(parsed.variant, name).first->second;
      if (parsed.precedence < files.at(best).precedence) best = name;
    }
    if (preferred.contains("")) preferred = {{"", preferred[""]}};
    for (const auto& [variant, name] : preferred) {
      if (is_weight_map(name)) add_mapped_weights(listing, name);
    }
    for (const auto& [name, parsed] : files) {
      const auto best = preferred.find(parsed.variant);
      if (!listing.unclaimed.contains(name)) continue;
      if (best == preferred.end()) {
        listing.add_not_judged(name, "the variant " + parsed.variant + "; unless asked for that, " +
                                         "Transformers reads " + preferred[""]);
      } else if (parsed.precedence != files.at(best->second).precedence) {
        listing.add_not_judged(name, "other weights; Transformers reads " + best->second);
      }
    }
  }
}

void add_series(Listing& listing, Part::Kind kind, const std::vector<std::string>& names) {
  for (auto& [series, files] : by_series(names)) {
    const bool is_numbered = series != files[0];
    const std::string name = files.size() == 1 ? files[0] : series;
    listing.add(kind, name, std::move(files)).stands_alone = !is_numbered;
  }
}

// Files with distinct keys, or with shards of the same tensors, are one checkpoint. Files that
// repeat a key, such as those of different steps, are a checkpoint each.
void add_unmapped_safetensors(Listing& listing) {
  const impl::Folder folder = listing.stored_in();
  std::vector<std::string> together;
  std::vector<std::string> apart;
  for (const std::string& name : unclaimed_if(
           listing, [](const std::string& name) { return name.ends_with(".safetensors"); })) {
    // A damaged or empty file is judged alone, so that neither it nor the others are passed over.
    bool is_empty = false;
    const auto error = error_of([&] {
      open_stored(folder / name);
      is_empty = impl::decode_index(impl::read_safetensors(folder, {name}), folder).items.empty();
    });
    const bool is_shard = find_shard_number(name) != std::string::npos;
    ((error || is_empty) && !is_shard ? apart : together).push_back(name);
  }
  if (together.size() > 1) {
    const auto error = error_of([&] {
      impl::decode_index(impl::read_safetensors(folder, {together.begin(), together.end()}),
                         folder);
    });
    if (error && error->kind() == shardproof::ErrorKind::unsupported) {
      apart.insert(apart.end(), together.begin(), together.end());
      together.clear();
    }
  }
  if (!together.empty()) {
    listing.add(Part::Kind::safetensors, together.size() == 1 ? together[0] : "*.safetensors",
                together);
  }
  add_series(listing, Part::Kind::safetensors, apart);
}

}  // namespace

bool is_weight_map(const std::string& name) {
  return glob_match("*.safetensors.index.*json", name) || glob_match("*.bin.index.*json", name);
}

std::string weights_named(const std::string& name) {
  const std::optional<WeightName> parsed = parse_weight_name(name);
  return parsed && find_shard_number(name) == std::string::npos ? parsed->weights : "";
}

Part& add_mapped_weights(Listing& listing, const std::string& map) {
  const bool is_bin = glob_match("*.bin.index.*", map);
  std::set<std::string> files;
  const auto error = error_of([&] {
    for (const auto& [key, file] : read_weight_map(listing.folder / map)) files.insert(file);
  });
  if (error) {  // Opening it reports that. Its shards can still be judged one by one.
    const std::string pattern =
        map.substr(0, map.find('.')) + (is_bin ? "-*.bin" : "-*.safetensors");
    for (const std::string& name : listing.unclaimed) {
      if (glob_match(pattern, name)) files.insert(name);
    }
  }
  Part& part = listing.add(is_bin ? Part::Kind::torch : Part::Kind::safetensors, map,
                           {files.begin(), files.end()});
  part.index = map;
  return part;
}

void find_weights(Listing& listing) {
  set_aside_other_versions(listing);
  for (const std::string& map : unclaimed_if(listing, is_weight_map)) {
    add_mapped_weights(listing, map);
  }
  add_unmapped_safetensors(listing);
  add_series(listing, Part::Kind::torch, unclaimed_if(listing, [](const std::string& name) {
               const bool is_shard = find_shard_number(name) != std::string::npos;
               return parse_weight_name(name) || (is_shard && glob_match("*model*.bin", name));
             }));
  for (Part& part : listing.parts) {
    if (part.kind != Part::Kind::safetensors && part.kind != Part::Kind::torch) continue;
    for (const std::string& file : part.index.empty() ? part.files : std::vector{part.index}) {
      const std::optional<WeightName> parsed = parse_weight_name(file);
      if (parsed && part.weights != "model") part.weights = parsed->weights;
    }
  }
}

}  // namespace harness
