#include "scenario/parse_step.h"

#include <fmt/format.h>

#include "scenario/grammar.h"
#include "scenario/notation.h"
#include "scenario/parse_expect.h"
#include "scenario/parse_fault.h"
#include "scenario/parse_state.h"
#include "scenario/typos.h"
#include "values/text.h"

namespace harness {
namespace {

// There is one overload of `read_key` for each type that a key can have.

void read_key(const TomlValue& value, bool& out) {
  out = value.as_bool();
}
void read_key(const TomlValue& value, Name& out) {
  out = parse_name(value);
}
void read_key(const TomlValue& value, std::vector<Rank>& out) {
  out = parse_ranks(value);
}
void read_key(const TomlValue& value, PathPatterns& out) {
  for (const TomlValue& item : value.one_or_many()) out.push_back(parse_name(item));
}
void read_key(const TomlValue& value, Located<Shape>& out) {
  out = {parse_shape(value), value.where};
}
void read_key(const TomlValue& value, Layout& out) {
  out = parse_layout(value);
}
void read_key(const TomlValue& value, const DType*& out) {
  out = parse_dtype(value);
}
void read_key(const TomlValue& value, DeviceName& out) {
  out = {parse_device(value)};
}
void read_key(const TomlValue& value, DeviceMap& out) {
  out = parse_map_location(value);
}
void read_key(const TomlValue& value, ParameterName& out) {
  out = {parse_parameter(value)};
}

void read_key(const TomlValue& value, Rank& out) {
  const std::vector<Rank> ranks = parse_ranks(value);
  if (ranks.size() > 1) value.fail(quote(value.key) + " takes one rank here", "keep one");
  out = ranks[0];
}

void read_key(const TomlValue& value, CheckpointName& out) {
  constexpr size_t kLongest = 200;
  out = {parse_name(value)};
  for (const std::string& part : split(out.value, '/')) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string::npos ||
        out.value.size() > kLongest) {
      value.fail(quote(out.value) + " is not a checkpoint's name",
                 "use a short name such as \"ckpt\"; it becomes a scratch folder");
    }
  }
}

template <int64_t Least, int64_t Most>
void read_key(const TomlValue& value, Bounded<Least, Most>& out) {
  out = {value.as_integer(Least, Most), value.where};
}

template <class Enum>
  requires std::is_enum_v<Enum>
void read_key(const TomlValue& value, Enum& out) {
  out = value.as_enum<Enum>(enum_names(out));
}

template <class T>
void read_key(const TomlValue& value, std::optional<T>& out) {
  read_key(value, out.emplace());
}

// Passed to an operation's `describe`, it fills each member from the step's table.
struct KeyReader {
  const Fields& fields;

  void required(const char* key, auto& member, const char* /*description*/) const {
    read_key(fields.require(key), member);
  }
  void optional(const char* key, auto& member, const char* /*description*/) const {
    if (const TomlValue* value = fields.find(key)) read_key(*value, member);
  }
};

void pair_senders_with_receivers(op::Send& send, const Fields& fields) {
  if (send.src.size() == 1) send.src.resize(send.dst.size(), Rank(send.src[0]));
  if (send.src.size() != send.dst.size()) {
    fields.require("dst").fail(
        fmt::format("src has {} and dst has {}", plural(send.src.size(), "rank"), send.dst.size()),
        "they are paired up, so give as many of each");
  }
}

// Returns the operation that the step's `op` key names, with no member set yet.
Operation named_operation(const TomlValue& table) {
  std::vector<std::string> names;
  for (const Operation& each : scenario_operations()) names.emplace_back(info_of(each).name);
  table.as_table();
  const TomlValue* op = table.find("op");
  if (op == nullptr) table.fail("a step needs the key \"op\"", suggest("", names));
  if (op->as_text() == "recv") op->fail("unknown op \"recv\"", "one \"send\" step does both ends");
  return scenario_operations()[op->as_choice(names)];
}

}  // namespace

TopologyChange parse_topology(const Fields& fields) {
  TopologyChange change;
  const KeyReader reader{fields};
  change.describe(reader);
  return change;
}

Submesh parse_submesh(const TomlValue& table) {
  const Fields fields(table, "a submesh", keys_of(Table::submesh));
  Submesh submesh;
  const KeyReader reader{fields};
  submesh.describe(reader);
  if (!submesh.is_given()) table.fail("this submesh says nothing", "give members, mesh or both");
  return submesh;
}

Step parse_step(const TomlValue& table) {
  Step step{.where = table.where, .operation = named_operation(table)};
  const Fields fields(table, "a " + step.op_name() + " step", keys_of(step.operation));
  const KeyReader reader{fields};
  std::visit([&](auto& operation) { operation.describe(reader); }, step.operation);
  if (auto* send = std::get_if<op::Send>(&step.operation))
    pair_senders_with_receivers(*send, fields);

  if (const auto* expect = fields.find("expect")) step.expect = parse_expect(*expect);
  if (const auto* fault = fields.find("fault")) step.fault = parse_fault(*fault);
  step.busy_stream = fields.flag("busy_stream", false);
  if (const auto* measure = fields.find("measure")) step.measure = measure->as_text();
  if (const auto* options = fields.find("options")) {
    for (const TomlValue& subject : options->as_table()) {
      subject.as_table();
      refuse_misspelt_subject(subject.key, subject.key_where);
      step.options[subject.key] = parse_literal(subject);
    }
  }
  return step;
}

}  // namespace harness
