#include "warden/peak_memory.h"

#include <fstream>
#include <string>

namespace harness {
namespace {

std::string proc_file(pid_t pid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

std::optional<int64_t> peak_bytes(pid_t pid) {
  std::ifstream status(proc_file(pid, "status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(6)) * 1024;
  }
  return std::nullopt;
}

std::optional<int64_t> reset_peak(pid_t pid) {
  std::ofstream control(proc_file(pid, "clear_refs"));
  return control << "5" << std::flush ? peak_bytes(pid) : std::nullopt;
}

}  // namespace

PeakMemory::PeakMemory(pid_t pid) : pid_(pid), start_(reset_peak(pid)) {}

std::optional<int64_t> PeakMemory::rise() const {
  const std::optional<int64_t> peak = peak_bytes(pid_);
  return peak && start_ ? std::optional(*peak - *start_) : std::nullopt;
}

}  // namespace harness
