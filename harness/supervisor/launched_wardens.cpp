#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "network/admission.h"
#include "process/child.h"
#include "supervisor/installation.h"
#include "supervisor/interrupts.h"
#include "supervisor/log_tail.h"
#include "supervisor/warden_group.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

constexpr double kSecondsForLauncherToStop = 10;
constexpr double kSecondsToTerminate = 3;

ChildOptions launcher_options(std::string command, int ranks, const Address& address,
                              const fs::path& token_file, const fs::path& log) {
  constexpr std::string_view kRanks = "{ranks}";
  for (size_t at = command.find(kRanks); at != std::string::npos; at = command.find(kRanks)) {
    command.replace(at, kRanks.size(), std::to_string(ranks));
  }
  // The warden's command line is passed as arguments of the shell, so that the shell does not
  // interpret it.
  ChildOptions options{{"/bin/sh", "-c", std::string(trim(command)) + R"( "$@")", "launcher",
                        own_binary(), "warden", address.text(), token_file},
                       {},
                       log};
  for (const std::string& name : rank_variables()) options.environment[name] = "";
  return options;
}

// Wardens that a launcher has started, possibly on other hosts, and that connect over TCP.
class LaunchedWardens : public WardenGroup {
 public:
  LaunchedWardens(const Launcher& launcher, int ranks, const fs::path& folder, const fs::path& log)
      : admission_(std::in_place, Address::parse(launcher.listen), folder / "token"),
        launcher_(launcher_options(launcher.command, ranks, admission_->address(), folder / "token",
                                   log)),
        log_(log),
        wardens_(ranks) {}

  ~LaunchedWardens() override {
    const bool was_complete = !admission_;
    admission_.reset();
    wardens_.clear();
    if (launcher_.wait(was_complete && !has_lost_one_ ? kSecondsForLauncherToStop : 0)) return;
    // SIGTERM lets the launcher end its tasks, which are not all in its process group.
    launcher_.signal(SIGTERM);
    launcher_.wait(kSecondsToTerminate);
  }

  void admit_all(double seconds) {
    const auto deadline = seconds_from_now(seconds);
    while (!missing().empty()) {
      check_interrupts();
      if (std::optional<Admission> arrival = admission_.value().admit(100)) {
        add_warden(std::move(*arrival));
      } else if (const auto end = launcher_.wait(0)) {
        fail(fmt::format("{} before {} had connected", *end, show_ranks(missing())));
      } else if (Clock::now() >= deadline) {
        fail(
            fmt::format("had not started {} after {:g} s; it should start {}, which must reach {} "
                        "(see --listen and --launch-timeout)",
                        show_ranks(missing()), seconds, plural(wardens_.size(), "task"),
                        admission_.value().address().text()));
      }
    }
    admission_.reset();
  }

  Channel& channel(int rank) override { return wardens_[rank]->channel; }

  Place place(int rank) const override {
    const auto is_neighbour = [&](const auto& other) {
      return other->host == wardens_[rank]->host;
    };
    const auto all = static_cast<int>(std::ranges::count_if(wardens_, is_neighbour));
    const auto before =
        static_cast<int>(std::count_if(wardens_.begin(), wardens_.begin() + rank, is_neighbour));
    const int given = wardens_[rank]->local_rank;
    std::vector<std::string> hosts;
    for (const auto& each : wardens_) {
      if (std::ranges::count(hosts, each->host) == 0) hosts.push_back(each->host);
    }
    const std::string& own = wardens_[rank]->host;
    return {given >= 0 ? given : before, std::max(all, given + 1),
            static_cast<int>(std::ranges::find(hosts, own) - hosts.begin()),
            static_cast<int>(hosts.size()), own};
  }

  Outcome loss(int rank, bool went_silent) override {
    has_lost_one_ = true;
    const std::string& host = wardens_[rank]->host;
    if (went_silent)
      return {Outcome::Status::hang, "its host, " + host + ", has stopped answering"};
    return {Outcome::Status::crash, "its warden on " + host + " has been ended"};
  }

 private:
  struct AdmittedWarden {
    Channel channel;
    std::string host;
    int local_rank;
  };

  std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(wardens_); ++rank) {
      if (!wardens_[rank]) ranks.push_back(rank);
    }
    return ranks;
  }

  void add_warden(Admission arrival) {
    const auto wanted = static_cast<int>(wardens_.size());
    if ((arrival.ranks != 0 && arrival.ranks != wanted) || arrival.rank < 0 ||
        arrival.rank >= wanted) {
      fail(fmt::format(
          "started {}, and the case has {}; write {{ranks}} for the number in --launcher",
          arrival.ranks != 0 ? plural(arrival.ranks, "task") : "too many tasks",
          plural(wanted, "rank")));
    }
    if (wardens_[arrival.rank]) fail(fmt::format("started two tasks as rank {}", arrival.rank));
    wardens_[arrival.rank] = std::make_unique<AdmittedWarden>(
        AdmittedWarden{Channel(std::move(arrival.socket)), arrival.host, arrival.local_rank});
  }

  [[noreturn]] void fail(const std::string& cause) const {
    const std::string output(trim(log_tail(log_, 0)));
    throw std::runtime_error("the launcher " + cause +
                             (output.empty() ? "" : "\nits output:\n" + output));
  }

  std::optional<AdmissionServer> admission_;  // Unset once all wardens have connected.
  Child launcher_;
  fs::path log_;
  std::vector<std::unique_ptr<AdmittedWarden>> wardens_;
  bool has_lost_one_ = false;
};

}  // namespace

std::unique_ptr<WardenGroup> launch(const Launcher& launcher, int ranks, const fs::path& folder,
                                    const fs::path& log) {
  auto group = std::make_unique<LaunchedWardens>(launcher, ranks, folder, log);
  group->admit_all(launcher.seconds_to_start);
  return group;
}

}  // namespace harness
