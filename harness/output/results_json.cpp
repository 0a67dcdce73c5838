#include <sys/utsname.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "output/results_files.h"

namespace harness {
namespace {

using Ordered = nlohmann::ordered_json;

Ordered gpu_json(const Gpu& gpu) {
  return {{"name", gpu.name}, {"shared", gpu.shared}, {"stand_in", gpu.stand_in}};
}

Ordered environment(const RunSummary& run) {
  utsname system{};
  ::uname(&system);
  Ordered json = {{"shardproof", SHARDPROOF_VERSION},
                  {"started", run.started},
                  {"system", std::string(system.sysname) + " " + system.release},
                  {"machine", system.machine},
                  {"cores", std::thread::hardware_concurrency()},
                  {"subject", run.subject},
                  {"backend", run.platform.backend},
                  {"device", run.platform.device},
                  {"seed", run.seed}};
  if (!run.platform.launcher.command.empty()) json["launcher"] = run.platform.launcher.command;
  for (const CaseResult& result : run.cases) {
    if (result.subject != run.subject || result.versions.empty()) continue;
    for (const auto& [name, version] : result.versions) {
      json[name == "backend" ? "backend_version" : name] = version;
    }
    if (!result.gpu.name.empty()) json["gpu"] = gpu_json(result.gpu);
    break;
  }
  return json;
}

Ordered case_json(const RunSummary& run, const CaseResult& result) {
  Ordered json = {{"name", result.name},
                  {"file", result.file},
                  {"subject", run.subject},
                  {"verdict", name(result.verdict)},
                  {"message", message_of(result)},
                  {"seconds", result.seconds},
                  {"description", result.description},
                  {"ranks", result.ranks},
                  {"rerun", result.rerun}};
  if (!result.source.empty()) json["source"] = result.source;
  if (!result.gpu.name.empty()) json["gpu"] = gpu_json(result.gpu);
  if (result.sweep_points > 0) json["sweep_points"] = result.sweep_points;
  if (result.step > 0) {
    json["failure"] = {{"step", result.step},
                       {"line", result.line},
                       {"op", result.op},
                       {"subject", result.subject}};
  }
  if (const auto& known = result.known_failure) {
    json["known_failure"] = {{"reason", known->reason}, {"by_design", known->by_design}};
  }
  for (const RankLog& log : result.logs) {
    json["logs"].push_back({{"rank", log.rank}, {"file", log.file}, {"tail", log.tail}});
  }
  return json;
}

}  // namespace

std::string results_json(const RunSummary& run) {
  Ordered json = {{"format", kResultsFormat}, {"environment", environment(run)}};
  if (!run.aborted.empty()) json["aborted"] = run.aborted;
  Ordered& cases = json["cases"] = Ordered::array();
  for (const CaseResult& result : run.cases) cases.push_back(case_json(run, result));
  return json.dump(1, ' ', false, Ordered::error_handler_t::replace) + "\n";
}

}  // namespace harness
