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

}  // namespace
}  // namespace harness
