#include "faults/process_activity.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace harness {
namespace {

// Returns the fields of /proc/ID/stat that follow the program's name, which may hold anything.
std::istringstream status_fields(pid_t thread) {
  std::string text;
  std::getline(std::ifstream(fmt::format("/proc/{0}/task/{0}/stat", thread)), text, '\0');
  return std::istringstream(text.substr(text.rfind(')') + 1));
}

}  // namespace

double cpu_seconds(pid_t process) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(process, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return 0;
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double seconds_in_run_queue(pid_t thread) {
  uint64_t running = 0;
  uint64_t waiting = 0;
  std::ifstream(fmt::format("/proc/{0}/task/{0}/schedstat", thread)) >> running >> waiting;
  return static_cast<double>(waiting) / 1e9;
}

bool is_sleeping_or_at_disk(pid_t thread) {
  long number = -1;
  std::string first_argument;
  std::ifstream(fmt::format("/proc/{}/syscall", thread)) >> number >> first_argument;
  // Before 3.11, Python sleeps by calling select with no descriptors.
  return number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_fsync ||
         number == SYS_fdatasync || (number == SYS_pselect6 && first_argument == "0x0");
}

bool is_runnable(pid_t thread) {
  char state = 'X';
  status_fields(thread) >> state;
  return state == 'R' || state == 'D';
}

bool is_blocked(pid_t process) {
  std::error_code gone;
  for (std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", process), gone), end;
       thread != end; thread.increment(gone)) {
    if (is_runnable(std::stoi(thread->path().filename()))) return false;
  }
  return !is_sleeping_or_at_disk(process);
}

pid_t parent_of(pid_t process) {
  char state = 0;
  pid_t parent = 0;
  status_fields(process) >> state >> parent;
  return parent;
}

}  // namespace harness
