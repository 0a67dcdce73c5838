#include "ops/checkpoint.h"

#include <atomic>
#include <set>

#include "tests/ranks.h"

namespace shardproof {
namespace {

namespace fs = std::filesystem;

// data/format-1 holds this with a `first` of 0.
State sample_state(const Group& group, int first) {
  const ShardedTensor w = cut(counting({5, 3}, first), 0, group);
  const at::Tensor plain = counting({2}, first, at::kBFloat16);
  return Dict{{"w", w},
              {"tied", w},
              {"plain", plain},
              {"state", Dict{{25, counting({}, first)}, {"empty", Dict()}}},
              {"pair", Tuple{plain, Bytes{"\xff"}}},
              {"entered", Tuple{cut(counting({3}, first), 0, group), None{}}},
              {"none", blank({0, 3})},
              {"lr", 0.25 + first}};
}

void expect_sample(const State& whole, int first) {
  EXPECT_TRUE(same(whole.at("w"), counting({5, 3}, first)));
  EXPECT_TRUE(tied(whole.at("w"), whole.at("tied")));
  EXPECT_TRUE(same(whole.at("plain"), counting({2}, first, at::kBFloat16)));
  EXPECT_TRUE(tied(whole.at("plain"), whole.at("pair").at(0)));
  EXPECT_EQ(whole.at("pair").as<Tuple>()[1].as<Bytes>().data, "\xff");
  EXPECT_TRUE(same(whole.at("state").at(25), counting({}, first)));
  EXPECT_TRUE(whole.at("state").at("empty").as<Dict>().empty());
  EXPECT_TRUE(same(whole.at("entered").as<Tuple>()[0], counting({3}, first)));
  EXPECT_TRUE(same(whole.at("none"), blank({0, 3})));
  EXPECT_EQ(whole.at("lr").as<double>(), 0.25 + first);
}

std::set<fs::path> files_in(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

class Checkpoint : public testing::Test {
 protected:
  ScratchFolder scratch;
  fs::path folder = scratch / "new/with space";
};

TEST_F(Checkpoint, KeepsTheExactTreeUnderEitherKeyRule) {
  for (const KeyRule rule : {KeyRule::current, KeyRule::torch_2_3}) {
    on_ranks({3, 1}, [&](Group& group) {
      save(sample_state(group, 1), folder, group, {.key_rule = rule});
    });
    on_ranks({0, 1, 2}, [&](Group& group) {
      expect_sample(load(folder, group), 1);
      State target = sample_state(group, 50);
      load_into(target, folder, group);
      expect_sample(gather(target, group), 1);
    });
  }
}

TEST_F(Checkpoint, FormatVersion1KeepsLoading) {
  on_ranks({0}, [](Group& group) {
    expect_sample(load(SHARDPROOF_TESTS_DIR "/data/format-1", group), 0);
  });
}

TEST_F(Checkpoint, StreamsLargeTensorsBetweenLayoutsAndSumsPartialOnes) {
  const at::Tensor large = counting({2200, 1100}, 0, at::kDouble);
  on_ranks({0, 1}, [&](Group& group) {
    save(Dict{{"w", cut(large, 0, group)},
              {"transposed", large.t()},
              {"sum", cut(large.mul(group.rank() + 1), {placement::Partial{}}, line(group))}},
         folder, group);
    State target = Dict{{"w", cut(blank({2200, 1100}), 1, group)},
                        {"transposed", blank({2200, 1100}, at::kDouble).t()},
                        {"sum", cut(large.to(at::kMeta), 0, group)}};
    load_into(target, folder, group, {.cast = true});
    EXPECT_TRUE(same(target.at("w"), cut(large.to(at::kFloat), 1, group)));
    EXPECT_TRUE(same(target.at("transposed"), large.t()));
    EXPECT_TRUE(same(target.at("sum"), cut(large.mul(3), 0, group)));
  });
}

TEST_F(Checkpoint, BringsATuplesTensorsTogether) {
  on_ranks({0, 1}, [&](Group& group) {
    const State own = Dict{{group.rank(), counting({2}, group.rank())}};
    save(Dict{{"t", Tuple{own, 1}}}, folder, group);
    const State loaded = load(folder, group);
    for (int rank : {0, 1}) EXPECT_TRUE(same(loaded.at("t").at(0).at(rank), counting({2}, rank)));
  });
}

TEST_F(Checkpoint, RefusesWhatItCannotSave) {
  on_ranks({0, 1}, [&](Group& group) {
    const auto refused = [&](ErrorKind kind, const char* text, const State& state) {
      return fails(kind, text, [&] { save(state, folder, group); });
    };
    const State differing = Dict{{"bn", counting({2}, group.rank())}, {"n", 1}};
    EXPECT_TRUE(refused(ErrorKind::replica_mismatch, "'bn'", differing));
    EXPECT_TRUE(refused(ErrorKind::unsupported, "'a.b'", Dict{{"a.b", 1}, {"a", Dict{{"b", 2}}}}));
    EXPECT_TRUE(refused(ErrorKind::unsupported, "meta", Dict{{"m", blank({1}).to(at::kMeta)}}));
    EXPECT_TRUE(fails(ErrorKind::not_found, "with space", [&] { load(folder, group); }));
    save(differing, folder, group, {.replicas_from = 1});
    EXPECT_TRUE(same(load(folder, group).at("bn"), counting({2}, 1)));
  });
}

TEST_F(Checkpoint, TheRanksTemplatesCountTogether) {
  on_ranks({0, 1}, [&](Group& group) {
    save(Dict{{0, counting({2})}, {1, counting({2}, 1)}}, folder, group);
    State stage = Dict{{group.rank(), blank({2})}};
    load_into(stage, folder, group);
    EXPECT_TRUE(same(stage.at(group.rank()), counting({2}, group.rank())));

    const at::Tensor one = blank({2});
    State first = Dict{{0, one}};
    State both = Dict{{0, one}, {1, one}};
    EXPECT_TRUE(fails(ErrorKind::unexpected_key, "'1'", [&] { load_into(first, folder, group); }));
    EXPECT_TRUE(
        fails(ErrorKind::replica_mismatch, "tied", [&] { load_into(both, folder, group); }));
    EXPECT_TRUE(same(one, blank({2})));
    load_into(first, folder, group, {.strict = false});
    EXPECT_TRUE(same(one, counting({2})));
  });
}

TEST_F(Checkpoint, DamageOnOneRankIsCorruptOnAll) {
  const auto load_both = [&](const std::string& text) {
    on_ranks({0, 1}, [&](Group& group) {
      State target = Dict{{"w", cut(blank({2, 100'000}), 0, group)}};
      EXPECT_TRUE(fails(ErrorKind::corrupt, text, [&] { load_into(target, folder, group); }));
    });
  };
  on_ranks({0, 1}, [&](Group& group) {
    save(Dict{{"w", cut(counting({2, 100'000}), 0, group)}}, folder, group);
  });
  const fs::path file = *files_in(folder).rbegin();
  std::string bytes = read_file(file);
  bytes[bytes.size() / 2] ^= 1;
  write_file(file, bytes);
  load_both("'w' in " + file.string() + ": data/0 has CRC32");
  fs::resize_file(file, 100);
  load_both("the file has 100 bytes");
  fs::remove(file);
  load_both("the file is missing");
}

// The native file system, on which the n-th change fails.
class FailingFileSystem final : public detail::FileSystem {
 public:
  explicit FailingFileSystem(int nth) : left_(nth) {}

  bool has_failed() const { return left_ <= 0; }

  std::unique_ptr<detail::InputFile> open(const FilePath& path) override {
    return native_.open(path);
  }
  std::unique_ptr<detail::OutputFile> create(const FilePath& path) override {
    return std::make_unique<File>(*this, change().create(path));
  }
  void rename(const FilePath& from, const FilePath& to) override { change().rename(from, to); }
  void remove(const FilePath& path) override { native_.remove(path); }
  std::vector<std::string> list(const FilePath& folder) override { return native_.list(folder); }
  void create_folder(const FilePath& folder) override { change().create_folder(folder); }
  void sync_folder(const FilePath& folder) override { change().sync_folder(folder); }

 private:
  struct File final : detail::OutputFile {
    File(FailingFileSystem& files, std::unique_ptr<OutputFile> file)
        : files(files), file(std::move(file)) {}
    void append(std::string_view bytes) override {
      files.change();
      file->append(bytes);
    }
    void sync_and_close() override {
      files.change();
      file->sync_and_close();
    }

    FailingFileSystem& files;
    std::unique_ptr<OutputFile> file;
  };

  FileSystem& change() {
    if (--left_ == 0) throw Error(ErrorKind::io, "the disk is full");
    return native_;
  }

  FileSystem& native_ = detail::native_file_system();
  std::atomic<int> left_;
};

TEST_F(Checkpoint, AFailureAtAnyStepLeavesTheOldOneOrTheNewOne) {
  std::vector<int> survivors;
  for (int nth = 1;; ++nth) {
    FailingFileSystem files(nth);
    on_ranks({0, 1}, [&](Group& group) {
      save(sample_state(group, 1), folder, group);
      const std::string outcome =
          outcome_of([&] { detail::save_to(sample_state(group, 2), {files, folder}, group, {}); });
      EXPECT_EQ(outcome.starts_with("io: save on rank"), files.has_failed()) << outcome;
      const State loaded = load(folder, group);
      const int first = static_cast<int>(loaded.at("lr").as<double>());
      expect_sample(loaded, first);
      if (group.rank() == 0) survivors.push_back(first);
    });
    if (!files.has_failed()) break;
  }
  // Only the last sync comes after the rename.
  ASSERT_GT(survivors.size(), 10U);
  EXPECT_EQ(std::ranges::count(survivors, 2), 2);
  EXPECT_TRUE(std::ranges::is_sorted(survivors));
}

TEST_F(Checkpoint, RemovesSupersededFilesAndNoOthers) {
  fs::create_directories(folder);
  for (const char* name : {"__7_0.distcp", ".metadata.tmp", "notes.txt", "__7_mine.distcp"}) {
    write_file(folder / name, "x");
  }
  on_ranks({0}, [&](Group& group) {
    for (int first : {1, 2}) save(sample_state(group, first), folder, group);
  });
  EXPECT_EQ(files_in(folder).size(), 4U);
  EXPECT_TRUE(fs::exists(folder / "notes.txt") && fs::exists(folder / "__7_mine.distcp"));
}

}  // namespace
}  // namespace shardproof
