#include "resume/case_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "values/text.h"

namespace harness::resume {
namespace {

uint64_t weight_of(const std::vector<CaseMoment>& moments) {
  uint64_t weight = 0;
  for (const CaseMoment& moment : moments) weight += moment.weight;
  return weight;
}

}  // namespace

std::vector<CaseMoment> CaseReporter::moments_of(const std::string& name) const {
  std::vector<CaseMoment> moments;
  const auto add = [&](Interruption interruption, size_t moment, uint64_t weight) {
    moments.push_back({{&recording_.timeline(interruption), moment},
                       &sweep_.results(interruption)[moment],
                       weight});
  };
  const auto add_all = [&](Interruption interruption) {
    for (size_t moment = 0; moment < recording_.moments.size(); ++moment)
      add(interruption, moment, recording_.moments[moment].weight);
  };
  if (name == "clean") {
    for (const size_t moment : sweep_.clean_moments()) add(Interruption::kill, moment, 1);
  } else if (name == "kill") {
    add_all(Interruption::kill);
  } else {
    add_all(Interruption::power_cut_synced_names);
    add_all(Interruption::power_cut_all_names);
  }
  return moments;
}

// A save in the background is written some steps after the one that it holds, which the resume
// shows.
std::string CaseReporter::describe_saves() const {
  constexpr size_t kMostShown = 6;
  if (!recording_.has_steps()) return plural(recording_.saves.list.size(), "save");
  std::set<int> steps;
  if (recording_.saves.is_asynchronous) {
    for (const MomentResult& result : sweep_.results(Interruption::kill))
      steps.insert(result.step.value_or(0));
  }
  steps.erase(0);
  const bool is_known = !steps.empty();
  for (const Save& save : recording_.saves.list) {
    if (!is_known) steps.insert(save.step);
  }
  std::vector<std::string> shown;
  shown.reserve(steps.size());
  for (const int step : steps) shown.push_back(std::to_string(recording_.steps.shown_step(step)));
  if (shown.size() > kMostShown) {
    shown.erase(shown.begin() + 3, shown.end() - 2);
    shown[3] = "..";
  }
  return fmt::format("saved at step{} {}", steps.size() > 1 ? "s" : "", join(shown, ", "));
}

std::string CaseReporter::describe_evidence(const std::vector<CaseMoment>& moments) const {
  std::set<const Trial*> trials;
  for (const CaseMoment& moment : moments) trials.insert(moment.result->trial);
  Evidence total;
  for (const Trial* trial : trials) {
    total.restored_values += trial->evidence.restored_values;
    total.later_steps += trial->evidence.later_steps;
    total.checkpoint_items += trial->evidence.checkpoint_items;
    if (total.limit.empty()) total.limit = trial->evidence.limit;
  }
  if (!recording_.has_steps()) {
    return fmt::format(
        "compared: {} in the files that the program ends with\nno step of a PyTorch optimizer was "
        "seen, so "
        "the restored state itself was not compared",
        plural(total.checkpoint_items, "value"));
  }
  const std::string restored =
      fmt::format("compared: the restored state ({})", plural(total.restored_values, "value"));
  if (!total.limit.empty())
    return restored + ", but not the later weights or checkpoints\n" + total.limit;
  return fmt::format("{}, {}, and {}", restored, plural(total.later_steps, "later step"),
                     total.checkpoint_items > 0
                         ? plural(total.checkpoint_items, "value") + " in later checkpoints"
                         : "no later checkpoint, since none could be read");
}

std::vector<TimelineEntry> CaseReporter::timeline_of(const std::vector<CaseMoment>& moments) const {
  std::map<size_t, TimelineEntry> entries;
  for (const CaseMoment& moment : moments) {
    const size_t index = moment.state.moment;
    TimelineEntry entry{.call = "end",
                        .step = recording_.steps.shown_step(recording_.step_at(index)),
                        .verdict = moment.result->verdict(),
                        .was_run = moment.result->was_run};
    if (index != recording_.last_moment()) {
      const Change& change = recording_.log.changes()[recording_.moments[index].change];
      entry.rank = change.origin.rank;
      entry.call = call_name(change);
      entry.path = change.path;
      entry.byte = recording_.moments[index].torn;
    }
    if (moment.result->step) entry.resumed_at = recording_.steps.shown_step(*moment.result->step);
    // After a power cut, a moment has two results, and shows the worse.
    TimelineEntry& shown = entries.try_emplace(index, entry).first->second;
    const uint64_t weight = shown.moments + moment.weight;
    const bool was_run = shown.was_run || entry.was_run;
    if (shown.verdict == Verdict::pass || entry.verdict == Verdict::wrong) shown = entry;
    shown.moments = weight;
    shown.was_run = was_run;
  }
  std::vector<TimelineEntry> timeline;
  timeline.reserve(entries.size());
  for (auto& [index, entry] : entries) timeline.push_back(std::move(entry));
  return timeline;
}

std::filesystem::path CaseReporter::keep_folder(const std::string& name,
                                                const CaseMoment& moment) const {
  std::filesystem::path folder;
  for (int number = 1; folder.empty() || !std::filesystem::create_directory(folder); ++number) {
    folder = std::filesystem::absolute(keep_) / fmt::format("{}-{}", name, number);
  }
  moment.state.timeline->rebuild(moment.state.moment, folder / "out");
  std::vector<std::string> words = with_out(moment.result->trial->command, folder / "out");
  std::ranges::transform(words, words.begin(), shell_word);
  std::ofstream script(folder / "resume.sh");
  script.exceptions(std::ios::failbit | std::ios::badbit);
  script << fmt::format(
                "#!/bin/sh\n# Resumes from the folder as it was before: {}\n# That changes the "
                "folder, so copy it first to keep it.\n"
                "cd {} || exit\nexport SHARDPROOF_OUT={}\nexec {}\n",
                one_line(recording_.describe(moment.state.moment)), shell_word(working_folder_),
                shell_word(folder / "out"), join(words, " "))
         << std::flush;
  permissions(folder / "resume.sh", std::filesystem::perms::owner_exec,
              std::filesystem::perm_options::add);
  return folder;
}

std::vector<std::string> CaseReporter::describe(const std::string& name,
                                                const std::vector<ResumeFinding>& findings,
                                                ProgramResult& program) {
  std::vector<std::string> lines;
  for (const ResumeFinding& finding : findings) {
    const std::string count = fmt::format("{} at {}", harness::name(finding.verdict),
                                          plural(weight_of(finding.moments), "moment"));
    program.findings.push_back({finding.verdict, {}});
    for (const CaseMoment& moment : finding.moments) {
      if (moment.result->was_run || program.findings.back().texts.empty())
        program.findings.back().texts.push_back(join(moment.result->divergence().lines, "\n"));
    }
    const auto earlier = shown_in_.find(finding.example.result->divergence().cause);
    const bool is_from_clean = earlier != shown_in_.end() && earlier->second == "clean";
    const bool follows_power_cut =
        finding.example.state.under("") !=
        recording_.timeline(Interruption::kill).under("", finding.example.state.moment);
    if (earlier != shown_in_.end() &&
        (is_from_clean ? finding.verdict == Verdict::wrong : !follows_power_cut) &&
        std::ranges::all_of(finding.causes,
                            [&](const std::string& cause) { return shown_in_.contains(cause); })) {
      lines.push_back(
          fmt::format("{}, for the cause that the case {} shows", count, earlier->second));
      continue;
    }
    std::vector<std::string> text =
        describe_finding(recording_, finding, name == "clean", sweep_.results(Interruption::kill));
    if (!keep_.empty()) {
      text.push_back("kept, with the command that resumes: " +
                     (keep_folder(name, finding.example) / "resume.sh").string());
      for (const CaseMoment& moment : finding.moments) {
        if (moment.result->was_run && moment.result != finding.example.result)
          keep_folder(name, moment);
      }
    }
    if (findings.size() > 1) lines.push_back(count + ":");
    for (const std::string& line : text) lines.push_back(findings.size() > 1 ? "  " + line : line);
    if (program.output.empty()) program.output = finding.example.result->trial->output;
  }
  for (const ResumeFinding& finding : findings) {
    for (const std::string& cause : finding.causes) shown_in_.try_emplace(cause, name);
  }
  return lines;
}

CaseResult CaseReporter::report(const std::string& name) {
  const std::vector<CaseMoment> moments = moments_of(name);
  const std::vector<ResumeFinding> findings = group_findings(recording_, moments);
  ProgramResult program{.moments = weight_of(moments), .timeline = timeline_of(moments)};
  program.run =
      std::ranges::count_if(moments, [](const CaseMoment& each) { return each.result->was_run; });
  for (const ResumeFinding& finding : findings) program.failed += weight_of(finding.moments);
  const int ranks = std::max(recording_.steps.ranks(), std::ranges::max(
                                                           recording_.log.changes(), {},
                                                           [](const Change& each) {
                                                             return each.origin.rank;
                                                           }).origin.rank +
                                                           1);
  program.heading = name == "clean" ? plural(ranks, "rank") + ", " + describe_saves()
                    : findings.empty()
                        ? plural(program.moments, "moment")
                        : fmt::format("{} of {} moments", program.failed, program.moments);
  const std::string counts =
      fmt::format("{} run, {} inferred", program.run, program.moments - program.run);
  std::vector<std::string> lines = describe(name, findings, program);
  if (findings.empty()) {
    lines = {fmt::format("resumed rightly from {} ({})", plural(program.moments, "moment"), counts),
             describe_evidence(moments)};
  } else if (name != "clean") {
    lines.push_back(fmt::format("of {} moments, {}", program.moments, counts));
  }
  program.message = join(lines, "\n");
  return {.name = name,
          .verdict = findings.empty() ? Verdict::pass : findings.front().verdict,
          .subject = "program",
          .versions = recording_.steps.versions,
          .ranks = ranks,
          .software = {{"program", recording_.steps.versions}},
          .program = std::move(program)};
}

}  // namespace harness::resume
