#include "resume/checkpoint_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <map>
#include <numeric>

#include "resume/out_folder.h"
#include "values/text.h"

namespace harness::resume {
namespace {

constexpr const char* kOpaqueType = "bytes";

// Whether one of the words in `name` is among `words`.
bool has_word(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
  return std::ranges::any_of(split(lower(name), ' '), [&](const std::string& word) {
    return std::ranges::count(words, word) > 0;
  });
}

bool is_about_the_run(const std::string& key) {
  return has_word(key, {"time", "times", "timestamp", "walltime", "runtime", "elapsed", "duration",
                        "seconds", "second", "sec", "date", "pid", "throughput", "resumed",
                        "resumes", "restarts", "started"});
}

bool is_compared(const std::string& path, const ItemDigest& item, bool is_all_there_is) {
  const bool is_float = item.dtype.find("float") != std::string::npos;
  if (item.kind == ItemDigest::Kind::tensor) {
    // These are the sizes of torch's and NumPy's generators. A layer may be called "time_embed".
    const bool is_generator =
        !is_float &&
        (item.shape == std::vector<int64_t>{5056} || item.shape == std::vector<int64_t>{624} ||
         has_word(path + "/" + item.key, {"rng", "random", "generator"}));
    const bool may_be_time = item.shape.empty() || item.dtype == "float64" || item.dtype == "int64";
    return !is_generator && !(may_be_time && is_about_the_run(item.key));
  }
  if (is_all_there_is) {
    return !is_about_the_run(item.key) && !has_word(item.key, {"rng", "random"}) &&
           item.digest.find_first_of("0123456789-[") == 0;
  }
  const std::string name = item.key.substr(item.key.rfind('.') + 1);
  return name == "last_epoch" || name == "num_bad_epochs" || name == "_growth_tracker" ||
         (name == "scale" && has_word(path + "/" + item.key, {"scaler"}));
}

std::string digest_bytes(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  size_t digest = 0;
  for (std::array<char, 1 << 16> block{}; stream.read(block.data(), block.size()).gcount() > 0;) {
    digest = digest * 31 +
             std::hash<std::string_view>()({block.data(), static_cast<size_t>(stream.gcount())});
  }
  return std::to_string(digest);
}

std::vector<ItemMismatch> mismatches_of(const CheckpointDigest& expected,
                                        const CheckpointDigest& found) {
  std::map<std::string_view, const ItemDigest*> by_key;
  for (const ItemDigest& item : found.items) by_key[item.key] = &item;
  std::vector<ItemMismatch> mismatches;
  for (const ItemDigest& item : expected.items) {
    const ItemDigest* other = by_key[item.key];
    if (other == nullptr || other->digest != item.digest || other->shape != item.shape) {
      mismatches.push_back({found.path, item, other == nullptr ? "" : other->digest});
    }
  }
  return mismatches;
}

}  // namespace

FolderDigests digest_files(const std::filesystem::path& folder, const PathFilter& wanted,
                           bool is_all_there_is) {
  FolderDigests digests = digest_folder(folder, wanted);
  if (is_all_there_is)
    std::ranges::move(digests.json_files, std::back_inserter(digests.checkpoints));
  digests.json_files.clear();
  for (CheckpointDigest& checkpoint : digests.checkpoints) {
    std::erase_if(checkpoint.items, [&](const ItemDigest& item) {
      return !is_compared(checkpoint.path, item, is_all_there_is);
    });
  }
  for (const FileRemark& file : digests.not_judged) {
    if (!is_all_there_is || !std::filesystem::is_regular_file(folder / file.path)) continue;
    digests.checkpoints.push_back({file.path,
                                   kOpaqueType,
                                   {{"its bytes",
                                     ItemDigest::Kind::value,
                                     kOpaqueType,
                                     {},
                                     digest_bytes(folder / file.path)}}});
  }
  return digests;
}

bool ItemMismatch::may_be_measurement() const {
  if (expected.kind == ItemDigest::Kind::value) return expected.dtype == kOpaqueType;
  return std::accumulate(expected.shape.begin(), expected.shape.end(), int64_t{1},
                         std::multiplies<>()) == 1 ||
         (expected.shape.size() == 1 && is_about_the_run(expected.key));
}

std::string ItemMismatch::describe() const {
  const bool shows_value =
      expected.kind == ItemDigest::Kind::value && expected.dtype != kOpaqueType;
  return fmt::format("{}  {}  {}", checkpoint, expected.key,
                     found.empty() ? "missing"
                     : shows_value ? fmt::format("expected {}, found {}",
                                                 shorten(expected.digest, 60), shorten(found, 60))
                                   : "differs");
}

void compare_checkpoint(const CheckpointDigest& expected, const FolderDigests& found,
                        const PathFilter& is_counterpart, CheckpointComparison& comparison) {
  const bool keeps_name =
      std::ranges::count(found.checkpoints, expected.path, &CheckpointDigest::path) > 0 &&
      is_counterpart(expected.path);
  const auto damaged = std::ranges::find_if(found.damaged, [&](const FileRemark& file) {
    return (is_at_or_under(file.path, expected.path) || expected.path == ".") &&
           is_counterpart(file.path);
  });
  std::optional<std::vector<ItemMismatch>> closest;
  for (const CheckpointDigest& candidate : found.checkpoints) {
    const bool is_namesake = candidate.path == expected.path;
    if ((keeps_name || expected.items.empty()) && !is_namesake) continue;
    std::vector<ItemMismatch> mismatches = mismatches_of(expected, candidate);
    const bool has_same_keys = candidate.layout != kOpaqueType &&
                               candidate.items.size() == expected.items.size() &&
                               std::ranges::count(mismatches, "", &ItemMismatch::found) == 0;
    if (!mismatches.empty() && !((is_namesake || has_same_keys) && is_counterpart(candidate.path)))
      continue;
    if (!closest || mismatches.size() < closest->size()) closest = std::move(mismatches);
  }
  if (damaged != found.damaged.end() && !(closest && closest->empty())) {
    comparison.damaged.push_back(*damaged);
  } else if (closest) {
    comparison.equal_items += expected.items.size() - closest->size();
    std::ranges::move(*closest, std::back_inserter(comparison.mismatches));
  }
}

}  // namespace harness::resume
