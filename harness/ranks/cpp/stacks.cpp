#include "ranks/cpp/stacks.h"

#include <absl/debugging/symbolize.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

namespace harness {
namespace {

namespace fs = std::filesystem;

// A captured stack starts with the signal handler and the kernel's return path, which are not
// shown.
constexpr int kHandlerFrames = 2;

sem_t requested;
sem_t captured;
std::array<void*, 48> frames;
int depth = 0;

extern "C" void note_request(int /*signal*/) {
  ::sem_post(&requested);
}

extern "C" void capture_own_stack(int /*signal*/) {
  // NOLINTNEXTLINE(bugprone-signal-handler): safe once it has been called outside a handler.
  depth = ::backtrace(frames.data(), frames.size());
  ::sem_post(&captured);
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

Dl_info place_of(const void* address) {
  Dl_info place{};
  ::dladdr(address, &place);
  return place;
}

// Returns the function's name, if its file has symbols, followed by the file's name and an offset
// that addr2line accepts.
std::string describe_frame(const void* address) {
  const Dl_info place = place_of(address);
  std::ostringstream text;
  std::array<char, 512> name{};
  if (absl::Symbolize(address, name.data(), name.size())) text << name.data() << " in ";
  text << fs::path(place.dli_fname != nullptr ? place.dli_fname : "?").filename().string() << "+0x"
       << std::hex << static_cast<const char*>(address) - static_cast<const char*>(place.dli_fbase);
  return text.str();
}

// Sends `signal` to make `thread` capture its own stack, and returns the stack as text. Returns an
// empty string for a thread that runs only shared libraries' code, such as a backend's worker.
std::string describe_thread(pid_t thread, int signal) {
  const std::string heading =
      thread == ::getpid() ? "Main thread:\n" : "Thread " + std::to_string(thread) + ":\n";
  const timespec deadline{std::time(nullptr) + 2, 0};
  if (::tgkill(::getpid(), thread, signal) != 0) return "";
  if (TEMP_FAILURE_RETRY(::sem_timedwait(&captured, &deadline)) != 0) {
    return heading + "  in a system call that cannot be interrupted\n";
  }
  std::string text;
  bool runs_own_code = thread == ::getpid();
  for (int i = kHandlerFrames; i < depth; ++i) {
    text += "  " + describe_frame(frames[i]) + "\n";
    runs_own_code = runs_own_code || place_of(frames[i]).dli_fbase == place_of(&depth).dli_fbase;
  }
  return runs_own_code ? heading + text : "";
}

}  // namespace

void write_stacks_on_signal(int signal, const std::string& file) {
  ::sem_init(&requested, 0, 0);
  ::sem_init(&captured, 0, 0);
  // The first call of backtrace loads a library, which is not safe inside a signal handler.
  ::backtrace(frames.data(), 1);
  handle(signal, note_request);
  handle(signal + 1, capture_own_stack);
  std::thread([signal, file] {
    while (TEMP_FAILURE_RETRY(::sem_wait(&requested)) == 0) {
      std::string text;
      std::error_code ignored;
      for (const auto& task : fs::directory_iterator("/proc/self/task", ignored)) {
        const pid_t thread = std::stoi(task.path().filename());
        if (thread != ::gettid()) text += describe_thread(thread, signal + 1);
      }
      std::ofstream(file, std::ios::app) << text;
    }
  }).detach();
}

}  // namespace harness
