// Tells on standard error how far a long read has got.
#pragma once

#include <cstdint>
#include <string>

namespace harness {

// It prints nothing if the total is below 256 MiB. On a terminal it rewrites one line; elsewhere it
// prints a line for each tenth.
class Progress {
 public:
  Progress(std::string verb, double total_bytes);
  Progress(const Progress&) = delete;
  ~Progress();

  void advance(int64_t bytes);

 private:
  std::string verb_;
  double total_;
  double done_ = 0;
  bool is_terminal_;
  int shown_ = 0;  // In percent.
};

}  // namespace harness
