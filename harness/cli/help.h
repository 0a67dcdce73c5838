// The footers of the --help pages. A test runs every example in them.
#pragma once

namespace harness::help {

inline constexpr const char* kOverview = R"(Examples:
  shardproof run
  shardproof run mine/ --subject pytorch --json results.json
  shardproof report results.json --out site

Each command has a --help of its own.)";

inline constexpr const char* kResume = R"(Examples:
  shardproof resume -- python3 train.py --out {out}
  shardproof resume --power-cut --keep failed/ -- python3 train.py --out {out}

It runs the command once, and then starts it again from the folder as it stood
at each moment. A few steps and saves are enough.

Exit status: 0 fine; 1 a case failed; 2 bad usage, or the command fails, saves
nothing under {out} or gives nothing to compare; 3 the harness failed.)";

inline constexpr const char* kRun = R"(Examples:
  shardproof run --filter 'core/*' --jobs 2
  shardproof run mine/ --subject pytorch --python python3
  shardproof run mine/ --subject mine.py --junit results.xml

Exit status: 0 fine; 1 a case failed; 2 bad usage or a bad scenario;
3 the harness or its environment failed; 77 every case was skipped.)";

inline constexpr const char* kList = R"(Examples:
  shardproof list mine/
  shardproof list -v --filter 'checkpoint/*')";

inline constexpr const char* kSchema = R"(Examples:
  shardproof schema > scenario.schema.json)";

inline constexpr const char* kBench = R"(Examples:
  shardproof bench --against pytorch
  shardproof bench --repetitions 30 --json new.json)";

inline constexpr const char* kExplore = R"(Examples:
  shardproof explore --cases 50 --seed 3
  shardproof explore --failures 5 --out found/
  shardproof explore --faults --cases 20)";

}  // namespace harness::help
