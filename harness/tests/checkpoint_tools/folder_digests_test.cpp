#include "checkpoint_tools/folder_digests.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace harness {
namespace {

namespace fs = std::filesystem;

const fs::path kRoot = SHARDPROOF_ROOT;
const fs::path kZero2 = kRoot / "impl/tests/data/deepspeed/zero2";

ItemDigest item_at(const CheckpointDigest& checkpoint, const std::string& key) {
  const auto found = std::ranges::find(checkpoint.items, key, &ItemDigest::key);
  return found == checkpoint.items.end() ? ItemDigest{} : *found;
}

TEST(FolderDigests, ListsTensorsAndValues) {
  const FolderDigests digests = digest_folder(kZero2);
  ASSERT_EQ(digests.checkpoints.size(), 3);
  const CheckpointDigest& model = digests.checkpoints[0];
  EXPECT_EQ(model.path, "global_step1/mp_rank_00_model_states.pt");
  EXPECT_EQ(item_at(model, "module.weight").shape, (std::vector<int64_t>{2, 4}));
  EXPECT_EQ(item_at(model, "dp_world_size"),
            (ItemDigest{"dp_world_size", ItemDigest::Kind::value, "builtins.int", {}, "2"}));
  EXPECT_NE(digests.checkpoints[1].items, digests.checkpoints[2].items);
}

TEST(FolderDigests, DoNotDependOnTheFormat) {
  const auto weight_in = [](const char* sample) {
    const fs::path folder = kRoot / "impl/tests/data" / sample / "checkpoint";
    return item_at(digest_folder(folder).checkpoints.at(0), "weight");
  };
  EXPECT_EQ(weight_in("torch-2.1.2/sharded").digest.size(), 64);
  EXPECT_EQ(weight_in("torch-2.1.2/sharded"), weight_in("torch-2.14.1/safetensors_with_objects"));
}

TEST(FolderDigests, NameWhatWasNotRead) {
  const fs::path copy = fs::temp_directory_path() / ("digests-" + std::to_string(::getpid()));
  fs::copy(kZero2, copy, fs::copy_options::recursive);
  const std::string cut = "global_step1/zero_pp_rank_1_mp_rank_00_optim_states.pt";
  fs::resize_file(copy / cut, 100);
  std::ofstream(copy / "notes.txt") << "text";
  const FolderDigests all = digest_folder(copy);
  const FolderDigests some = digest_folder(copy, [&](const auto& path) { return path != cut; });
  fs::remove_all(copy);
  EXPECT_EQ(all.checkpoints.size(), 2);
  EXPECT_EQ(all.damaged.at(0).path, cut);
  EXPECT_EQ(all.not_judged.at(0).path, "notes.txt");
  EXPECT_TRUE(some.damaged.empty());
  EXPECT_TRUE(digest_folder(copy).checkpoints.empty());
}

}  // namespace
}  // namespace harness
