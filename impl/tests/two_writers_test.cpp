// Saves of several processes to one folder, on the real file system.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

#include "checkpoint/commit.h"
#include "tests/expect_error.h"
#include "tests/simulated_disk.h"

namespace shardproof::detail {
namespace {

void write_nothing(const IndexSink& /*sink*/) {}

class TwoWriters : public testing::Test {
 protected:
  TwoWriters() {
    std::string name = std::filesystem::temp_directory_path() / "shardproof-test-XXXXXX";
    path = ::mkdtemp(name.data());
  }
  ~TwoWriters() override {
    kill_other_job();
    std::filesystem::remove_all(path);
  }

  Transaction save() const { return {{native_file_system(), path}, new_save_name()}; }

  // Returns once another process has begun a save and written its data file.
  void start_other_job() {
    std::array<int, 2> ready{};
    ASSERT_EQ(::pipe(ready.data()), 0);
    other_job = ::fork();
    if (other_job == 0) {
      Transaction transaction = save();
      transaction.begin();
      std::ofstream(path / transaction.data_file(0)) << "data";
      ::close(ready[1]);
      ::pause();
    }
    ::close(ready[1]);
    char nothing = 0;
    EXPECT_EQ(::read(ready[0], &nothing, 1), 0);
    ::close(ready[0]);
  }

  void kill_other_job() {
    if (other_job == 0) return;
    ::kill(other_job, SIGKILL);
    ::waitpid(std::exchange(other_job, 0), nullptr, 0);
  }

  bool another_process_can_begin() const {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(outcome_of([&] { save().begin(); }) == "no error" ? 0 : 1);
    int status = 0;
    ::waitpid(child, &status, 0);
    return status == 0;
  }

  size_t file_count() const { return native_file_system().list(path).size(); }

  std::filesystem::path path;
  pid_t other_job = 0;
};

TEST_F(TwoWriters, TheSecondIsRefusedAndLeavesTheFirstOnesFiles) {
  start_other_job();
  EXPECT_TRUE(fails(ErrorKind::io, "another job is saving", [&] { save().begin(); }));
  EXPECT_EQ(file_count(), 2U);  // The lock and the data.
}

TEST_F(TwoWriters, ADeadOneBlocksNobodyAndItsFilesAreRemoved) {
  start_other_job();
  kill_other_job();
  Transaction next = save();
  next.begin();
  next.commit({}, write_nothing);
  EXPECT_EQ(native_file_system().list(path), std::vector<std::string>{".metadata"});
}

TEST_F(TwoWriters, AProcesssOwnSavesMayOverlapAndTheLastOneUnlocks) {
  Transaction first = save();
  Transaction second({native_file_system(), path / "."}, new_save_name());
  first.begin();
  second.begin();
  first.commit({}, write_nothing);
  EXPECT_FALSE(another_process_can_begin());
  second.commit({}, write_nothing);
  EXPECT_TRUE(another_process_can_begin());
}

TEST(WithoutLocks, OnlyTheCheckpointThatASaveReplacesIsRemoved) {
  const std::string running = "/run/__0_aaaaaaaaaaaaaaaa.distcp";
  const std::string replaced = "/run/__0_bbbbbbbbbbbbbbbb.distcp";
  SimulatedDisk disk({{running, "x"}, {replaced, "x"}, {"/run/.metadata", replaced}});
  disk.has_locks = false;
  Transaction transaction({disk, "/run"}, new_save_name());
  transaction.begin();
  transaction.commit({}, write_nothing);
  EXPECT_TRUE(disk.open(running));
  EXPECT_FALSE(disk.open(replaced));
}

}  // namespace
}  // namespace shardproof::detail
