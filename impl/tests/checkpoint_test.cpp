#include "ops/checkpoint.h"

#include <map>
#include <set>

#include "tests/sample_state.h"
#include "tests/simulated_disk.h"

namespace shardproof {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> files_in(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

// The bytes that this rank has read, by the first four characters of the file's name.
thread_local std::map<std::string, int64_t> bytes_read;

void count_read(const SimulatedDisk::Call& call) {
  bytes_read[fs::path(call.path).filename().string().substr(0, 4)] += call.bytes;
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

TEST_F(Checkpoint, GivesEachRankItsOwnLeavesBack) {
  const auto state_of = [](int first, const Group& group) -> State {
    return Dict{{"w[0]", cut(counting({4}), 0, group)},
                {"own[0]", List{counting({first + 1}, first), int64_t{first}}}};
  };
  on_ranks({5, 2}, [&](Group& group) {
    const int member = group.rank() == 5 ? 0 : 1;
    save(state_of(member, group), folder, group, {.keep_per_rank = {"*[0]"}});
    EXPECT_TRUE(fails(ErrorKind::unsupported, "'__rank_0__'", [&] {
      save(Dict{{"__rank_0__", 1}}, folder, group, {.keep_per_rank = {"x"}});
    }));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "per rank", [&] {
      save(Dict(), folder, group, {.keep_per_rank = {std::to_string(member)}});
    }));
  });
  on_ranks({0, 1}, [&](Group& group) {
    const State loaded = load(folder, group);
    EXPECT_EQ(loaded.as<Dict>().size(), 2);
    EXPECT_TRUE(same(loaded.at("w[0]"), counting({4})));
    EXPECT_TRUE(same(loaded.at("own[0]").at(0), counting({group.rank() + 1}, group.rank())));

    State target = state_of(group.rank(), group);
    if (group.rank() == 1) target.as<Dict>().pop_back();
    EXPECT_TRUE(
        fails(ErrorKind::unexpected_key, "for rank 1", [&] { load_into(target, folder, group); }));
  });
  on_ranks({0}, [&](Group& group) {
    EXPECT_TRUE(fails(ErrorKind::missing_key, "a group of 2", [&] { load(folder, group); }));
    EXPECT_EQ(load(folder, group, {.strict = false}).as<Dict>().size(), 1);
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

TEST_F(Checkpoint, RanksReadOnlyTheRecordsThatTheyNeed) {
  SimulatedDisk disk;
  const auto state_of = [](const at::Tensor& whole, const Group& group) {
    const std::string own = "stage" + std::to_string(group.rank());
    return Dict{{"w", cut(whole, 0, group)}, {own, Dict{{"w", whole}, {"n", 1}}}};
  };
  constexpr int64_t kRowBytes = 400'000;
  on_ranks({0, 1}, [&](Group& group) {
    detail::save_to(state_of(counting({2, kRowBytes / 4}), group), {disk, "/run"}, group, {});
  });
  disk.before = count_read;
  on_ranks({0, 1}, [&](Group& group) {
    State target = state_of(blank({2, kRowBytes / 4}), group);
    detail::load_from(&target, {disk, "/run"}, group, {});
    EXPECT_EQ(bytes_read.contains(".met"), group.rank() == 0);
    const int64_t own = bytes_read["__" + std::to_string(group.rank()) + "_"];
    EXPECT_NEAR(own, 3 * kRowBytes, 2000);
    // The first rank writes all the values that are not tensors.
    const int64_t other = bytes_read["__" + std::to_string(1 - group.rank()) + "_"];
    EXPECT_LE(other, group.rank() * 500);
  });
}

TEST_F(Checkpoint, AnUnreadableItemCountsOnlyIfItIsWantedAndAfterTheKeys) {
  SimulatedDisk::Image image =
      SimulatedDisk::image_of(SHARDPROOF_TESTS_DIR "/data/torch-2.3.1/objects/checkpoint", "/run");
  const auto spoil = [](std::string& bytes, std::string_view word) {
    bytes.at(bytes.find(word)) = 'X';
  };
  spoil(image.at("/run/.metadata"), "float32");
  spoil(image.at("/run/__0_0.distcp"), "int key");
  SimulatedDisk disk(image);
  on_ranks({0}, [&](Group& group) {
    const auto loading = [&](State target, bool strict = false) {
      return [&, target, strict]() mutable {
        detail::load_from(&target, {disk, "/run"}, group, {.strict = strict});
      };
    };
    const std::pair<Key, State> tensor("mixed", List{blank({2})});
    const std::pair<Key, State> object("nested", Dict{{7, ""}});
    EXPECT_EQ(outcome_of(loading(Dict{{"float", 0}})), "no error");
    EXPECT_TRUE(fails(ErrorKind::unsupported, "'mixed.0' in the index", loading(Dict{tensor})));
    EXPECT_TRUE(fails(ErrorKind::corrupt, "'nested' in /run/__0_0", loading(Dict{object})));
    EXPECT_TRUE(fails(ErrorKind::missing_key, "'absent'",
                      loading(Dict{tensor, object, {"absent", 0}}, true)));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "Xloat32",
                      [&] { detail::load_from(nullptr, {disk, "/run"}, group, {}); }));
  });
}

TEST_F(Checkpoint, WithAnIndexForEachRankARankGetsItsOwnCopy) {
  SimulatedDisk::Image image = SimulatedDisk::image_of(
      SHARDPROOF_TESTS_DIR "/data/torch-2.14.1/per_rank_metadata/checkpoint", "/run");
  SimulatedDisk disk(image);
  disk.before = count_read;
  on_ranks({0, 1, 2}, [&](Group& group) {
    State target = Dict{{"step", 0}, {"d", blank({2, 2}, at::kLong)}};
    detail::load_from(&target, {disk, "/run"}, group, {.strict = false});
    bytes_read.erase("__0.");
    bytes_read.erase("__1.");
    ASSERT_EQ(bytes_read.size(), 1U);
    EXPECT_EQ(bytes_read.begin()->first, group.rank() == 1 ? "__1_" : "__0_");
  });
}

}  // namespace
}  // namespace shardproof
