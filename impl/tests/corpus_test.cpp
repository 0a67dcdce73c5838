// Replays the fuzzers' seeds, and the inputs with which they have found bugs.
#include <gtest/gtest.h>

#include "fuzz/targets.h"
#include "tests/simulated_disk.h"

namespace shardproof {
namespace {

void replay(const std::string& name, bool (*target)(std::string_view)) {
  const auto files = SimulatedDisk::image_of(SHARDPROOF_TESTS_DIR "/../fuzz/corpus/" + name, "");
  ASSERT_FALSE(files.empty());
  for (const auto& [file, bytes] : files) {
    EXPECT_EQ(target(bytes), file.starts_with("valid-")) << file;
  }
}

TEST(Corpus, Pickle) {
  replay("pickle", fuzz::pickle);
}

TEST(Corpus, Table) {
  replay("table", fuzz::table);
}

TEST(Corpus, Zip) {
  replay("zip", fuzz::zip);
}

TEST(Corpus, Safetensors) {
  replay("safetensors", fuzz::safetensors);
}

TEST(Corpus, Torch) {
  replay("torch", fuzz::torch);
}

TEST(Corpus, Json) {
  replay("json", fuzz::json);
}

}  // namespace
}  // namespace shardproof
