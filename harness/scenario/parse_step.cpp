#include "scenario/parse_step.h"

#include <fmt/format.h>

#include "scenario/faults.h"
#include "scenario/limits.h"
#include "scenario/parse_expect.h"
#include "scenario/parse_state.h"
#include "scenario/slips.h"
#include "scenario/spellings.h"
#include "values/text.h"

namespace harness {
namespace {

Name name_at(const Fields& fields, const char* key) {
  return parse_name(fields.require(key));
}

template <class Parse>
auto optional_at(const Fields& fields, const char* key, Parse parse) {
  const TomlValue* value = fields.find(key);
  return value != nullptr ? std::optional(parse(*value)) : std::nullopt;
}

DeviceMap map_location_at(const Fields& fields) {
  return optional_at(fields, "map_location", parse_map_location).value_or(DeviceMap());
}

Rank one_rank_at(const Fields& fields, const char* key) {
  const std::vector<Rank> ranks = parse_ranks(fields.require(key));
  if (ranks.size() > 1) fields.require(key).fail(quote(key) + " takes one rank here", "keep one");
  return ranks[0];
}

// The name becomes a folder inside the case's scratch folder, and must stay inside it.
Name checkpoint_at(const Fields& fields, const char* key = "checkpoint") {
  constexpr size_t kLongest = 200;
  Name name = name_at(fields, key);
  for (const std::string& part : split(name.value, '/')) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string::npos ||
        name.value.size() > kLongest) {
      throw ScenarioError(name.where, quote(name.value) + " is not a checkpoint's name",
                          "use a short name such as \"ckpt\"; it becomes a scratch folder");
    }
  }
  return name;
}

Operation parse_send(const Fields& fields) {
  op::Send send{name_at(fields, "from"),
                name_at(fields, "into"),
                parse_ranks(fields.require("src")),
                parse_ranks(fields.require("dst")),
                optional_at(fields, "like", parse_name),
                map_location_at(fields)};
  if (send.src.size() == 1) send.src.resize(send.dst.size(), Rank(send.src[0]));
  if (send.src.size() != send.dst.size()) {
    fields.require("dst").fail(
        fmt::format("src has {} and dst has {}", plural(send.src.size(), "rank"), send.dst.size()),
        "they are paired up, so give as many of each");
  }
  return send;
}

Operation parse_save(const Fields& fields) {
  return op::Save{name_at(fields, "from"), checkpoint_at(fields),
                  optional_at(fields, "replicas_from", parse_rank), fields.flag("async", false)};
}

Operation parse_corrupt(const Fields& fields) {
  const size_t how = fields.require("how").as_choice({"flip_bit", "truncate", "delete"});
  const TomlValue* file = fields.find("file");
  const size_t part = file == nullptr ? 0 : file->as_choice({"data", "index", "each"});
  return op::Corrupt{checkpoint_at(fields), static_cast<op::Corrupt::How>(how), part == 1,
                     part == 2};
}

Operation parse_train(const Fields& fields) {
  const TomlValue* steps = fields.find("steps");
  return op::Train{name_at(fields, "job"),
                   steps != nullptr ? steps->as_integer(1, limits::kTrainingSteps) : 1};
}

struct Grammar {
  std::string name;
  std::vector<std::string> keys;
  Operation (*parse)(const Fields&);
};

const std::vector<Grammar>& grammars() {
  static const std::vector<Grammar> all = {
      {"blank",
       {"from", "into", "layout", "device", "dtype", "memory"},
       [](const Fields& f) -> Operation {
         return op::Blank{name_at(f, "from"),
                          name_at(f, "into"),
                          optional_at(f, "layout", parse_layout),
                          optional_at(f, "device", parse_device),
                          optional_at(f, "dtype", parse_dtype).value_or(nullptr),
                          optional_at(f, "memory", parse_memory)};
       }},
      {"mutate",
       {"state"},
       [](const Fields& f) -> Operation { return op::Mutate{name_at(f, "state")}; }},
      {"drop",
       {"state"},
       [](const Fields& f) -> Operation { return op::Drop{name_at(f, "state")}; }},
      {"gather",
       {"from", "into", "to", "cpu_offload"},
       [](const Fields& f) -> Operation {
         return op::Gather{name_at(f, "from"), name_at(f, "into"),
                           optional_at(f, "to", parse_ranks), f.flag("cpu_offload", false)};
       }},
      {"local",
       {"from", "into"},
       [](const Fields& f) -> Operation {
         return op::Local{name_at(f, "from"), name_at(f, "into")};
       }},
      {"send", {"from", "into", "src", "dst", "like", "map_location"}, parse_send},
      {"broadcast",
       {"from", "into", "src", "map_location"},
       [](const Fields& f) -> Operation {
         return op::Broadcast{name_at(f, "from"), name_at(f, "into"), one_rank_at(f, "src"),
                              map_location_at(f)};
       }},
      {"consolidate",
       {"from", "into", "to"},
       [](const Fields& f) -> Operation {
         return op::Consolidate{name_at(f, "from"), name_at(f, "into"), one_rank_at(f, "to")};
       }},
      {"save", {"from", "checkpoint", "async", "replicas_from"}, parse_save},
      {"wait", {}, [](const Fields& /*fields*/) -> Operation { return op::Wait(); }},
      {"corrupt", {"checkpoint", "how", "file"}, parse_corrupt},
      {"move",
       {"checkpoint", "into"},
       [](const Fields& f) -> Operation {
         return op::Move{checkpoint_at(f), checkpoint_at(f, "into")};
       }},
      {"load",
       {"checkpoint", "into", "strict", "cast"},
       [](const Fields& f) -> Operation {
         return op::Load{checkpoint_at(f), name_at(f, "into"), f.flag("strict", true),
                         f.flag("cast", false)};
       }},
      {"restart",
       {"ranks", "members", "mesh", "subject"},
       [](const Fields& f) -> Operation {
         return op::Restart{parse_topology(f), optional_at(f, "subject", parse_name)};
       }},
      {"train", {"job", "steps"}, parse_train},
      {"backward",
       {"job"},
       [](const Fields& f) -> Operation { return op::Backward{name_at(f, "job")}; }},
      {"freeze",
       {"job", "parameter"},
       [](const Fields& f) -> Operation {
         return op::Freeze{name_at(f, "job"), parse_parameter(f.require("parameter"))};
       }},
      {"attach_scheduler",
       {"job"},
       [](const Fields& f) -> Operation { return op::AttachScheduler{name_at(f, "job")}; }},
      {"get_state",
       {"job", "into"},
       [](const Fields& f) -> Operation {
         return op::GetState{name_at(f, "job"), name_at(f, "into")};
       }},
      {"set_state",
       {"job", "from"},
       [](const Fields& f) -> Operation {
         return op::SetState{name_at(f, "job"), name_at(f, "from")};
       }},
  };
  return all;
}

const Grammar& grammar_of(const TomlValue& table) {
  std::vector<std::string> names;
  for (const Grammar& grammar : grammars()) names.push_back(grammar.name);
  table.as_table();
  const TomlValue* op = table.find("op");
  if (op == nullptr) table.fail("a step needs the key \"op\"", suggest("", names));
  if (op->as_text() == "recv") op->fail("unknown op \"recv\"", "one \"send\" step does both ends");
  return grammars()[op->as_choice(names)];
}

}  // namespace

TopologyChange parse_topology(const Fields& fields) {
  TopologyChange change{.members = optional_at(fields, "members", parse_ranks)};
  if (const auto* ranks = fields.find("ranks")) change.ranks = ranks->as_integer(1, limits::kRanks);
  if (const auto* mesh = fields.find("mesh")) change.mesh = {parse_shape(*mesh), mesh->where};
  return change;
}

Step parse_step(const TomlValue& table) {
  const Grammar& grammar = grammar_of(table);
  std::vector<std::string> keys = grammar.keys;
  keys.insert(keys.end(), {"op", "expect", "fault", "options", "measure", "busy_stream"});
  const Fields fields(table, "a " + grammar.name + " step", keys);
  Step step{.op_name = grammar.name,
            .where = table.where,
            .operation = grammar.parse(fields),
            .expect = optional_at(fields, "expect", parse_expect).value_or(Expect()),
            .fault = optional_at(fields, "fault", parse_fault),
            .busy_stream = fields.flag("busy_stream", false)};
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
