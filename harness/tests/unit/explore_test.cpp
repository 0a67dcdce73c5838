#include <gtest/gtest.h>

#include "explore/random_scenario.h"
#include "explore/toml_text.h"

namespace harness {
namespace {

TEST(Explore, NeighbouringSeedsShareNoScenario) {
  std::set<std::string> seen;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    for (uint64_t number = 0; number < 12; ++number) {
      EXPECT_TRUE(seen.insert(toml_text(random_scenario("a/b", number, {seed}))).second)
          << "seed " << seed << ", case " << number;
    }
  }
}

TEST(Explore, FaultsAreGeneratedOnRequest) {
  std::string text;
  for (uint64_t number = 0; number < 60; ++number) {
    text += toml_text(random_scenario("a/b", number, {}, true));
  }
  for (const char* words : {"async = true", "\"kill\"", "\"power_cut\"", "\"corrupt\""}) {
    EXPECT_NE(text.find(words), std::string::npos) << words;
  }
}

}  // namespace
}  // namespace harness
