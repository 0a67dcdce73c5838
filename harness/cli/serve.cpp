#include "cli/serve.h"

#include <poll.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/build_name.h"
#include "cli/session.h"
#include "results/results_files.h"
#include "resume/program_cases.h"
#include "supervisor/interrupts.h"
#include "supervisor/rank_environment.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

class CaseServer {
 public:
  explicit CaseServer(const Arguments& arguments)
      : arguments_(arguments), options_(runner_options(arguments)) {}

  Json answer(const Json& request, const std::string& payload) {
    std::vector<std::string> paths = split(payload, '\0');
    std::erase(paths, "");
    const Selection selection{paths, request.at("filters").get<std::vector<std::string>>()};
    try {
      if (request.at("verb") == "list") return list(selection);
      return run(selection, request.at("names").get<std::vector<std::string>>());
    } catch (const Interrupted&) {
      throw;
    } catch (const UsageError& error) {
      return {{"error", printable(error.what())}, {"status", int{kBadUsage}}};
    } catch (const std::runtime_error& error) {
      runner_.reset();  // Its ranks may be anywhere in a case.
      return {{"error", printable(error.what())}, {"status", int{kHarnessFailed}}};
    }
  }

 private:
  // Paths and filters.
  using Selection = std::pair<std::vector<std::string>, std::vector<std::string>>;

  const std::vector<SelectedCase>& select(const Selection& selection) {
    SelectionOptions options = runnable_selection(arguments_, options_);
    std::tie(options.paths, options.filters) = selection;
    return listed_.insert_or_assign(selection, select_cases(options)).first->second;
  }

  Json list(const Selection& selection) {
    Json cases = Json::array();
    for (const SelectedCase& each : select(selection)) {
      const std::string program =
          each.program_case.empty() ? "" : each.name.substr(0, each.name.rfind('/'));
      cases.push_back(
          {{"name", each.name}, {"scenario", each.scenario_name()}, {"program", program}});
    }
    return {{"cases", cases}};
  }

  // A server that replaces an interrupted one has not been asked for the list.
  std::vector<SelectedCase> named_cases(const Selection& selection,
                                        const std::vector<std::string>& names) {
    const auto& all = listed_.contains(selection) ? listed_.at(selection) : select(selection);
    std::vector<SelectedCase> cases;
    for (const std::string& name : names) {
      const auto found = std::ranges::find(all, name, &SelectedCase::name);
      if (found == all.end()) throw UsageError("there is no case " + quote(name) + " any more");
      cases.push_back(*found);
    }
    return cases;
  }

  Json run(const Selection& selection, const std::vector<std::string>& names) {
    const std::vector<SelectedCase> cases = named_cases(selection, names);
    if (!scratch_) scratch_.emplace(arguments_.scratch, arguments_.keep);
    if (!fork_servers_) fork_servers_.emplace(scratch_->log_folder(), startup_variables(false));
    if (!runner_) runner_.emplace(options_, *scratch_, *fork_servers_);
    RunSummary summary{.subject = options_.subject.name,
                       .backend = options_.platform.backend,
                       .device = options_.platform.device,
                       .seed = arguments_.seed,
                       .no_skips = arguments_.no_skips,
                       .build = build_name()};
    const auto finished = [&](const SelectedCase& selected, CaseResult result) {
      result.rerun = rerun_command(arguments_, selected);
      summary.cases.push_back(std::move(result));
    };
    std::vector<SelectedCase> programs;
    for (const SelectedCase& each : cases) {
      if (each.program_case.empty()) {
        finished(each, runner_->run(each));
      } else {
        programs.push_back(each);
      }
    }
    resume::run_program_cases(
        programs, {arguments_.python, arguments_.jobs, options_.known_failures}, *scratch_,
        {.progress = [](const SelectedCase& /*selected*/, const std::string& /*line*/) {},
         .finished = finished});
    return {{"results", Json::parse(results_json(summary))}};
  }

  const Arguments& arguments_;
  RunnerOptions options_;
  std::map<Selection, std::vector<SelectedCase>> listed_;

  // These are made for the first case, so that listing leaves no trace.
  std::optional<Scratch> scratch_;
  std::optional<ForkServers> fork_servers_;
  std::optional<CaseRunner> runner_;
};

int serve_command(const Arguments& arguments) {
  if (!arguments.json.empty() || !arguments.junit.empty()) {
    throw UsageError("--json and --junit are for `shardproof run`; pytest has --junitxml");
  }
  Channel caller(inherited_socket());
  catch_interrupts();
  CaseServer server(arguments);
  try {
    while (true) {
      pollfd readable{caller.descriptor(), POLLIN, 0};
      while (::poll(&readable, 1, 100) <= 0) check_interrupts();
      const Json request = caller.receive();
      caller.send(server.answer(request, caller.read_payload()));
    }
  } catch (const ChannelClosed&) {
    return kFine;
  }
}

}  // namespace

void add_serve_command(CLI::App& app, ChosenCommand& chosen) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& serve = *app.add_subcommand("serve")->group("");  // With no group, --help omits it.
  add_value_options(serve, *arguments);
  add_run_options(serve, *arguments);
  serve.callback([&chosen, arguments] { chosen = [=] { return serve_command(*arguments); }; });
}

}  // namespace harness
