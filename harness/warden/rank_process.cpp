#include "warden/rank_process.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <nlohmann/json.hpp>

#include "process/socket_pair.h"
#include "values/text.h"

namespace harness {
namespace {

std::optional<SeccompFilter> filter_for(const StartRank& start) {
  if (start.intercepts_files) return file_call_filter(FileCallScope::changes);
  if (start.intercepts_renames) return file_call_filter(FileCallScope::renames);
  return std::nullopt;
}

// If the system refuses the filter, a rank whose renames alone were to be intercepted runs without
// it, since no step depends on that.
std::unique_ptr<FileCalls> receive_file_calls(const StartRank& start, int socket) {
  try {
    return std::make_unique<FileCalls>(receive_listener(socket));
  } catch (const std::system_error& error) {
    if (!start.intercepts_files) return nullptr;
    throw Skipped(fmt::format(
        "file-system faults and async saves need seccomp's user notifications (Linux 5.5): {}",
        error.what()));
  }
}

RankProcess run_program(const StartRank& start, const std::optional<SeccompFilter>& filter) {
  auto [ours, theirs] = make_socket_pair();
  ChildOptions options{.command = start.command,
                       .environment = start.environment,
                       .log = start.log,
                       .dies_with_parent = true};
  if (filter)
    options.prepare = [&filter, socket = theirs.get()] { install_filter(*filter, socket); };
  RankProcess process{std::make_unique<Child>(options)};
  theirs = Descriptor();
  if (filter) process.file_calls = receive_file_calls(start, ours.get());
  return process;
}

// Sends a forked process the setup that run_program does before exec.
// shardproof/rank/forked_rank.py and ranks/cpp/fork_server.cpp read the message.
RankProcess take_over(const ForkedChild& forked, const StartRank& start,
                      const std::optional<SeccompFilter>& filter) {
  RankProcess process{std::make_unique<Child>(forked.pid, Descriptor(forked.socket))};
  Json message = {{"subject", to_hex(start.command.back())}, {"environment", start.environment}};
  if (filter) {
    message["filter"] = {{"program", to_hex(filter->program)},
                         {"system_call", SYS_seccomp},
                         {"flags", SeccompFilter::kFlagsToTry}};
  }
  process.child->channel().send(message);
  if (filter) process.file_calls = receive_file_calls(start, forked.socket);
  return process;
}

}  // namespace

RankProcess start_rank_process(const StartRank& start, const std::optional<ForkedChild>& forked) {
  const std::optional<SeccompFilter> filter = filter_for(start);
  try {
    return forked ? take_over(*forked, start, filter) : run_program(start, filter);
  } catch (const ChannelClosed&) {
    throw std::runtime_error("the rank's process ended before it was ready");
  }
}

}  // namespace harness
