#include "warden/peak_memory.h"

#include <fstream>
#include <stdexcept>
#include <string>

namespace harness {
namespace {

std::string proc_file(pid_t pid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

int64_t peak_bytes(pid_t pid) {
  std::ifstream status(proc_file(pid, "status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(6)) * 1024;
  }
  throw std::runtime_error("cannot read the peak memory in " + proc_file(pid, "status"));
}

int64_t reset_peak(pid_t pid) {
  std::ofstream control(proc_file(pid, "clear_refs"));
  if (!(control << "5" << std::flush)) {
    throw std::runtime_error("cannot reset the peak memory through " +
                             proc_file(pid, "clear_refs"));
  }
  return peak_bytes(pid);
}

}  // namespace

PeakMemory::PeakMemory(pid_t pid) : pid_(pid), start_(reset_peak(pid)) {}

int64_t PeakMemory::rise() const {
  return peak_bytes(pid_) - start_;
}

}  // namespace harness
