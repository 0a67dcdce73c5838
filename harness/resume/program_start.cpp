#include "resume/program_start.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>

#include "faults/process_activity.h"
#include "process/socket_pair.h"
#include "supervisor/installation.h"
#include "supervisor/interrupts.h"
#include "supervisor/log_tail.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness::resume {
namespace {

using CallKind = FileCall::Kind;

// What a file call counts for, when telling a program that works from one that waits.
constexpr double kSecondsPerCall = 0.002;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string prepended(const std::string& folder, const char* variable) {
  const char* rest = std::getenv(variable);
  return rest == nullptr || *rest == 0 ? folder : folder + ":" + rest;
}

std::map<std::string, std::string> program_environment(const ProgramSetting& setting,
                                                       const std::filesystem::path& folder) {
  const std::string watcher = bundled("python") / "shardproof/watcher/startup";
  std::map<std::string, std::string> environment = {
      {"SHARDPROOF_OUT", setting.out},
      {"SHARDPROOF_STEPS", folder / "steps"},
      {"PYTHONPATH", prepended(watcher, "PYTHONPATH")},
      {"PYTHONUNBUFFERED", "1"},
      {"TMPDIR", folder / "tmp"}};
  if (!setting.first_on_path.empty())
    environment["PATH"] = prepended(setting.first_on_path, "PATH");
  // By default it is in TMPDIR, and each start would compile again.
  if (std::getenv("TORCHINDUCTOR_CACHE_DIR") == nullptr) {
    environment["TORCHINDUCTOR_CACHE_DIR"] = setting.out.parent_path() / "torchinductor";
  }
  return environment;
}

ProgramEnding ending_of(int status) {
  if (WIFEXITED(status)) {
    return {ProgramEnding::Kind::exited, WEXITSTATUS(status),
            fmt::format("exited with status {}", WEXITSTATUS(status))};
  }
  const int signal = WTERMSIG(status);
  return {ProgramEnding::Kind::killed, signal,
          fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal))};
}

}  // namespace

std::vector<std::string> with_out(std::vector<std::string> command, const std::string& out) {
  constexpr std::string_view kMark = "{out}";
  for (std::string& word : command) {
    for (size_t at = word.find(kMark); at != std::string::npos;
         at = word.find(kMark, at + out.size())) {
      word.replace(at, kMark.size(), out);
    }
  }
  return command;
}

ProgramStart::ProgramStart(const ProgramSetting& setting, const std::vector<std::string>& command)
    : setting_(setting),
      name_(command.at(0)),
      folder_(std::filesystem::canonical(setting.scratch.make_folder("start"))),
      log_(folder_ / "output"),
      report_file_(folder_ / "steps"),
      resolver_(setting.out) {
  std::filesystem::create_directory(folder_ / "tmp");
  std::ofstream(report_file_).flush();
  std::vector<std::string> words = with_out(command, setting.out);
  words.insert(words.begin(), {own_binary(), "keeper", setting.working_folder});
  keeper_.emplace(ChildOptions{words, program_environment(setting, folder_), log_});
  calls_.emplace(receive_listener(keeper_->channel().descriptor()), FileCallScope::reads_too);
  early_thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (auto event = receive(10)) early_events_.push_back(std::move(*event));
    }
  });
}

ProgramStart::~ProgramStart() {
  kill();
  setting_.scratch.discard(folder_);
}

void ProgramStart::kill() {
  early_thread_ = {};
  if (!keeper_) return;
  ::shutdown(keeper_->channel().descriptor(), SHUT_RDWR);
  keeper_->wait(60);
  keeper_.reset();
}

void ProgramStart::activate(const Deadlines& deadlines) {
  early_thread_ = {};
  deadlines_ = deadlines;
  activated_ = last_check_ = last_progress_ = last_computing_ = Clock::now();
}

double ProgramStart::seconds() const {
  return seconds_since(activated_);
}

std::string ProgramStart::output_tail() const {
  return log_tail(log_, 0);
}

void ProgramStart::proceed(const ProgramEvent& event) const {
  event.report ? calls().answer(event.call, std::ssize(*event.report))
               : calls().proceed(event.call);
}

std::optional<ProgramEvent> ProgramStart::receive(int milliseconds) {
  std::optional<FileCall> call = calls().next(milliseconds);
  if (!call) return std::nullopt;
  threads_.insert(call->thread);
  ++calls_seen_;
  return classify(std::move(*call));
}

// Answers a call that is of no interest, and returns any other as an event.
std::optional<ProgramEvent> ProgramStart::classify(FileCall call) {
  if (call.number == SYS_write && call.path == report_file_) {
    std::string report(call.arguments[2], '\0');
    if (!read_memory(call.thread, call.arguments[1], report.data(), report.size())) {
      calls().fail(call, EFAULT);  // The rank has died meanwhile.
      return std::nullopt;
    }
    return ProgramEvent{.call = std::move(call), .report = std::move(report)};
  }
  const bool follows_link =
      call.kind == CallKind::examine || call.kind == CallKind::resize ||
      (call.kind == CallKind::open && (call.flags & (O_EXCL | O_NOFOLLOW)) == 0);
  if (call.kind != CallKind::open && call.kind != CallKind::examine && call.descriptor < 0) {
    while (call.path.size() > 1 && call.path.ends_with('/')) call.path.pop_back();
  }
  ResolvedPath target = resolver_.resolve(call.path, call.thread, follows_link);
  ResolvedPath source;
  if (!call.source.empty()) {
    source =
        resolver_.resolve(call.source, call.thread,
                          call.kind == CallKind::link && (call.flags & AT_SYMLINK_FOLLOW) != 0);
    if (source.inside.has_value() != target.inside.has_value()) {
      calls().fail(call, EXDEV);
      return std::nullopt;
    }
  }
  // {out} itself is the same at every moment.
  const bool is_trivial = target.inside == "" && target.links.empty() &&
                          (call.kind == CallKind::examine || call.kind == CallKind::close);
  if ((target.inside && !is_trivial) || call.number == SYS_sync) {
    target.links.insert(target.links.end(), source.links.begin(), source.links.end());
    return ProgramEvent{std::move(call), target.inside.value_or(""), source.inside.value_or(""),
                        std::move(target.links)};
  }
  if (call.kind == CallKind::rename) {
    outside_writes_.erase(source.absolute);
    outside_writes_.insert(target.absolute);
  } else if (call.kind == CallKind::open && (call.flags & O_ACCMODE) == O_RDONLY) {
    outside_reads_.insert(target.absolute);
  } else if (call.kind == CallKind::open && (call.flags & O_CREAT) != 0) {
    outside_writes_.insert(target.absolute);
  }
  calls().proceed(call);
  return std::nullopt;
}

std::optional<ProgramEvent> ProgramStart::next(int milliseconds) {
  check_interrupts();
  std::optional<ProgramEvent> event;
  if (early_events_.empty()) {
    event = receive(milliseconds);
  } else {
    // The path may lead elsewhere now that the folder has been rebuilt.
    event = classify(std::move(early_events_.front().call));
    early_events_.pop_front();
  }
  if (event) last_progress_ = Clock::now();
  if (seconds_since(last_check_) > 0.01 && !ending_) {
    last_check_ = Clock::now();
    check_for_end();
    if (!ending_) check_deadlines();
  }
  return event;
}

void ProgramStart::check_for_end() {
  pollfd socket{keeper_.value().channel().descriptor(), POLLIN, 0};
  if (::poll(&socket, 1, 0) <= 0) return;
  const int status = receive_descriptor(socket.fd).number;
  if (status < 0) {
    throw UsageError(fmt::format("cannot run {}: {}", quote(name_), std::strerror(-status)));
  }
  ending_ = ending_of(status);
}

void ProgramStart::check_deadlines() {
  const auto hang_after = [&](const std::optional<double>& limit, Clock::time_point since,
                              const char* what) {
    if (limit && seconds_since(since) > *limit) {
      ending_ = {ProgramEnding::Kind::hung, 0, fmt::format("{} {:.0f} s", what, *limit)};
    }
  };
  if (const uintmax_t bytes = log_size(log_); std::exchange(log_bytes_, bytes) != bytes) {
    last_progress_ = Clock::now();
  }
  // Waiting threads wake now and then, so a few percent of a core is not computing. On a busy
  // machine a program that works gets no more, but it queues for a core, or for our answers.
  if (deadlines_.idle && seconds_since(last_computing_) > *deadlines_.idle) {
    double total = kSecondsPerCall * static_cast<double>(calls_seen_);
    for (const pid_t thread : threads_) total += cpu_seconds(thread) + seconds_in_run_queue(thread);
    if (std::abs(total - std::exchange(busy_seconds_, total)) > 0.05 * *deadlines_.idle) {
      last_computing_ = Clock::now();
    }
  }
  hang_after(deadlines_.idle, std::max(last_computing_, last_progress_), "did nothing for");
  hang_after(deadlines_.silent, last_progress_, "showed no progress for");
  hang_after(deadlines_.total, activated_, "was still running after");
}

}  // namespace harness::resume
