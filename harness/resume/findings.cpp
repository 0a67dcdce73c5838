#include "resume/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "resume/lost_work.h"
#include "values/text.h"

namespace harness::resume {
namespace {

constexpr size_t kMostExceptions = 4;
constexpr size_t kMostFiles = 3;

bool follows(const CaseMoment& earlier, const CaseMoment& later) {
  return earlier.state.timeline == later.state.timeline &&
         earlier.state.moment + 1 == later.state.moment;
}

std::string without_byte(const std::string& call) {
  return call.substr(0, call.rfind(" at byte "));
}

// Names the calls between which the example lies, and counts the other stretches.
std::string describe_stretch(const Recording& recording, const ResumeFinding& finding) {
  size_t stretches = 0;
  std::string text;
  const std::vector<CaseMoment>& moments = finding.moments;
  for (size_t first = 0, last = 0; first < moments.size(); first = ++last, ++stretches) {
    while (last + 1 < moments.size() && follows(moments[last], moments[last + 1])) ++last;
    const size_t from = moments[first].state.moment;
    const size_t to = moments[last].state.moment;
    const FolderState& example = finding.example.state;
    if (example.timeline != moments[first].state.timeline || example.moment < from ||
        example.moment > to)
      continue;
    text = fmt::format("from  {}    until  {}",
                       from == 0 ? "the start" : without_byte(recording.describe(from - 1)),
                       without_byte(recording.describe(to)));
  }
  return stretches > 1
             ? text + fmt::format("    (and {} like it)", plural(stretches - 1, "more period"))
             : text;
}

std::string describe_file(const Recording& recording, const FolderEntry& found,
                          const FolderEntry& right) {
  if (found.kind == FolderEntry::Kind::missing) return "missing";
  if (found.kind != FolderEntry::Kind::file || right.kind != FolderEntry::Kind::file) return "";
  const uint64_t size = recording.log.size_of(found.version);
  if (size == 0) return "empty";
  if (recording.is_whole(found.version)) return "still the old one";
  return fmt::format("cut short ({} of {} bytes)", size, recording.log.size_of(right.version));
}

// Says which of the files that the program wanted are not yet as the save leaves them, or have
// been undone by a power cut.
std::vector<std::string> describe_folder(Recording& recording, const CaseMoment& example) {
  const FolderState& state = example.state;
  const FolderTimeline& written = recording.timeline(Interruption::kill);
  const Save& save =
      recording.saves.list[recording.saves.containing(recording.moments[state.moment].change)];
  const size_t end = std::max(recording.moment_at(save.end), state.moment);
  std::vector<std::string> unsynced, unfinished, finished;
  std::vector<std::string> paths = example.result->trial->use.examined();
  const size_t examined = paths.size();
  for (const auto& [path, entry] : written.under("", state.moment)) paths.push_back(path);
  for (size_t i = 0; i < paths.size() && (i < examined || unsynced.empty()); ++i) {
    const std::string& path = paths[i];
    const FolderEntry& now = written.at(path, state.moment);
    const FolderEntry& later = written.at(path, end);
    if (recording.saves.logs.contains(now.version.file)) continue;
    if (state.at(path) != now && now.kind != FolderEntry::Kind::missing) {
      unsynced.push_back(path + " is " + describe_file(recording, state.at(path), now));
    } else if (i >= examined || later.kind != FolderEntry::Kind::file || state.moment == end) {
      continue;
    } else if (now != later) {
      unfinished.push_back(path + " is " + describe_file(recording, now, later));
    } else if (now != written.at(path, recording.moment_at(save.begin))) {
      finished.push_back(path);
    }
  }
  const auto listed = [](std::vector<std::string> items) {
    const size_t count = items.size();
    items.resize(std::min(count, kMostFiles));
    return join(items, ", ") +
           (count > kMostFiles ? fmt::format(" and {} more", count - kMostFiles) : "");
  };
  if (!unsynced.empty())
    return {"after the power cut, " + listed(unsynced) +
            ": an fsync of the file or of its folder is lacking"};
  if (unfinished.empty() || recording.moments[state.moment].change < save.begin) return {};
  return {"at that moment " + listed(unfinished) +
          (finished.empty() ? "" : ", but the save has already written " + listed(finished))};
}

// Names the checkpoint that the program has resumed from before this save, if it is still intact.
std::optional<std::string> unused_checkpoint(const Recording& recording, const CaseMoment& example,
                                             const MomentResults& after_kill) {
  const size_t save = recording.saves.containing(recording.moments[example.state.moment].change);
  if (save == 0) return std::nullopt;
  const MomentResult& earlier = after_kill[recording.moment_at(recording.saves.list[save - 1].end)];
  if (earlier.verdict() != Verdict::pass || earlier.step.value_or(0) == 0) return std::nullopt;
  const std::string file = largest_opened(*earlier.trial, recording.log);
  if (file.empty() || earlier.trial->state.at(file) != example.state.at(file) ||
      std::ranges::count(example.result->trial->use.opened(example.state), file) > 0) {
    return std::nullopt;
  }
  const std::string folder = parent_path_of(file);
  const bool has_own_folder = first_number_masked(folder) != folder;
  if (has_own_folder && earlier.trial->state.under(folder) != example.state.under(folder))
    return std::nullopt;
  return (has_own_folder ? folder : file) + " is whole and was not used";
}

}  // namespace

std::vector<ResumeFinding> group_findings(const Recording& recording,
                                          const std::vector<CaseMoment>& moments) {
  std::map<std::string, std::string> groups;  // By cause, the cause that stands for its group.
  for (size_t i = 0; i < moments.size(); ++i) {
    const MomentResult& result = *moments[i].result;
    if (result.verdict() == Verdict::pass) continue;
    const std::string group =
        groups.try_emplace(result.divergence().cause, result.divergence().cause).first->second;
    if (i == 0 || result.verdict() != Verdict::error || !follows(moments[i - 1], moments[i]) ||
        moments[i - 1].result->verdict() != Verdict::error) {
      continue;
    }
    const std::string earlier = groups[moments[i - 1].result->divergence().cause];
    for (auto& [cause, each] : groups) each = each == group ? earlier : each;
  }
  const auto suitability = [&](const CaseMoment& each) {
    const bool is_run =
        each.result->was_run || each.result->trial->state.moment == each.state.moment;
    const bool has_older =
        recording.saves.containing(recording.moments[each.state.moment].change) > 0;
    return std::pair(is_run || each.result->regression.has_value(), has_older);
  };
  std::map<std::string, size_t> positions;
  std::vector<ResumeFinding> findings;
  for (const CaseMoment& moment : moments) {
    if (moment.result->verdict() == Verdict::pass) continue;
    const std::string& cause = moment.result->divergence().cause;
    const auto [position, is_new] = positions.try_emplace(groups[cause], findings.size());
    if (is_new) findings.push_back({.verdict = moment.result->verdict(), .example = moment});
    ResumeFinding& finding = findings[position->second];
    finding.causes.insert(cause);
    finding.moments.push_back(moment);
    if (suitability(moment) > suitability(finding.example)) finding.example = moment;
  }
  std::ranges::stable_sort(findings, {}, &ResumeFinding::verdict);
  return findings;
}

std::vector<std::string> describe_finding(Recording& recording, const ResumeFinding& finding,
                                          bool is_clean, const MomentResults& after_kill) {
  const CaseMoment& example = finding.example;
  std::vector<std::string> lines = example.result->divergence().lines;
  if (is_clean) {
    const int step = recording.steps.shown_step(recording.step_at(example.state.moment - 1));
    if (finding.verdict != Verdict::wrong)
      lines.insert(lines.begin(), fmt::format("from the folder as it was after step {}", step));
  } else {
    lines.insert(lines.begin(), describe_stretch(recording, finding));
    std::ranges::move(describe_folder(recording, example), std::back_inserter(lines));
    if (finding.verdict != Verdict::wrong || example.result->step == 0) {
      if (auto unused = unused_checkpoint(recording, example, after_kill)) lines.push_back(*unused);
    }
  }
  std::set<std::string> shown = {example.result->divergence().cause};
  for (const CaseMoment& moment : finding.moments) {
    const Divergence& other = moment.result->divergence();
    if (shown.size() < kMostExceptions && shown.insert(other.cause).second)
      lines.push_back("at other moments: " + other.lines.front());
  }
  return lines;
}

}  // namespace harness::resume
