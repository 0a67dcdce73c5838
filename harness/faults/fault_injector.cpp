#include "faults/fault_injector.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "faults/short_write.h"

namespace harness {
namespace {

using Action = Fault::Action;
using Point = Fault::Point;

constexpr int kTickMilliseconds = 20;

bool is_within(const std::string& path, const std::string& folder) {
  return !folder.empty() && (path == folder || path.starts_with(folder + "/"));
}

// Returns whether `call` counts towards the fault's `nth`.
bool counts(const Fault& fault, const FileCall& call) {
  if (call.changes_nothing) return false;
  if (fault.action == Action::short_write) return can_be_cut_short(call);
  if (fault.at != Point::any) return fault.at == call.point;
  // A removal needs no disk space, so a fault that fails calls passes over it.
  return call.point != Point::remove || !fault.fails_call();
}

bool writes_synchronously(const FileCall& call) {
  return call.point == Point::write && !call.changes_nothing &&
         (descriptor_state(call.thread, call.descriptor).flags & O_DSYNC) != 0;
}

}  // namespace

FaultInjector::FaultInjector(Child& rank, const FileCalls* calls) : rank_(rank), calls_(calls) {
  if (calls_ != nullptr) std::thread([this] { serve(); }).detach();
}

void FaultInjector::begin_case(const std::filesystem::path& folder, bool cuts_power) {
  const std::scoped_lock lock(mutex_);
  folder_ = std::filesystem::weakly_canonical(folder);
  journal_.reset();
  if (cuts_power) journal_.emplace(folder);
}

void FaultInjector::arm(const Fault& fault, int64_t nth) {
  {
    const std::scoped_lock lock(mutex_);
    fault_ = fault;
    nth_ = nth;
    seen_ = 0;
    for (const Mapping& mapping : writable_mappings(rank_.pid())) {
      if (is_within(mapping.path, folder_)) mapped_.watch(mapping.path);
    }
    if (fault.at != Point::start) return;
    fire("the start of the step");
  }
  std::this_thread::sleep_for(std::chrono::duration<double>(fault.delay_seconds));
}

std::string FaultInjector::disarm() {
  const std::scoped_lock lock(mutex_);
  fault_.reset();
  mapped_.clear();
  return std::exchange(injected_, "");
}

void FaultInjector::hold(const std::filesystem::path& checkpoint) {
  const std::scoped_lock lock(mutex_);
  held_paths_.insert(std::filesystem::weakly_canonical(checkpoint));
}

void FaultInjector::release(const std::filesystem::path& checkpoint) {
  const std::scoped_lock lock(mutex_);
  held_paths_.erase(std::filesystem::weakly_canonical(checkpoint));
  resume_held();
}

void FaultInjector::begin_step(double seconds) {
  const std::scoped_lock lock(mutex_);
  stall_detector_.emplace(rank_.pid(), folder_ + ".busy");
  max_hold_seconds_ = seconds;
}

bool FaultInjector::end_step() {
  const std::scoped_lock lock(mutex_);
  stall_detector_.reset();
  is_hold_paused_ = false;
  return std::exchange(hold_timed_out_, false);
}

void FaultInjector::serve() {
  while (true) {
    const std::optional<FileCall> call = calls_->next(kTickMilliseconds);
    const std::scoped_lock lock(mutex_);
    if (call) held_.push_back(*call);
    watch_for_stall();
    resume_held();
    while (!delayed_.empty() && delayed_.front().second <= Clock::now()) {
      proceed(delayed_.front().first);
      delayed_.pop_front();
    }
  }
}

// The detector runs even while this warden holds no call, since its rank may be the busy one that
// the other ranks are waiting for.
void FaultInjector::watch_for_stall() {
  if (!stall_detector_ || held_paths_.empty()) return;
  const bool has_stalled = stall_detector_->has_stalled();
  if (is_hold_paused_ ||
      std::ranges::none_of(held_, [this](const FileCall& call) { return is_held(call); })) {
    return;
  }
  hold_timed_out_ = !has_stalled && stall_detector_->seconds_waited() > max_hold_seconds_;
  is_hold_paused_ = has_stalled || hold_timed_out_;
}

bool FaultInjector::is_held(const FileCall& call) const {
  return !is_hold_paused_ && call.thread != rank_.pid() &&
         std::ranges::any_of(held_paths_,
                             [&](const std::string& path) { return call.path.starts_with(path); });
}

// Decides on every pending call that is not held. Kills the rank first if any warden has cut the
// power.
void FaultInjector::resume_held() {
  if (journal_ && !has_ended_rank_ && journal_->is_cut()) {
    injected_ = "lost power";
    end_rank(SIGKILL);
  }
  held_.remove_if([this](const FileCall& call) {
    if (is_held(call)) return false;
    if (!has_ended_rank_) decide(call);
    return true;
  });
}

void FaultInjector::decide(const FileCall& call) {
  if (fires_at_mapped_write()) return;
  const bool is_inside = is_within(call.path, folder_);
  if (!call.source.empty() && is_within(call.source, folder_) != is_inside) {
    calls_->fail(call, EXDEV);
  } else if (fault_ && is_inside && counts(*fault_, call) && ++seen_ >= nth_) {
    inject(call);
  } else {
    proceed(call);
  }
}

// All stores into a mapped file since the rank's last call count as one write, in the middle of
// which the rank can die. Returns whether the fault has fired there.
bool FaultInjector::fires_at_mapped_write() {
  if (!fault_ || !fault_->ends_rank() || (fault_->at != Point::write && fault_->at != Point::any))
    return false;
  const std::string path = mapped_.find_changed_file();
  if (path.empty() || ++seen_ < nth_) return false;
  fire(describe_call("mapped write", path));
  mapped_.tear();
  return true;
}

// Handles the fault's `nth` call and each matching call after it.
void FaultInjector::inject(const FileCall& call) {
  const Action action = fault_.value().action;
  const bool is_first = seen_ == nth_;
  const auto written =
      is_first && action == Action::short_write ? write_first_half(call) : std::nullopt;
  if (is_first && (written || action != Action::short_write)) {
    fire(describe_call(Fault::kPoints[static_cast<size_t>(call.point)], call.path));
  }
  if (has_ended_rank_) return;
  if (written) {
    calls_->answer(call, *written);
  } else if (action == Action::enospc) {
    calls_->fail(call, ENOSPC);  // The disk stays full for the rest of the step.
  } else if (is_first && action == Action::eio) {
    calls_->fail(call, EIO);
  } else if (is_first && action == Action::delay) {
    delayed_.emplace_back(call, seconds_from_now(fault_->delay_seconds));
  } else {
    proceed(call);
  }
}

// Lets the call go ahead, after recording what it maps or syncs.
void FaultInjector::proceed(const FileCall& call) {
  const bool is_inside = is_within(call.path, folder_);
  const bool maps_for_writing = call.number == SYS_mmap && (call.arguments[2] & PROT_WRITE) != 0;
  if (fault_ && is_inside && maps_for_writing) mapped_.watch(call.path);
  mapped_.note(call);
  if (journal_ && (call.number == SYS_sync || (is_inside && call.number == SYS_syncfs))) {
    journal_->note_sync_of_all();
  } else if (journal_ && is_inside && call.point == Point::fsync) {
    journal_->note_sync(call.path);
  } else if (journal_ && is_inside && writes_synchronously(call)) {
    journal_->note_synchronous_file(call.path);
  }
  calls_->proceed(call);
}

std::string FaultInjector::describe_call(const char* kind, const std::string& path) const {
  const std::string file = std::filesystem::path(path).lexically_relative(folder_);
  return fault_.value().at == Point::any ? fmt::format("file call {} ({} {})", nth_, kind, file)
                                         : fmt::format("{} {} ({})", kind, nth_, file);
}

// Records that the fault has fired at `place`, and cuts the power or ends the rank if it calls for
// that.
void FaultInjector::fire(const std::string& place) {
  static constexpr std::array kActionPhrases = {
      "was delayed",      "was killed",    "was stopped", "found the disk full",
      "got an I/O error", "was cut short", "lost power"};
  const Fault& fault = fault_.value();
  injected_ = fmt::format("{} at {}", kActionPhrases[static_cast<size_t>(fault.action)], place);
  if (fault.cuts_power()) journal_.value().cut();
  if (fault.ends_rank()) end_rank(fault.action == Action::stop ? SIGSTOP : SIGKILL);
}

void FaultInjector::end_rank(int signal) {
  has_ended_rank_ = true;
  rank_.signal(signal);
  // Close the channel, or the warden would keep waiting for a stopped rank.
  ::shutdown(rank_.channel().descriptor(), SHUT_RDWR);
}

}  // namespace harness
