// Tests what a simulated power cut leaves of a folder, and which bytes a damage sweep corrupts.
#include <gmock/gmock.h>

#include <fstream>

#include "faults/damage.h"
#include "faults/sync_journal.h"

namespace harness {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

class Disk : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "/faults-XXXXXX";
    ASSERT_NE(::mkdtemp(name.data()), nullptr);
    disk = fs::canonical(name) / "disk";
  }
  void TearDown() override { fs::remove_all(disk.parent_path()); }

  void clear() const {
    fs::remove_all(disk.parent_path());
    fs::create_directories(disk / "d");
  }
  void write(const char* name, const std::string& text) const {
    std::ofstream(disk / name) << text;
  }
  void sync(const char* name) const { SyncJournal(disk).note_sync(disk / name); }

  Files files() const {
    Files found;
    for (const fs::path& file : files_of(disk)) {
      std::getline(std::ifstream(file), found[file.lexically_relative(disk)], '\0');
    }
    return found;
  }

  // Writes and syncs d/a, runs `actions`, cuts the power and checks which files remain. It does so
  // twice: for a disk that keeps only the names that were synced, and for one that keeps all names.
  void expect_after_cut(const std::function<void()>& actions, const Files& with_synced_names,
                        const Files& with_all_names) const {
    for (const auto names : {SyncJournal::Names::synced, SyncJournal::Names::all}) {
      clear();
      write("d/a", "old");
      sync("d/a");
      actions();
      SyncJournal(disk).cut();
      SyncJournal(disk).restore(names);
      EXPECT_EQ(files(), names == SyncJournal::Names::all ? with_all_names : with_synced_names);
    }
  }

  fs::path disk;
};

TEST_F(Disk, APowerCutLosesDataThatWasNotSynced) {
  expect_after_cut([&] { write("d/a", "new"); }, {{"d/a", "old"}}, {{"d/a", "old"}});
  expect_after_cut([&] { write("d/b", "new"); }, {{"d/a", "old"}}, {{"d/a", "old"}, {"d/b", ""}});
}

TEST_F(Disk, ARenameLastsOnlyWithBothSyncs) {
  const auto replace = [&](bool syncs_file, bool syncs_folder) {
    return [=, this] {
      write("d/b", "new");
      if (syncs_file) sync("d/b");
      fs::rename(disk / "d/b", disk / "d/a");
      if (syncs_folder) sync("d");
    };
  };
  expect_after_cut(replace(true, true), {{"d/a", "new"}}, {{"d/a", "new"}});
  expect_after_cut(replace(true, false), {{"d/a", "old"}, {"d/b", "new"}}, {{"d/a", "new"}});
  expect_after_cut(replace(false, true), {{"d/a", ""}}, {{"d/a", ""}});
  expect_after_cut(replace(false, false), {{"d/a", "old"}}, {{"d/a", ""}});
}

TEST_F(Disk, ARemovalOrAMovedFolderMayComeBack) {
  expect_after_cut([&] { fs::remove(disk / "d/a"); }, {{"d/a", "old"}}, {});
  expect_after_cut([&] { fs::rename(disk / "d", disk / "e"); }, {{"d/a", "old"}}, {{"e/a", "old"}});
}

TEST_F(Disk, ASyncOfAllCoversEverythingButNoSyncCountsAfterTheCut) {
  const auto actions = [&] {
    write("d/b", "new");
    SyncJournal(disk).note_sync_of_all();
    SyncJournal(disk).cut();
    write("d/a", "late");
    sync("d/a");
  };
  const Files both = {{"d/a", "old"}, {"d/b", "new"}};
  expect_after_cut(actions, both, both);
}

TEST_F(Disk, ADamageSweepCorruptsEveryFileFromItsFirstByteToItsLast) {
  const Files sound = {{"d/a", std::string(80, '?')}, {"d/b", std::string(16, '?')}};
  std::map<std::string, std::set<int64_t>> injected;
  for (int64_t nth = 1;; ++nth) {
    clear();
    for (const auto& [name, text] : sound) write(name.c_str(), text);
    if (damage_for_sweep(disk / "d", op::Corrupt::How::flip_bit, nth).empty()) break;
    for (const auto& [name, text] : files()) {
      const auto at = std::ranges::mismatch(text, sound.at(name)).in1;
      if (at != text.end()) injected[name].insert(at - text.begin());
    }
  }
  EXPECT_THAT(injected["d/a"], testing::ElementsAre(0, 10, 40, 70, 79));
  EXPECT_THAT(injected["d/b"], testing::ElementsAre(0, 2, 8, 14, 15));
}

}  // namespace
}  // namespace harness
