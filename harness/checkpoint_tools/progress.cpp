#include "checkpoint_tools/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "values/text.h"

namespace harness {
namespace {

constexpr double kSilentBelow = 256 << 20;
constexpr const char* kClearLine = "\033[K";

}  // namespace

Progress::Progress(std::string verb, double total_bytes)
    : verb_(std::move(verb)), total_(total_bytes), is_terminal_(::isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (is_terminal_ && shown_ > 0) std::cerr << kClearLine;
}

void Progress::advance(int64_t bytes) {
  if (total_ < kSilentBelow) return;
  done_ = std::min(done_ + static_cast<double>(bytes), total_);
  const int step = is_terminal_ ? 1 : 10;
  const int percent = static_cast<int>(100 * done_ / total_) / step * step;
  if (percent == std::exchange(shown_, percent)) return;
  const std::string line = fmt::format("{} {}% of {}", verb_, percent, show_bytes(total_));
  // The cursor is left at the start, where a problem's longer line covers this one.
  std::cerr << (is_terminal_ ? kClearLine + line + '\r' : line + '\n');
}

}  // namespace harness
