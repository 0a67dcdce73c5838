#include "scenario/parse_expect.h"

#include <algorithm>
#include <regex>

#include "scenario/grammar.h"
#include "scenario/notation.h"
#include "scenario/parse_state.h"
#include "scenario/typos.h"
#include "values/text.h"

namespace harness {
namespace {

// These limits protect the stack: std::regex recurses on every character of the pattern and of the
// text.
constexpr size_t kLongestPattern = 1000;
constexpr size_t kLongestMatched = 8000;

// Compiles an ECMAScript pattern. Python's leading (?i) is accepted too.
std::regex compile(const std::string& pattern) {
  return pattern.starts_with("(?i)") ? std::regex(pattern.substr(4), std::regex::icase)
                                     : std::regex(pattern);
}

std::string parse_pattern(const TomlValue& value) {
  if (value.as_text().size() > kLongestPattern) {
    value.fail("the pattern is too long", "the limit is 1000 bytes");
  }
  try {
    compile(value.text);
  } catch (const std::regex_error& error) {
    value.fail("not a regular expression: " + std::string(error.what()),
               "escape special characters, as in '\\[5\\]'");
  }
  return value.text;
}

std::vector<VersionRange> parse_versions(const TomlValue* value) {
  if (value == nullptr) return {};
  std::vector<VersionRange> ranges;
  for (const TomlValue& item : value->one_or_many()) {
    auto range = VersionRange::parse(item.as_text());
    if (!range) {
      item.fail(quote(item.text) + " is not a range of versions", "write it like \">=2.3,<2.4\"");
    }
    ranges.push_back(std::move(*range));
  }
  if (ranges.empty()) value->fail("no version is listed", "name one, or leave the key out");
  return ranges;
}

std::optional<std::vector<int64_t>> parse_limits(const TomlValue* value) {
  if (value == nullptr) return std::nullopt;
  std::vector<int64_t> limits;
  for (const TomlValue& limit : value->one_or_many()) limits.push_back(parse_byte_count(limit));
  return limits;
}

}  // namespace

Expect parse_expect(const TomlValue& table) {
  const Fields fields(table, "expect", keys_of(Table::expect));
  Expect expect{.may_refuse = fields.flag("may_refuse", false), .where = table.where};
  if (const auto* values = fields.find("values")) {
    for (const TomlValue& item : values->as_table()) {
      expect.values.emplace_back(Name{item.key, item.key_where}, parse_plain_value(item));
    }
  }
  if (const auto* all_shapes = fields.find("local_shapes")) {
    for (const TomlValue& item : all_shapes->as_table()) {
      std::vector<Shape> shapes;
      for (const TomlValue& shape : item.as_array()) shapes.push_back(parse_shape(shape));
      expect.local_shapes.emplace_back(Name{item.key, item.key_where}, std::move(shapes));
    }
  }
  if (const auto* device = fields.find("device")) {
    expect.device = Name{parse_device(*device), device->where};
  }
  if (const auto* state = fields.find("disjoint_from")) expect.disjoint_from = parse_name(*state);
  if (const auto* state = fields.find("equal_to")) expect.equal_to = parse_name(*state);
  expect.max_extra_memory = parse_limits(fields.find("max_extra_memory"));
  expect.max_extra_device_memory = parse_limits(fields.find("max_extra_device_memory"));
  if (const auto* error = fields.find("error")) {
    const size_t kind = error->as_choice({kErrorKindNames.begin(), kErrorKindNames.end()});
    expect.error = {static_cast<ErrorKind>(kind), error->where};
    if (expect.may_refuse) error->fail("a step has both error and may_refuse", "keep one");
  }
  if (const auto* message = fields.find("message")) {
    if (!expect.error) message->fail("expect.message needs expect.error", "add the error's kind");
    expect.message = parse_pattern(*message);
  }
  return expect;
}

namespace {

// Parses the keys that the known failures of both kinds of scenario have.
KnownFailure parse_failure(const Fields& fields) {
  KnownFailure known{.torch = parse_versions(fields.find("torch")),
                     .python = parse_versions(fields.find("python")),
                     .reason = parse_name(fields.require("reason")).value,
                     .by_design = fields.flag("by_design", false)};
  for (const TomlValue& verdict : fields.require("verdict").one_or_many()) {
    static constexpr Verdict kFailures[] = {Verdict::wrong, Verdict::error, Verdict::hang,
                                            Verdict::crash};
    known.verdicts.push_back(kFailures[verdict.as_enum<size_t>(KnownFailure::kVerdicts)]);
  }
  if (known.verdicts.empty()) fields.require("verdict").fail("no verdict is listed", "name one");
  const TomlValue* exception = fields.find("exception");
  if (exception != nullptr && std::ranges::count(known.verdicts, Verdict::error) > 0) {
    known.exception = parse_pattern(*exception);
    if (message_matches(known.exception, "")) {
      exception->fail("this pattern matches any exception",
                      "give its type or words of its message");
    }
  } else if (exception != nullptr) {
    exception->fail("only an error has an exception", "remove it, or add the verdict \"error\"");
  }
  return known;
}

}  // namespace

KnownFailure parse_program_failure(const TomlValue& table, const Program& program) {
  const Fields fields(table, "a program's known_failure", keys_of(Table::program_failure));
  KnownFailure known = parse_failure(fields);
  known.subject = "program";
  for (const TomlValue& each : fields.require("case").one_or_many()) {
    known.program_cases.emplace_back(Program::kCases.at(each.as_enum<size_t>(Program::kCases)));
    if (std::ranges::count(program.cases(), known.program_cases.back()) == 0) {
      each.fail("the program has no such case", "add power_cut = true to [program]");
    }
  }
  if (known.program_cases.empty()) fields.require("case").fail("no case is listed", "name one");
  if (std::ranges::count(known.verdicts, Verdict::error) > 0 && !fields.find("exception")) {
    fields.require("verdict").fail("a known error must name its exception",
                                   R"(add exception = "...", with words of its message)");
  }
  if (const auto* message = fields.find("message")) known.message = parse_pattern(*message);
  return known;
}

KnownFailure parse_known_failure(const TomlValue& table, size_t steps) {
  const Fields fields(table, "a known_failure", keys_of(Table::known_failure));
  KnownFailure known = parse_failure(fields);
  known.subject = parse_name(fields.require("subject")).value;
  known.step = static_cast<int>(fields.require("step").as_integer(1, static_cast<int64_t>(steps)));
  refuse_misspelt_subject(known.subject, fields.require("subject").where);
  if (const auto* backend = fields.find("backend")) {
    known.backend = KnownFailure::kBackends.at(backend->as_enum<size_t>(KnownFailure::kBackends));
  }
  if (const auto* paths = fields.find("path")) {
    for (const TomlValue& path : paths->one_or_many()) known.paths.push_back(path.as_text());
  }
  return known;
}

bool message_matches(const std::string& pattern, const std::string& message) {
  return std::regex_search(message.substr(0, kLongestMatched), compile(pattern));
}

}  // namespace harness
