#include "process/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "process/socket_pair.h"
#include "protocol/constants.h"

namespace harness {
namespace {

// Sets up the forked process and executes its program. Returns only on failure.
void exec_child(const ChildOptions& options, pid_t parent, int socket, int log) {
  ::setsid();
  if (options.dies_with_parent &&
      (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent)) {
    return;
  }
  for (const auto& [name, value] : options.environment) {
    value.empty() ? ::unsetenv(name.c_str()) : ::setenv(name.c_str(), value.c_str(), 1);
  }
  ::setenv(kSocketVariable, std::to_string(::fcntl(socket, F_DUPFD, 3)).c_str(), 1);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (log >= 0) {
    ::dup2(log, STDOUT_FILENO);
    ::dup2(log, STDERR_FILENO);
  }
  std::signal(SIGPIPE, SIG_DFL);
  std::vector<char*> arguments;
  arguments.reserve(options.command.size() + 1);
  for (const std::string& word : options.command)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  if (options.prepare) options.prepare();
  ::execvp(arguments[0], arguments.data());
}

}  // namespace

Child::Child(const ChildOptions& options) {
  auto [ours, theirs] = make_socket_pair();
  // The child reports a failure to start on this socket. A pipe would not do: `prepare` may install
  // a filter under which `write` waits for an answer from this process, whereas `send` does not.
  auto [failure_in, failure_out] = make_socket_pair();
  const Descriptor log = options.log ? open_log(*options.log) : Descriptor();

  const pid_t parent = ::getpid();
  pid_ = checked(::fork(), "start a process");
  if (pid_ == 0) {
    exec_child(options, parent, theirs.get(), log.get());
    const int cause = errno;
    ::_exit(::send(failure_out.get(), &cause, sizeof cause, 0) < 0 ? 126 : 127);
  }
  failure_out = Descriptor();
  int cause = 0;
  if (TEMP_FAILURE_RETRY(::read(failure_in.get(), &cause, sizeof cause)) > 0) {
    ::waitpid(pid_, nullptr, 0);
    throw std::system_error(cause, std::generic_category(), "cannot run " + options.command[0]);
  }
  watch(std::move(ours));
}

Child::Child(pid_t pid, Descriptor socket) : pid_(pid) {
  watch(std::move(socket));
}

void Child::watch(Descriptor socket) {
  // This fails before Linux 5.3. A closed socket is then the channel's only sign of an exit.
  exit_ = Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  channel_.emplace(std::move(socket), exit_.get());
}

std::optional<std::string> Child::wait(double seconds) const {
  // The child is not reaped here, so that its process ID cannot be reused before `kill`.
  for (const auto deadline = seconds_from_now(seconds);;) {
    siginfo_t end{};
    if (::waitid(P_PID, pid_, &end, WEXITED | WNOWAIT | WNOHANG) == 0 && end.si_pid != 0) {
      const std::string status = std::to_string(end.si_status);
      if (end.si_code == CLD_EXITED) return "exited with status " + status;
      return "was killed by signal " + status + " (" + ::strsignal(end.si_status) + ")";
    }
    if (Clock::now() >= deadline) return std::nullopt;
    pollfd exit{exit_.get(), POLLIN, 0};
    ::poll(&exit, 1, 10);
  }
}

void Child::signal(int number) const {
  ::kill(-pid_, number);
}

void Child::kill() const {
  signal(SIGKILL);
  ::kill(pid_, SIGKILL);  // An adopted child may not have started its session yet.
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  remove_openmp_registration(pid_);
}

void remove_openmp_registration(pid_t pid) {
  const std::string registration =
      "__KMP_REGISTERED_LIB_" + std::to_string(pid) + "_" + std::to_string(::getuid());
  ::shm_unlink(registration.c_str());
}

Descriptor open_log(const std::string& file) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
  return Descriptor(checked(::open(file.c_str(), kFlags, 0666), "write " + file));
}

Descriptor inherited_socket() {
  const char* text = std::getenv(kSocketVariable);
  if (text == nullptr) throw std::runtime_error("this program is started by `shardproof run`");
  const auto number = static_cast<int>(std::strtol(text, nullptr, 10));
  checked(::fcntl(number, F_SETFD, FD_CLOEXEC), "use the inherited socket");
  return Descriptor(number);
}

}  // namespace harness
