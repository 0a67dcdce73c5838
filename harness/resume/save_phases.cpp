#include "resume/save_phases.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "values/text.h"

namespace harness::resume {

std::string name_pattern(const std::string& name) {
  constexpr size_t kShortestRandomWord = 8;
  std::string pattern;
  for (size_t begin = 0, end = 0; begin < name.size(); begin = end) {
    while (end < name.size() && std::isxdigit(static_cast<unsigned char>(name[end])) != 0) ++end;
    std::string word = name.substr(begin, (end = std::max(end, begin + 1)) - begin);
    const bool is_random = word.size() >= kShortestRandomWord;
    std::ranges::replace_if(
        word, [&](unsigned char c) { return is_random || std::isdigit(c) != 0; }, '#');
    pattern += word;
  }
  return pattern;
}

SavePhases::SavePhases(Recording& recording)
    : recording_(recording), timeline_(recording.timeline(Interruption::kill)) {
  const std::vector<Change>& changes = recording.log.changes();
  std::map<std::string, std::set<size_t>> saves_of;
  std::vector<std::string> in_order;
  for (size_t i = 0; i < changes.size(); ++i) {
    const Change::Kind kind = changes[i].kind;
    if (kind == Change::Kind::remove || kind > Change::Kind::resize) continue;
    const std::string name = std::filesystem::path(changes[i].path).filename();
    if (saves_of[name].empty()) in_order.push_back(name);
    saves_of[name].insert(recording.saves.containing(i));
  }
  std::vector<std::set<std::string>> lasting;
  for (const Save& save : recording.saves.list) {
    std::set<std::string>& names = lasting.emplace_back();
    for (const auto& [path, entry] : timeline_.under("", recording.moment_at(save.end))) {
      names.insert(std::filesystem::path(path).filename());
    }
  }
  // Ranks make their files in any order, so lasting names are numbered alphabetically.
  const auto lasts = [&](const std::string& name) {
    return lasting[*saves_of[name].begin()].contains(name);
  };
  const auto temporary = std::ranges::stable_partition(in_order, lasts);
  std::sort(in_order.begin(), temporary.begin());
  std::map<std::pair<size_t, std::string>, int> counts;
  for (const std::string& name : in_order) {
    const size_t save = *saves_of[name].begin();
    const std::string pattern = lasts(name) ? name_pattern(name) : "temporary";
    if (saves_of[name].size() > 1 || pattern == name) continue;
    names_[name] = {save, fmt::format("{} {}", pattern, counts[{save, pattern}]++)};
  }
}

std::string SavePhases::generic_path(const std::string& path, size_t save) const {
  std::vector<std::string> parts = split(path, '/');
  for (std::string& part : parts) {
    const auto name = names_.find(part);
    if (name != names_.end())
      part = fmt::format("{} of {}", name->second.pattern, save - name->second.save);
  }
  return join(parts, "/");
}

std::string SavePhases::condition_of(const FolderEntry& entry, size_t moment) const {
  const FileVersion& version = entry.version;
  if (entry.kind != FolderEntry::Kind::file) return std::to_string(static_cast<int>(entry.kind));
  if (recording_.saves.logs.contains(version.file)) return version.torn > 0 ? "cut log" : "log";
  if (recording_.log.size_of(version) == 0) return "empty";
  if (recording_.is_whole(version)) return "whole";
  const std::vector<size_t>& edits = recording_.log.edits_of(version.file);
  const Save& save = recording_.saves.list[recording_.saves.containing(edits[version.edits])];
  const auto earlier = std::ranges::lower_bound(edits, save.begin) - edits.begin();
  const size_t cut = version.torn > 0 ? moment - recording_.moment_at(edits[version.edits]) : 0;
  return fmt::format("cut {} {}", version.edits - earlier, cut);
}

size_t SavePhases::phase_of(const FolderState& state) const {
  const std::vector<Save>& saves = recording_.saves.list;
  const size_t change = recording_.moments[state.moment].change;
  const size_t save = recording_.saves.containing(change);
  const bool has_begun = change >= saves[save].begin;
  const FolderState base{&timeline_, recording_.moment_at(has_begun   ? saves[save].begin
                                                          : save == 0 ? 0
                                                                      : saves[save - 1].end)};
  const FolderState written{&timeline_, state.moment};
  std::set<std::string> lines = {has_begun ? "in a save" : "before a save"};
  const auto add_differences = [&](const FolderState& from, const FolderState& to,
                                   const char* what) {
    auto paths = from.under("");
    paths.merge(to.under(""));
    for (const auto& [path, entry] : paths) {
      if (from.at(path) == to.at(path)) continue;
      lines.insert(fmt::format("{} {} {}", what, generic_path(path, save),
                               condition_of(to.at(path), state.moment)));
    }
  };
  add_differences(base, written, "saved");
  add_differences(written, state, "lost");
  return std::hash<std::string>()(join({lines.begin(), lines.end()}, "\n"));
}

uint64_t SavePhases::bytes_at(size_t change) const {
  uint64_t bytes = 0;
  for (const auto& [path, entry] : timeline_.under("", recording_.moment_at(change))) {
    if (entry.kind == FolderEntry::Kind::file &&
        !recording_.saves.logs.contains(entry.version.file)) {
      bytes += recording_.log.size_of(entry.version);
    }
  }
  return bytes;
}

int SavePhases::older_checkpoints(size_t save) const {
  const std::vector<Save>& saves = recording_.saves.list;
  const auto first = std::ranges::find_if(saves, [](const Save& each) { return each.step > 0; });
  if (first == saves.end() || saves[save].begin <= first->begin) return 0;
  return 2 * bytes_at(saves[save].begin) < 3 * bytes_at(first->end) ? 1 : 2;
}

}  // namespace harness::resume
