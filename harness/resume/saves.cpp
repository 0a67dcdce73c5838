#include "resume/saves.h"

#include <algorithm>
#include <map>

#include "resume/out_folder.h"
#include "values/text.h"

namespace harness::resume {
namespace {

using ChangeKind = Change::Kind;

bool is_binary(const ChangeLog& log, int file) {
  const std::string head = log.head_of(log.latest(file));
  return head.starts_with('\x80') || head.find('\0') != std::string::npos;
}

bool gives_name(const Change& change) {
  return change.kind == ChangeKind::create || change.kind == ChangeKind::rename ||
         change.kind == ChangeKind::link ||
         (change.kind == ChangeKind::resize && change.offset == 0);
}

std::set<int> find_logs(const ChangeLog& log) {
  std::set<int> logs;
  for (int file = 0; file < log.file_count(); ++file) {
    const std::vector<size_t>& edits = log.edits_of(file);
    if (edits.empty()) continue;
    std::set<int> steps;
    uint64_t size = 0;
    bool only_grows = true;
    for (const size_t each : edits) {
      const Change& edit = log.changes()[each];
      only_grows = only_grows && edit.offset >= size;
      size = edit.offset + edit.length;
      steps.insert(edit.origin.step);
    }
    // A checkpoint that is written in the background grows over several steps too.
    const Change& first = log.changes()[edits.front()];
    const bool is_events = first.path.find("tfevents") != std::string::npos;
    const bool may_be_checkpoint = first.origin.is_background && is_binary(log, file);
    if (is_events || (only_grows && steps.size() > 1 && !may_be_checkpoint)) logs.insert(file);
  }
  return logs;
}

// Returns the files that make a save: the binary ones, or failing those any but logs, or any.
std::set<int> checkpoint_files(const ChangeLog& log, const std::set<int>& logs) {
  std::set<int> binary, others;
  for (int file = 0; file < log.file_count(); ++file) {
    if (logs.contains(file) || log.edits_of(file).empty()) continue;
    (is_binary(log, file) ? binary : others).insert(file);
  }
  return !binary.empty() ? binary : !others.empty() ? others : logs;
}

// Numbers the saves of a run without steps. Returns the pattern of the name that it has counted.
std::string number_saves(ChangeLog& log) {
  std::vector<Change>& changes = log.changes();
  std::map<std::string, int> counts;
  for (const Change& change : changes)
    counts[first_number_masked(change.path)] += gives_name(change) ? 1 : 0;
  std::string counted;
  for (const Change& change : changes) {
    const std::string pattern = first_number_masked(change.path);
    if (counts[pattern] > counts[counted]) counted = pattern;
  }
  std::set<size_t> beginnings;
  std::map<std::string, size_t> made_at;
  std::optional<size_t> previous;
  for (size_t i = 0; i < changes.size(); ++i) {
    const Change& change = changes[i];
    if (gives_name(change) || change.kind == ChangeKind::make_folder) {
      made_at[change.path] = made_at.contains(change.source) ? made_at[change.source] : i;
    }
    if (!gives_name(change) || first_number_masked(change.path) != counted) continue;
    // The save began when the file was made, perhaps under another name, or its new folder.
    size_t beginning = i;
    for (std::string path = change.path; previous && !path.empty(); path = parent_path_of(path)) {
      if (made_at[path] > *previous) beginning = std::min(beginning, made_at[path]);
    }
    if (previous) beginnings.insert(beginning);
    previous = i;
  }
  int save = 1;
  for (size_t i = 0; i < changes.size(); ++i) {
    changes[i].origin.step = save += beginnings.contains(i) ? 1 : 0;
  }
  return counted;
}

// Whether the change carries on a save in the background: it edits one of the save's files, or
// adds a name to one of its folders, or publishes it.
bool continues(const Save& save, const Change& change, const std::vector<Change>& changes,
               const std::set<int>& files) {
  if (!change.origin.is_background || change.kind == ChangeKind::make_folder) return false;
  if (!files.contains(change.file)) return true;
  const std::span earlier(changes.begin() + static_cast<ptrdiff_t>(save.begin),
                          changes.begin() + static_cast<ptrdiff_t>(save.end));
  if (!gives_name(change)) return std::ranges::count(earlier, change.file, &Change::file) > 0;
  const std::string folder = parent_path_of(change.path);
  return !folder.empty() && std::ranges::count(earlier, change.path, &Change::path) == 0 &&
         std::ranges::any_of(earlier,
                             [&](const Change& each) { return is_at_or_under(each.path, folder); });
}

}  // namespace

std::string first_number_masked(const std::string& path) {
  constexpr const char* kDigits = "0123456789";
  const size_t begin = path.find_first_of(kDigits);
  if (begin == std::string::npos) return path;
  return std::string(path).replace(begin, path.find_first_not_of(kDigits, begin) - begin, "#");
}

size_t Saves::containing(size_t change) const {
  const auto found = std::ranges::upper_bound(list, change, {}, &Save::end);
  return std::min<size_t>(found - list.begin(), list.size() - 1);
}

Saves find_saves(ChangeLog& log, bool has_steps) {
  Saves saves;
  if (!has_steps) saves.counted_name = number_saves(log);
  const std::vector<Change>& changes = log.changes();
  saves.logs = find_logs(log);
  const std::set<int> files = checkpoint_files(log, saves.logs);
  std::map<int, std::pair<size_t, size_t>> spans;  // By step, its changes.
  for (size_t i = 0; i < changes.size(); ++i) {
    spans.try_emplace(changes[i].origin.step, i, i).first->second.second = i + 1;
  }
  for (size_t i = 0; i < changes.size(); ++i) {
    const Change& change = changes[i];
    const int step = change.origin.step;
    Save* last = saves.list.empty() ? nullptr : &saves.list.back();
    if (files.contains(change.file) && change.origin.is_background) saves.is_asynchronous = true;
    if (last != nullptr && i >= last->end && saves.is_asynchronous &&
        !saves.logs.contains(change.file) && continues(*last, change, changes, files) &&
        std::none_of(changes.begin() + static_cast<ptrdiff_t>(last->end),
                     changes.begin() + static_cast<ptrdiff_t>(i),
                     [](const Change& each) { return each.kind == ChangeKind::make_folder; })) {
      last->end = i + 1;
      last->last_step = std::max(last->last_step, step);
    }
    if (!files.contains(change.file) || (last != nullptr && i < last->end)) continue;
    if (last != nullptr && step <= last->last_step && !saves.is_asynchronous) {
      last->end = spans[step].second;
    } else {
      const size_t begin = std::max(spans[step].first, last == nullptr ? 0 : last->end);
      saves.list.push_back(
          {begin, change.origin.is_background ? i + 1 : spans[step].second, step, step});
    }
  }
  return saves;
}

}  // namespace harness::resume
