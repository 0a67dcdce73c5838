#include "ranks/cpp/fork_server.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "process/child.h"
#include "process/seccomp_filter.h"
#include "process/socket_pair.h"
#include "protocol/constants.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr std::array kHarmlessDevices = {"/dev/null", "/dev/random", "/dev/urandom", "/dev/pts/",
                                         "/dev/tty"};

// A fork copies only one thread, and a GPU's driver cannot be used in a copy of its process.
void require_safe_to_fork() {
  using Listing = std::filesystem::directory_iterator;
  if (std::distance(Listing("/proc/self/task"), Listing()) > 1) {
    throw std::runtime_error("ranks are started afresh, since a library has started a thread");
  }
  for (const auto& descriptor : Listing("/proc/self/fd")) {
    if (!descriptor.is_character_file()) continue;
    const std::string device = std::filesystem::read_symlink(descriptor);
    if (std::ranges::none_of(kHarmlessDevices,
                             [&](auto name) { return device.starts_with(name); })) {
      throw std::runtime_error("ranks are started afresh, since a library has opened " + device);
    }
  }
}

// Returns the number of a copy of the descriptor that stays open for good, even across exec.
std::string lasting_copy(const Descriptor& descriptor) {
  return std::to_string(checked(::fcntl(descriptor.get(), F_DUPFD, 3), "copy a descriptor"));
}

[[noreturn]] void exec_warden(const char* binary, const Descriptor& to_supervisor, pid_t rank,
                              const Descriptor& to_rank) {
  // The allocator's settings are meant for the rank, and would only slow the warden.
  ::unsetenv("MALLOC_MMAP_THRESHOLD_");
  ::unsetenv("MALLOC_PERTURB_");
  ::setenv(kSocketVariable, lasting_copy(to_supervisor).c_str(), 1);
  ::execl(binary, binary, "forked-warden", std::to_string(rank).c_str(),
          lasting_copy(to_rank).c_str(), nullptr);
  ::_exit(127);
}

// Applies the warden's first message, which warden/rank_process.cpp writes.
void become_rank(Descriptor to_warden, pid_t warden) {
  ::setsid();
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != warden) ::_exit(0);
  ::setenv(kSocketVariable, lasting_copy(to_warden).c_str(), 1);
  Channel channel(std::move(to_warden));
  const Json setup = channel.receive();
  for (const auto& variable : setup.at("environment").items()) {
    ::setenv(variable.key().c_str(), variable.value().get<std::string>().c_str(), 1);
  }
  if (setup.contains("filter")) {
    const std::string program = setup.at("filter").at("program");
    install_filter({from_hex(program).value()}, channel.descriptor());
  }
}

}  // namespace

void serve_forks(const char* binary) {
  const Descriptor supervisor = inherited_socket();
  require_safe_to_fork();
  std::signal(SIGCHLD, SIG_IGN);  // The kernel then reaps the wardens.
  while (true) {
    const Descriptor to_supervisor = receive_descriptor(supervisor.get()).descriptor;
    const Descriptor log = receive_descriptor(supervisor.get()).descriptor;
    if (checked(::fork(), "fork a warden") != 0) continue;

    ::setsid();
    std::signal(SIGCHLD, SIG_DFL);
    ::dup2(log.get(), STDOUT_FILENO);
    ::dup2(log.get(), STDERR_FILENO);
    auto [to_rank, to_warden] = make_socket_pair();
    const pid_t warden = ::getpid();
    const pid_t rank = checked(::fork(), "fork a rank");
    if (rank != 0) exec_warden(binary, to_supervisor, rank, to_rank);
    to_rank = Descriptor();
    become_rank(std::move(to_warden), warden);
    return;
  }
}

}  // namespace harness
