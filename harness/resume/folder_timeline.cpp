#include "resume/folder_timeline.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <thread>

#include "resume/out_folder.h"
#include "resume/replayed_folder.h"
#include "supervisor/interrupts.h"

namespace harness::resume {
namespace {

// Returns the places at which a write is cut. A reader of zip files first looks for the directory
// at the end, so there only the length matters. Other formats may be read as far as they go, so
// they are cut between calls too.
std::set<uint64_t> cuts_of(const Change& write, const ChangeLog& log) {
  constexpr size_t kMostEnds = 5;
  const std::vector<uint64_t>& ends = write.call_ends;
  std::set<uint64_t> cuts = {write.length / 2};
  if (!ends.empty()) cuts.insert(ends.back());
  if (!log.head_of(log.latest(write.file)).starts_with("PK\3\4")) {
    const size_t count = std::min(ends.size(), kMostEnds);
    for (size_t i = 0; i < count; ++i) cuts.insert(ends[i * ends.size() / count]);
  }
  cuts.insert(0);
  return cuts;
}

int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Sets the times of modification, oldest first. The time of the last status change cannot be set,
// but it follows in the same order if the clock has ticked in between.
void restore_times(const std::map<std::string, timespec>& times, const std::filesystem::path& out) {
  constexpr int64_t kClockTick = 10'000'000;
  std::multimap<int64_t, std::string> by_time;
  for (const auto& [path, time] : times) by_time.emplace(nanoseconds(time), path);
  int64_t last_recorded = 0;
  int64_t last_changed = 0;
  for (const auto& [recorded, path] : by_time) {
    const std::array<timespec, 2> both = {times.at(path), times.at(path)};
    struct stat status{};
    while (::utimensat(AT_FDCWD, (out / path).c_str(), both.data(), AT_SYMLINK_NOFOLLOW) == 0 &&
           ::lstat((out / path).c_str(), &status) == 0 &&
           recorded - last_recorded > kClockTick / 10 &&
           nanoseconds(status.st_ctim) == last_changed && status.st_ctim.tv_nsec != 0) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kClockTick / 10));
    }
    last_recorded = recorded;
    last_changed = nanoseconds(status.st_ctim);
  }
}

}  // namespace

std::vector<Moment> list_moments(const ChangeLog& log) {
  std::vector<Moment> moments;
  for (size_t i = 0; i < log.changes().size(); ++i) {
    const Change& change = log.changes()[i];
    if (change.kind != Change::Kind::write) {
      moments.push_back({i});
      continue;
    }
    const std::set<uint64_t> cuts = cuts_of(change, log);
    for (const uint64_t cut : cuts) moments.push_back({i, cut});
    // Each call has two moments: before it, and in its middle.
    if (cuts.size() > 1) moments.back().weight += 2 * change.calls - cuts.size();
  }
  moments.push_back({log.changes().size()});
  return moments;
}

FolderTimeline::FolderTimeline(const ChangeLog& log, const std::vector<Moment>& moments,
                               Interruption interruption)
    : log_(log), moments_(moments), interruption_(interruption) {
  ReplayedFolder folder;
  std::map<std::string, FolderEntry> entries;
  std::multimap<int, std::string> names;  // By file.
  const auto set_version = [&](size_t moment, int file, uint64_t torn) {
    for (auto [name, end] = names.equal_range(file); name != end; ++name) {
      set(name->second, moment, {FolderEntry::Kind::file, {file, folder.edits_of(file), torn}});
    }
  };
  for (size_t moment = 1; moment < moments.size(); ++moment) {
    check_interrupts();
    const Change& change = log.changes()[moments[moment - 1].change];
    if (moments[moment].torn == 0) folder.apply(change);
    if (change.edits_file() && !change.is_synchronous) {
      if (interruption == Interruption::kill)
        set_version(moment, change.file, moments[moment].torn);
      continue;
    }
    const auto before = std::exchange(entries, folder.entries(interruption));
    for (const auto& [path, entry] : before) {
      if (!entries.contains(path)) set(path, moment, {});
    }
    names.clear();
    for (const auto& [path, entry] : entries) {
      set(path, moment, entry);
      names.emplace(entry.version.file, path);
    }
    if (moments[moment].torn > 0 && interruption == Interruption::kill) {
      set_version(moment, change.file, moments[moment].torn);
    }
  }
}

void FolderTimeline::set(const std::string& path, size_t moment, const FolderEntry& entry) {
  std::vector<Period>& periods = periods_[path];
  if (periods.empty() || periods.back().entry != entry) periods.push_back({moment, entry});
}

const FolderTimeline::Period* FolderTimeline::period_at(const std::string& path,
                                                        size_t moment) const {
  const auto found = periods_.find(path);
  if (found == periods_.end()) return nullptr;
  const auto next = std::ranges::upper_bound(found->second, moment, {}, &Period::from);
  return next == found->second.begin() ? nullptr : &*std::prev(next);
}

const FolderEntry& FolderTimeline::at(const std::string& path, size_t moment) const {
  static const FolderEntry missing;
  const Period* period = period_at(path, moment);
  return period == nullptr ? missing : period->entry;
}

std::map<std::string, FolderEntry> FolderTimeline::under(const std::string& folder,
                                                         size_t moment) const {
  const std::string prefix = folder.empty() ? "" : folder + "/";
  std::map<std::string, FolderEntry> found;
  for (auto each = periods_.lower_bound(prefix);
       each != periods_.end() && each->first.starts_with(prefix); ++each) {
    const FolderEntry& entry = at(each->first, moment);
    if (entry.kind != FolderEntry::Kind::missing)
      found.emplace_hint(found.end(), each->first, entry);
  }
  return found;
}

const Change& FolderTimeline::last_change(const std::string& path, size_t moment) const {
  const Period* period = period_at(path, moment);
  if (period == nullptr) return log_.changes().front();
  const FileVersion& version = period->entry.version;
  const size_t edits = version.edits + (version.torn > 0 ? 1 : 0);
  return log_.changes()[edits > 0 ? log_.edits_of(version.file)[edits - 1]
                                  : moments_[period->from - 1].change];
}

void FolderTimeline::rebuild(size_t moment, const std::filesystem::path& out) const {
  empty_folder(out);
  std::map<int, std::filesystem::path> first_names;
  std::map<std::string, timespec> times;
  for (const auto& [path, entry] : under("", moment)) {
    if (entry.kind == FolderEntry::Kind::folder) {
      std::filesystem::create_directory(out / path);
    } else if (entry.kind == FolderEntry::Kind::symlink) {
      std::filesystem::create_symlink(entry.target, out / path);
    } else if (const auto [first, is_new] = first_names.try_emplace(entry.version.file, out / path);
               !is_new) {
      std::filesystem::create_hard_link(first->second, out / path);
    } else {
      const Descriptor file(
          checked(::open((out / path).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                  "write " + (out / path).string()));
      log_.write_to(entry.version, file.get());
    }
    const timespec time = times[path] = last_change(path, moment).time;
    const auto parent = times.find(parent_path_of(path));
    if (parent != times.end() && nanoseconds(parent->second) < nanoseconds(time))
      parent->second = time;
  }
  restore_times(times, out);
}

}  // namespace harness::resume
