#include "scenario/scenario.h"

#include <fmt/format.h>

#include <algorithm>

#include "scenario/grammar.h"
#include "scenario/limits.h"
#include "scenario/parse_expect.h"
#include "scenario/parse_fault.h"
#include "scenario/parse_state.h"
#include "scenario/parse_step.h"
#include "scenario/read_back.h"
#include "scenario/shapes_from.h"
#include "scenario/typos.h"
#include "values/text.h"

namespace harness {
namespace {

std::vector<std::string> written_keys(const TomlValue& table) {
  std::vector<std::string> keys;
  keys.reserve(table.items.size());
  for (const TomlValue& item : table.items) keys.push_back(item.key);
  return keys;
}

const TomlValue& matrix_entry(const TomlValue& matrix, const std::string& name, Location where) {
  const TomlValue* entry = matrix.find(name);
  if (entry == nullptr) {
    throw ScenarioError(
        where, "the matrix has no name " + quote(name),
        matrix.items.empty()
            ? fmt::format("add [matrix] with {} = [...], or write $${{ for a literal ${{", name)
            : suggest(name, written_keys(matrix)));
  }
  return *entry;
}

// Replaces each "${name}" with its value in `chosen`. A string that is nothing but the placeholder
// takes the value's own type. "$${" is an escape for a literal "${".
void substitute(TomlValue& value, const TomlValue& chosen) {
  for (TomlValue& item : value.items) substitute(item, chosen);
  std::string& text = value.text;
  for (size_t open = text.find("${"); open != std::string::npos; open = text.find("${", open)) {
    if (open > 0 && text[open - 1] == '$') {
      text.erase(open, 1);
      continue;
    }
    const size_t close = text.find('}', open);
    if (close == std::string::npos) return;
    const TomlValue& choice =
        matrix_entry(chosen, text.substr(open + 2, close - open - 2), value.where);
    if (open == 0 && close + 1 == text.size()) {
      TomlValue replacement = choice;
      replacement.key = value.key;
      replacement.key_where = value.key_where;
      value = std::move(replacement);
      return;
    }
    const std::string inline_text = choice.inline_text();
    text.replace(open, close + 1 - open, inline_text);
    open += inline_text.size();
  }
}

// Escapes each "${", so that `substitute` gives the same text back.
void escape_placeholders(TomlValue& value) {
  for (TomlValue& item : value.items) escape_placeholders(item);
  std::string& text = value.text;
  for (size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at + 2)) {
    text.insert(at, "$");
  }
}

const std::vector<TomlValue>& entries(const TomlValue& value) {
  if (value.kind != TomlValue::Kind::array) {
    value.fail(quote(value.key) + " must be a list of tables",
               fmt::format("head each one with [[{}]], in double brackets", value.key));
  }
  return value.items;
}

std::vector<DeclaredJob> parse_jobs(const TomlValue& table, const TomlValue* states) {
  std::vector<DeclaredJob> jobs;
  for (const TomlValue& job : table.as_table()) {
    if (job.kind != TomlValue::Kind::table)
      job.fail("a job needs a name", "head it with [job.NAME]");
    if (states != nullptr && states->find(job.key) != nullptr) {
      job.fail(quote(job.key) + " is both a job and a state", "rename one");
    }
    if (jobs.size() == limits::kJobs)
      job.fail("too many jobs", fmt::format("the limit is {}", limits::kJobs));
    jobs.push_back(parse_job(job));
  }
  return jobs;
}

void parse_submeshes(const TomlValue& table, Case& result) {
  std::vector<std::string> names;
  names.reserve(result.states.size());
  for (const DeclaredState& state : result.states) names.push_back(state.name);
  for (const TomlValue& entry : table.as_table()) {
    if (entry.kind != TomlValue::Kind::table) {
      entry.fail("a submesh needs the name of its state", "head it with [submesh.NAME]");
    }
    if (std::ranges::count(names, entry.key) == 0) {
      throw ScenarioError(
          entry.key_where, "there is no declared state " + quote(entry.key),
          names.empty() ? "declare it under [state." + entry.key + "]" : suggest(entry.key, names));
    }
    result.submeshes[entry.key] = parse_submesh(entry);
  }
}

void parse_states_and_steps(const TomlValue& document, Scenario::Extras& extras, Case& result) {
  if (const auto* states = document.find("state")) {
    for (TomlValue state : states->as_table()) {
      expand_shapes_from(state, extras);
      result.states.push_back({state.key, parse_declaration(state)});
    }
  }
  if (const auto* submeshes = document.find("submesh")) parse_submeshes(*submeshes, result);
  if (const auto* jobs = document.find("job"))
    result.jobs = parse_jobs(*jobs, document.find("state"));
  const TomlValue* steps = document.find("step");
  if (steps == nullptr || entries(*steps).empty()) {
    document.fail("the scenario has no step, so it tests nothing",
                  "add a [[step]], or a [program]");
  }
  if (std::ssize(steps->items) > limits::kSteps) {
    steps->items[limits::kSteps].fail("too many steps",
                                      fmt::format("the limit is {}", limits::kSteps));
  }
  for (const TomlValue& step : steps->items) result.steps.push_back(parse_step(step));
  arrange_faults(result.steps);
}

}  // namespace

Scenario::Scenario(std::string name, std::string source, Extras extras)
    : name_(std::move(name)),
      source_(std::move(source)),
      extras_(std::move(extras)),
      document_(parse_toml(source_)) {
  if (const TomlValue* matrix = document_.find("matrix")) matrix_ = *matrix;
  std::erase_if(document_.items, [](const TomlValue& item) { return item.key == "matrix"; });
  for (const TomlValue& entry : matrix_.as_table()) {
    if (entry.as_array().empty()) entry.fail(quote(entry.key) + " has no values", "list some");
    case_count_ *= entry.items.size();
    if (case_count_ > limits::kCasesInFile) {
      entry.fail("the matrix makes too many cases",
                 fmt::format("the limit is {} for a file", limits::kCasesInFile));
    }
  }
}

TomlValue Scenario::chosen_values(size_t index) const {
  TomlValue chosen;
  size_t period = case_count_;
  for (const TomlValue& entry : matrix_.items) {
    period /= entry.items.size();
    chosen.items.push_back(entry.items[index / period % entry.items.size()]);
    chosen.items.back().key = entry.key;
  }
  return chosen;
}

std::string Scenario::case_name(size_t index) const {
  std::vector<std::string> parts;
  for (const TomlValue& value : chosen_values(index).items) {
    parts.push_back(value.key + "=" + value.inline_text());
  }
  return parts.empty() ? name_ : name_ + "[" + one_line(join(parts, ",")) + "]";
}

bool Scenario::applies(const TomlValue& known_failure, const TomlValue& chosen) const {
  const TomlValue* conditions = known_failure.find("matrix");
  if (conditions == nullptr) return true;
  bool all_hold = true;
  for (const TomlValue& condition : conditions->as_table()) {
    std::vector<std::string> listed;
    for (const TomlValue& value : matrix_entry(matrix_, condition.key, condition.key_where).items) {
      listed.push_back(value.inline_text());
    }
    const auto is_listed = [&](const TomlValue& value) {
      return std::ranges::find(listed, value.inline_text()) != listed.end();
    };
    bool holds = false;
    for (const TomlValue& value :
         is_listed(condition) ? std::vector{condition} : condition.one_or_many()) {
      if (!is_listed(value)) {
        value.fail(
            fmt::format("the matrix has no {} of {}", condition.key, quote(value.inline_text())),
            suggest(value.inline_text(), listed));
      }
      holds = holds || value.inline_text() == chosen.find(condition.key)->inline_text();
    }
    all_hold = all_hold && holds;
  }
  return all_hold;
}

TomlValue Scenario::document_of_case(size_t index) const {
  TomlValue document = document_;
  substitute(document, chosen_values(index));
  for (TomlValue& entry : document.items) {
    if (entry.key != "state") continue;
    for (TomlValue& state : entry.items) expand_shapes_from(state, extras_);
  }
  escape_placeholders(document);
  return document;
}

Case Scenario::make_case(size_t index) const {
  const TomlValue chosen = chosen_values(index);
  TomlValue document = document_;
  substitute(document, chosen);
  if (!is_matrix_checked_) {
    check_matrix(matrix_, document_);
    is_matrix_checked_ = true;
  }
  const TomlValue* program = document.find("program");
  const Fields fields(document, program == nullptr ? "a scenario" : "a scenario with a [program]",
                      keys_of(program == nullptr ? Table::scenario : Table::program_scenario));
  Case result{.name = case_name(index),
              .description = fields.require("description").as_text(),
              .topology = parse_topology(fields)};
  if (const auto* source = fields.find("source")) result.source = source->as_text();
  if (const auto* timeout = fields.find("timeout")) {
    result.timeout = timeout->as_number();
    if (!(result.timeout > 0 && result.timeout <= limits::kTimeoutSeconds)) {
      timeout->fail("the timeout is out of range",
                    fmt::format("give seconds, above 0 and up to {}", limits::kTimeoutSeconds));
    }
  }
  if (program == nullptr) {
    parse_states_and_steps(document, extras_, result);
  } else {
    result.program = parse_program(*program);
    if (fields.find("timeout") != nullptr) result.program->timeout = result.timeout;
  }
  if (const auto* known_failures = fields.find("known_failure")) {
    for (const TomlValue& entry : entries(*known_failures)) {
      KnownFailure known = result.program ? parse_program_failure(entry, *result.program)
                                          : parse_known_failure(entry, result.steps.size());
      if (applies(entry, chosen)) result.known_failures.push_back(std::move(known));
    }
  }
  if (extras_.reads_back) add_read_backs(result);
  return result;
}

}  // namespace harness
