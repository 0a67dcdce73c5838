#include "supervisor/fork_server.h"

#include <fmt/format.h>
#include <poll.h>

#include <nlohmann/json.hpp>

#include "process/socket_pair.h"
#include "supervisor/installation.h"
#include "supervisor/interrupts.h"

namespace harness {
namespace {

constexpr double kSecondsToImport = 120;

// Returns whether a forked warden has sent its first message. If the server gives up, or cannot run
// the warden's program, the socket is closed instead.
bool has_started(Channel& warden) {
  const auto deadline = seconds_from_now(kSecondsToImport);
  pollfd readable{warden.descriptor(), POLLIN, 0};
  while (::poll(&readable, 1, 100) <= 0 && Clock::now() < deadline) check_interrupts();
  try {
    warden.set_deadline(deadline);
    warden.receive();
    return true;
  } catch (const ChannelClosed&) {
    return false;
  } catch (const ChannelTimeout&) {
    return false;
  }
}

}  // namespace

ForkServer::ForkServer(const ChildOptions& options) {
  try {
    process_.emplace(options);
  } catch (const std::system_error&) {
    return;  // A rank that is started afresh fails in the same way, and says why.
  }
}

std::optional<Channel> ForkServer::fork_warden(const std::filesystem::path& log) {
  const std::scoped_lock lock(mutex_);
  if (!process_) return std::nullopt;
  auto [ours, theirs] = make_socket_pair();
  const int server = process_->channel().descriptor();
  const bool was_sent =
      send_descriptor(server, theirs.get()) && send_descriptor(server, open_log(log).get());
  theirs = Descriptor();
  Channel warden(std::move(ours));
  if (was_sent && has_started(warden)) return warden;
  process_.reset();
  return std::nullopt;
}

ForkServer& ForkServers::get(const std::vector<std::string>& program, int turn) {
  const std::scoped_lock lock(mutex_);
  ChildOptions options{.command = program,
                       .environment = environment_,
                       .log = log_folder_ / fmt::format("fork-server-{}.log", servers_.size() + 1)};
  options.command.insert(options.command.end(), {"--fork-server", own_binary()});
  return servers_.try_emplace({program, turn % 2}, options).first->second;
}

}  // namespace harness
