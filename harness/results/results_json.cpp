#include <sys/utsname.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "results/provenance.h"
#include "results/results_files.h"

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
                  {"backend", run.backend},
                  {"device", run.device},
                  {"seed", run.seed},
                  {"cpu", cpu_model()},
                  {"build", run.build},
                  {"no_skips", run.no_skips}};
  if (!run.commit.empty()) json["commit"] = run.commit;
  if (const std::string name = machine_name(); !name.empty()) json["machine_name"] = name;
  if (!run.command.empty()) json["command"] = run.command;
  if (!run.launcher.empty()) json["launcher"] = run.launcher;
  if (!run.device_copies.empty()) json["device_copy_floors"] = run.device_copies;
  for (const auto& [name, version] : run.versions()) {
    json[name == "backend" ? "backend_version" : name] = version;
  }
  for (const auto& [name, version] : run.restart_versions()) {
    if (name != "backend") json["restart_" + name] = version;
  }
  for (const CaseResult& result : run.cases) {
    if (result.subject != run.subject || result.gpu.name.empty()) continue;
    json["gpu"] = gpu_json(result.gpu);
    break;
  }
  return json;
}

Ordered measurement_json(const Measurement& measurement) {
  const Payload& payload = measurement.payload;
  const std::vector<double>& floor = measurement.floor_seconds;
  Ordered json = {{"name", payload.name},
                  {"subject", measurement.subject},
                  {"bytes", payload.bytes},
                  {"seconds", measurement.seconds},
                  {"extra_host_bytes", highest(measurement.extra_host_bytes)},
                  {"extra_device_bytes", highest(measurement.extra_device_bytes)},
                  {"floor_seconds", floor.empty() ? Ordered() : Ordered(median(floor))},
                  {"floor", name(payload.floor)},
                  {"floor_samples", floor},
                  {"op", payload.op},
                  {"ranks", payload.members},
                  {"median_seconds", median(measurement.seconds)},
                  {"algorithm_bandwidth", measurement.bandwidth()},
                  {"extra_host_bytes_by_rank", measurement.extra_host_bytes},
                  {"host_bytes_beyond_result", measurement.host_bytes_beyond_result()}};
  if (measurement.extra_host_bytes.empty()) {
    json["extra_host_bytes"] = json["host_bytes_beyond_result"] = nullptr;
  }
  if (payload.bus_factor) json["bus_bandwidth"] = measurement.bandwidth() * *payload.bus_factor;
  if (!measurement.cache.empty()) json["cache"] = measurement.cache;
  if (!measurement.extra_device_bytes.empty()) {
    json["extra_device_bytes_by_rank"] = measurement.extra_device_bytes;
    json["extra_reserved_device_bytes"] = highest(measurement.extra_reserved_device_bytes);
    json["shared_gpu"] = measurement.shared_gpu;
    json["stand_in"] = measurement.stand_in;
  }
  return json;
}

Ordered program_json(const ProgramResult& program) {
  Ordered timeline = Ordered::array();
  for (const TimelineEntry& entry : program.timeline) {
    timeline.push_back({{"rank", entry.rank},
                        {"call", entry.call},
                        {"path", entry.path},
                        {"byte", entry.byte},
                        {"step", entry.step},
                        {"moments", entry.moments},
                        {"verdict", name(entry.verdict)},
                        {"run", entry.was_run},
                        {"resumed_at", entry.resumed_at ? Ordered(*entry.resumed_at) : Ordered()}});
  }
  return {{"moments", program.moments},
          {"run", program.run},
          {"failed", program.failed},
          {"output", program.output},
          {"timeline", timeline}};
}

Ordered case_json(const RunSummary& run, const CaseResult& result) {
  Ordered json = {{"name", result.name},
                  {"file", result.file},
                  {"subject", result.program ? result.subject : run.subject},
                  {"verdict", name(result.verdict)},
                  {"message", message_of(result)},
                  {"seconds", result.seconds},
                  {"description", result.description},
                  {"ranks", result.ranks},
                  {"rerun", result.rerun}};
  if (result.program) json["program"] = program_json(*result.program);
  if (!result.source.empty()) json["source"] = result.source;
  if (!result.gpu.name.empty()) json["gpu"] = gpu_json(result.gpu);
  if (result.used_restart_python()) {
    for (const RankSoftware& each : result.software) {
      json["software"].push_back({{"subject", each.subject}, {"versions", each.versions}});
    }
  }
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
  if (run.timed) json["measurements"] = Ordered::array();
  for (const Measurement& measurement : result.measurements) {
    json["measurements"].push_back(measurement_json(measurement));
  }
  if (const auto& against = result.against) {
    json["against"] = {{"subject", against->subject},
                       {"versions", against->versions},
                       {"verdict", name(against->verdict)},
                       {"message", against->message}};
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
