// The commands, after their arguments are parsed. Each returns the exit status, or throws
// UsageError, Interrupted, or anything else for a failure of the harness.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace harness {

enum ExitStatus { kFine = 0, kFailed = 1, kBadUsage = 2, kHarnessFailed = 3, kAllSkipped = 77 };

struct Arguments {
  std::vector<std::string> paths;
  std::vector<std::string> filters;
  std::string subject = "reference";
  std::string python = "python3";
  std::string backend = "gloo";
  std::string device = "cpu";
  uint64_t seed = 0;
  std::string json;
  std::string junit;
  std::string scratch;
  std::string launcher;
  std::string listen;
  double launch_timeout = 300;
  bool keep = false;
  bool no_skips = false;
  bool no_known_failures = false;
  bool verbose = false;

  // For explore.
  uint64_t cases = 200;
  uint64_t failures = 1;
  double shrink_seconds = 120;
  std::string out = "explored";

  // For bench.
  bool timed = false;
  std::string against;
  int repetitions = 5;
  std::string cache = "warm";
  std::string benchmark_json;
};

int run_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int explore_command(const Arguments& arguments);
int list_command(const Arguments& arguments);

}  // namespace harness
