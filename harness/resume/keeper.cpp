#include "resume/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cctype>
#include <csignal>
#include <filesystem>

#include "faults/file_calls.h"
#include "faults/process_activity.h"
#include "process/child.h"
#include "process/socket_pair.h"
#include "protocol/constants.h"

namespace harness::resume {
namespace {

// After the command has ended, processes that it has left get this long to finish their files.
constexpr double kSecondsForOrphans = 2;

// Only children are signalled, since their ids cannot pass to other processes before they are
// reaped. Their own children then become the keeper's, and are killed in the next round.
void kill_descendants() {
  do {
    std::error_code gone;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", gone)) {
      const std::string name = entry.path().filename();
      if (std::isdigit(name[0]) == 0 || parent_of(std::stoi(name)) != ::getpid()) continue;
      ::kill(std::stoi(name), SIGKILL);
      remove_openmp_registration(std::stoi(name));
    }
  } while (::wait(nullptr) > 0 || errno == EINTR);
}

// Returns the command's process. If it cannot start, it sends the cause to `socket` itself.
pid_t start_filtered(int socket, const std::string& folder, std::vector<std::string> command) {
  const SeccompFilter filter = file_call_filter(FileCallScope::reads_too);
  const pid_t child = checked(::fork(), "start a process");
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setpgid(0, 0);  // A launcher may signal its whole group.
  ::unsetenv(kSocketVariable);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  install_filter(filter, socket);
  if (::chdir(folder.c_str()) == 0) ::execvp(arguments[0], arguments.data());
  send_descriptor(socket, -1, -errno);
  ::_exit(127);
}

}  // namespace

void run_keeper(Descriptor socket, const std::string& folder,
                const std::vector<std::string>& command) {
  checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt the command's processes");
  const pid_t program = start_filtered(socket.get(), folder, command);
  std::optional<int> status;
  Clock::time_point patience;
  pollfd hang_up{socket.get(), POLLRDHUP, 0};
  while (::poll(&hang_up, 1, 10) <= 0) {
    int ended = 0;
    pid_t child = 0;
    while ((child = ::waitpid(-1, &ended, WNOHANG)) > 0) {
      if (child != program) continue;
      status = ended;
      patience = seconds_from_now(ended == 0 ? kSecondsForOrphans : 0);
    }
    if (status && (child < 0 || Clock::now() >= patience)) {
      send_descriptor(socket.get(), -1, *status);
      break;
    }
  }
  kill_descendants();
  ::_exit(0);
}

}  // namespace harness::resume
