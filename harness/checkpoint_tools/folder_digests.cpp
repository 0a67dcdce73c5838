#include "checkpoint_tools/folder_digests.h"

#include <memory>
#include <optional>
#include <utility>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/sha256.h"
#include "checkpoint_tools/side_files.h"
#include "checkpoint_tools/survey.h"
#include "values/text.h"

namespace harness {
namespace {

ItemDigest value_digest(std::string key, std::string type, const std::string& text) {
  constexpr size_t kWrittenOut = 200;
  std::string digest = one_line(shorten(text, kWrittenOut));
  if (digest != text) digest += " sha256:" + sha256_of(text);
  return {std::move(key), ItemDigest::Kind::value, std::move(type), {}, std::move(digest)};
}

CheckpointDigest digest_checkpoint(const Part& part, std::string& window) {
  const std::unique_ptr<Checkpoint> checkpoint = open_checkpoint(part);
  CheckpointDigest result{part.name, checkpoint->layout()};
  Progress silent("", 0);
  for (const Leaf& leaf : checkpoint->leaves()) {
    if (leaf.error) throw shardproof::Error(*leaf.error);
    if (!leaf.dtype) {
      result.items.push_back(value_digest(leaf.key, leaf.type(), leaf.text()));
      continue;
    }
    result.items.push_back({leaf.key,
                            ItemDigest::Kind::tensor,
                            std::string(leaf.dtype->name),
                            {leaf.shape().begin(), leaf.shape().end()},
                            sha256_of(leaf.read(window), silent)});
  }
  return result;
}

CheckpointDigest digest_json(const Part& part) {
  CheckpointDigest result{part.name, "json"};
  for (const auto& [key, text] : json_values(part.folder / part.files.at(0))) {
    result.items.push_back(value_digest(key, "json", text));
  }
  return result;
}

}  // namespace

FolderDigests digest_folder(const std::filesystem::path& folder, const PathFilter& wanted) {
  FolderDigests digests;
  std::string window;
  for (const Part& part : survey_folder(folder)) {
    if (wanted && !wanted(part.name)) continue;
    const std::optional<shardproof::Error> error = error_of([&] {
      if (part.is_checkpoint()) digests.checkpoints.push_back(digest_checkpoint(part, window));
      if (part.kind == Part::Kind::json) digests.json_files.push_back(digest_json(part));
    });
    if (error) digests.damaged.push_back({part.name, error->what()});
    if (part.kind == Part::Kind::damaged) digests.damaged.push_back({part.name, part.detail});
    if (part.kind == Part::Kind::not_judged) digests.not_judged.push_back({part.name, part.detail});
  }
  return digests;
}

}  // namespace harness
