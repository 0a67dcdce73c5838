#include <fmt/format.h>

#include <pugixml.hpp>
#include <sstream>

#include "results/results_files.h"
#include "values/text.h"

namespace harness {
namespace {

// Sets an attribute to the printable form of `text`. XML cannot hold most control characters, even
// as escapes.
void set(pugi::xml_node node, const char* attribute, std::string_view text) {
  node.append_attribute(attribute) = printable(text).c_str();
}

pugi::xml_node add_case(pugi::xml_node suite, const std::string& name, double seconds) {
  pugi::xml_node node = suite.append_child("testcase");
  set(node, "name", name);
  set(node, "classname", name.substr(0, name.find('/')));
  set(node, "time", fmt::format("{:.3f}", seconds));
  return node;
}

void add_outcome(pugi::xml_node test, const char* element, std::string_view type,
                 const std::string& message, const std::string& details) {
  pugi::xml_node node = test.append_child(element);
  if (std::string_view(element) != "skipped") set(node, "type", type);
  set(node, "message", message);
  node.text() = printable(details).c_str();
}

// Names the versions on both sides of a restart, if --restart-python has been used.
void add_versions(pugi::xml_node suite, const RunSummary& run) {
  if (run.restart_versions().empty()) return;
  pugi::xml_node properties = suite.append_child("properties");
  for (const auto& [prefix, versions] :
       {std::pair("", run.versions()), std::pair("restart_", run.restart_versions())}) {
    for (const auto& [name, version] : versions) {
      if (name == "backend") continue;
      const pugi::xml_node property = properties.append_child("property");
      set(property, "name", prefix + name);
      set(property, "value", version);
    }
  }
}

const char* element_for(const RunSummary& run, const CaseResult& result) {
  if (result.verdict == Verdict::pass) return nullptr;
  return run.fails(result) ? "failure" : "skipped";
}

}  // namespace

std::string results_junit(const RunSummary& run) {
  pugi::xml_document document;
  pugi::xml_node suites = document.append_child("testsuites");
  pugi::xml_node suite = suites.append_child("testsuite");
  set(suite, "name", "shardproof " + run.subject);
  set(suite, "timestamp", run.started);
  add_versions(suite, run);
  size_t skipped = 0;
  for (const CaseResult& result : run.cases) {
    pugi::xml_node test = add_case(suite, result.name, result.seconds);
    set(test, "file", result.file);
    const char* element = element_for(run, result);
    if (element == nullptr) continue;
    skipped += run.fails(result) ? 0 : 1;
    const std::string message = message_of(result);
    const std::string software = result.used_restart_python() ? "\non " + software_of(result) : "";
    add_outcome(test, element, name(result.verdict),
                fmt::format("{}: {}", name(result.verdict), message),
                message + software + "\nrerun: " + result.rerun);
    const std::string logs = logs_of(result);
    if (!logs.empty()) test.append_child("system-out").text() = logs.c_str();
  }
  // An aborted run gets an extra test case with an error, so that it does not look like a success.
  const size_t errors = run.aborted.empty() ? 0 : 1;
  if (errors > 0)
    add_outcome(add_case(suite, "shardproof/run", 0), "error", "aborted", run.aborted, "");
  for (const pugi::xml_node& node : {suites, suite}) {
    set(node, "tests", std::to_string(run.cases.size() + errors));
    set(node, "failures", std::to_string(run.failures()));
    set(node, "errors", std::to_string(errors));
    set(node, "skipped", std::to_string(skipped));
    set(node, "time", fmt::format("{:.3f}", run.seconds));
  }
  std::ostringstream text;
  document.save(text, "  ", pugi::format_default, pugi::encoding_utf8);
  return text.str();
}

}  // namespace harness
