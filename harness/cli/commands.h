// The commands that work on scenarios. Each takes the parsed arguments and returns the exit status.
// It throws UsageError for bad input and Interrupted after a signal; any other exception is a
// failure of the harness.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "supervisor/installation.h"

namespace harness {

enum ExitStatus { kFine = 0, kFailed = 1, kBadUsage = 2, kHarnessFailed = 3, kAllSkipped = 77 };

// The parsed command line, with its defaults. The help texts describe the options.
struct Arguments {
  std::vector<std::string> paths;
  std::vector<std::string> filters;
  std::string subject = default_subject();
  bool is_subject_given = false;
  std::string python = default_python();
  std::string restart_python;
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
  bool no_fork_server = false;
  bool verbose = false;

  // Options of `run` and `resume` only.
  size_t jobs = 1;

  // Options of `resume` only.
  std::vector<std::string> program;
  std::string again;
  bool power_cut = false;
  double timeout = 0;  // Not given if 0.
  std::string keep_folder;

  // Options of `explore` only.
  uint64_t cases = 200;
  uint64_t failures = 1;
  double shrink_seconds = 120;
  std::string out = "explored";
  bool faults = false;

  // Options of `bench` only.
  bool timed = false;  // Not an option: true if the command is `bench`.
  std::string against;
  int repetitions = 5;
  std::string cache = "warm";
  std::string benchmark_json;
};

int run_command(const Arguments& arguments);
int resume_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int explore_command(const Arguments& arguments);
int list_command(const Arguments& arguments);

}  // namespace harness
