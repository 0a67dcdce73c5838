#include "scenario/grammar.h"

#include <nlohmann/json.hpp>

#include "scenario/case.h"

namespace harness {
namespace grammar {
namespace {

// The type of a value, as a fragment of JSON Schema.
using Type = nlohmann::json;

const Type kText = {{"type", "string"}};
const Type kName = {{"type", "string"}, {"minLength", 1}};
const Type kFlag = {{"type", "boolean"}};
const Type kAnyTable = {{"type", "object"}};

Type definition(const std::string& name) {
  return {{"$ref", "#/definitions/" + name}};
}

Type either(const std::vector<Type>& choices) {
  return {{"anyOf", choices}};
}

Type with(Type type, const Type& constraints) {
  type.update(constraints);
  return type;
}

// Widens a type to accept "${name}", because any value may come from the matrix.
Type or_matrix_value(const Type& type) {
  return type == kText || type == kName ? type : either({type, definition("matrix_value")});
}

Type integer(int64_t least) {
  return {{"type", "integer"}, {"minimum", least}};
}
Type integer(int64_t least, int64_t most) {
  return with(integer(least), {{"maximum", most}});
}
Type fraction(double least) {
  return {{"type", "number"}, {"minimum", least}, {"maximum", 1}};
}
Type list_of(const Type& item) {
  return {{"type", "array"}, {"items", or_matrix_value(item)}};
}
Type one_or_many(const Type& item) {
  return either({item, list_of(item)});
}
Type map_of(const Type& value) {
  return {{"type", "object"}, {"additionalProperties", or_matrix_value(value)}};
}

using Words = std::vector<std::string>;

Type one_of(const Words& words) {
  return {{"enum", words}};
}
template <class Word, size_t Count>
Type one_of(const std::array<Word, Count>& words) {
  return one_of(Words(words.begin(), words.end()));
}

// Accepts any string, because the parser knows many aliases. An editor offers the examples.
Type text_such_as(const Words& examples) {
  return either({one_of(examples), kText});
}

const Type kRank = integer(0, limits::kRanks - 1);
const Type kShape = with(list_of(integer(0)), {{"maxItems", limits::kDimensions}});
const Type kByteCount = either({integer(0), kText});
const Type kNode = definition("node");

// There is one overload of `type_of` for each type that the key of a step can have.

Type type_of(bool /*type*/) {
  return kFlag;
}
Type type_of(const Name& /*type*/) {
  return kName;
}
Type type_of(const Rank& /*type*/) {
  return one_or_many(kRank);
}
Type type_of(const std::vector<Rank>& /*type*/) {
  return one_or_many(kRank);
}
Type type_of(const PathPatterns& /*type*/) {
  return one_or_many(kName);
}
Type type_of(const Located<Shape>& /*type*/) {
  return kShape;
}
Type type_of(const Layout& /*type*/) {
  return one_or_many(
      text_such_as({"shard(0)", "shard(1)", "replicate", "partial", "flat", "none"}));
}
Type type_of(const DType* /*type*/) {
  return text_such_as({"float32", "bfloat16", "float16", "int64", "bool"});
}
Type type_of(const DeviceName& /*type*/) {
  return text_such_as({"cpu", "meta", "cuda"});
}
Type type_of(const DeviceMap& /*type*/) {
  return either({type_of(DeviceName()), map_of(type_of(DeviceName()))});
}
Type type_of(const ParameterName& /*type*/) {
  Words names;
  for (const JobParameter& parameter : job_parameters()) names.push_back(parameter.name);
  return text_such_as(names);
}
template <int64_t Least, int64_t Most>
Type type_of(Bounded<Least, Most> /*type*/) {
  return integer(Least, Most);
}
template <class Enum>
  requires std::is_enum_v<Enum>
Type type_of(Enum type) {
  return one_of(enum_names(type));
}
template <class T>
Type type_of(const std::optional<T>& /*type*/) {
  return type_of(T());
}

// Collects the keys of one kind of table, both as a list of names and as a JSON Schema. It can be
// passed to an operation's `describe`.
class Keys {
 public:
  Keys& optional(const char* key, const Type& type, const char* description) {
    names_.emplace_back(key);
    schema_["properties"][key] = with(or_matrix_value(type), {{"description", description}});
    return *this;
  }
  Keys& required(const char* key, const Type& type, const char* description) {
    schema_["required"].push_back(key);
    return optional(key, type, description);
  }
  Keys& optional(const char* key, const auto& member, const char* description) {
    return optional(key, type_of(member), description);
  }
  Keys& required(const char* key, const auto& member, const char* description) {
    return required(key, type_of(member), description);
  }

  const Words& names() const { return names_; }
  const Type& schema() const { return schema_; }

 private:
  Words names_;
  Type schema_ = {{"type", "object"}, {"additionalProperties", false}};
};

Keys with_tensor_form(Keys keys) {
  return keys
      .optional("dtype", type_of(static_cast<const DType*>(nullptr)),
                "PyTorch's name, or a short one.")
      .optional("layout", Layout(),
                "flat, or a placement for each mesh dimension, separated by commas.")
      .optional("device", DeviceName(), "cpu, meta, cuda or cuda:N.")
      .optional("memory", MemoryForm(), "The local tensor's strides.");
}

Keys& with_heading(Keys& keys, const char* timeout) {
  return keys.required("description", kText, "One sentence.")
      .optional("source", kText, "The URL of the report behind the scenario.")
      .optional("timeout", Type{{"type", "number"}, {"minimum", 0}, {"exclusiveMinimum", true}},
                timeout)
      .optional("matrix", map_of({{"type", "array"}, {"minItems", 1}}),
                "A case for each combination of values.");
}

Keys& with_failure(Keys& keys) {
  return keys.optional("torch", one_or_many(kText), "A range of releases, such as \">=2.3,<2.4\".")
      .optional("python", one_or_many(kText), "A range of Python versions.")
      .optional("matrix", kAnyTable, "Only for these matrix values.")
      .required("verdict", one_or_many(one_of(KnownFailure::kVerdicts)), "How it must fail.")
      .optional("exception", kText,
                "For an error: a regular expression that the exception matches.")
      .required("reason", kName, "The cause.")
      .optional("by_design", kFlag, "The behaviour is documented.");
}

std::map<Table, Keys> make_tables() {
  std::map<Table, Keys> tables;
  TopologyChange().describe(tables[Table::scenario]);
  with_heading(tables[Table::scenario], "Seconds for a step.")
      .optional("state", map_of(kNode), "The states that the ranks start with, by name.")
      .optional("submesh", map_of(definition("submesh")),
                "By a state's name: the ranks that hold it, and their mesh.")
      .optional("job", map_of(definition("job")), "Training jobs, by name.")
      .required("step", with(list_of(definition("step")), {{"minItems", 1}}),
                "What the ranks do, in order.")
      .optional("known_failure", list_of(definition("known_failure")),
                "Failures that are recorded.");
  Submesh().describe(tables[Table::submesh]);
  tables[Table::tensor] =
      with_tensor_form(Keys().required("tensor", kShape, "A tensor of this global shape."))
          .optional("shards", list_of(definition("shard")),
                    "Instead of a layout: boxes that cover each element once.")
          .optional("differs", kFlag, "A plain tensor with other values on each rank.")
          .optional("within", kByteCount, "A view of a watched buffer of at least this size.")
          .optional("pending", kFlag, "The output of a collective in flight.")
          .optional("values", Type::object(), "The elements, row-major.")
          .optional("parameter", kFlag,
                    "A torch.nn.Parameter, which it must stay when it is filled.")
          .optional("requires_grad", kFlag, "If false, the Parameter is frozen.");
  tables[Table::shard]
      .required("rank", kRank, "Who holds it.")
      .required("offset", kShape, "Where it starts in the whole tensor.")
      .required("size", kShape, "Its shape.");
  tables[Table::repeat]
      .required("repeat", integer(0), "A list of this many.")
      .required("item", kNode, "Each one.");
  tables[Table::shapes_from] = with_tensor_form(
      Keys().required("shapes_from", kText, "Tensors shaped as in this checkpoint."));
  tables[Table::job]
      .optional("optimizer", one_of(DeclaredJob::kOptimizers), "sgd has momentum.")
      .optional("parallel", one_of(DeclaredJob::kParallel), "How the ranks share the work.")
      .optional("lr", one_or_many(fraction(kLeastRate)),
                "One rate, or one for each parameter group.")
      .optional("gamma", fraction(kLeastGamma), "The schedule is initial_lr * gamma ** step.")
      .optional("scheduler", kFlag, "If false, the job starts without one.")
      .optional("frozen", one_or_many(type_of(ParameterName())),
                "The parameters that require no gradient.")
      .optional("tied", kFlag, "If false, the embedding has no second name, head.weight.")
      .optional("seed", Type{{"type", "integer"}},
                "Jobs with the same seed start with the same weights.");
  tables[Table::expect]
      .optional("values", kAnyTable, "By path: the result's value.")
      .optional("local_shapes", map_of(list_of(kShape)), "By path: each member's local shape.")
      .optional("device", DeviceName(), "Where every received tensor is.")
      .optional("disjoint_from", kName, "A state with which no received tensor shares memory.")
      .optional("equal_to", kName, "A state that the result equals, bit for bit.")
      .optional("max_extra_memory", one_or_many(kByteCount),
                "The most that a rank's resident memory may rise.")
      .optional("max_extra_device_memory", one_or_many(kByteCount), "The same for GPU memory.")
      .optional("error", one_of(kErrorKindNames), "Every participating rank raises this.")
      .optional("message", kText, "A regular expression that every rank's error matches.")
      .optional("may_refuse", kFlag, "A refusal on every rank also passes.");
  tables[Table::fault]
      .required("rank", kRank, "The rank that gets the fault.")
      .required("action", one_of(Fault::kActions), "What happens.")
      .optional("at", one_of(Fault::kPoints), "The kind of call.")
      .optional("nth", either({integer(1), one_of(Words{"each"})}),
                "Which such call; each tries them all.")
      .optional("ms", integer(0), "The length of a delay.");
  with_failure(tables[Table::known_failure])
      .required("subject", kName, "reference, pytorch, or a file's stem.")
      .optional("backend", one_of(KnownFailure::kBackends), "Only under this backend.")
      .required("step", integer(1), "Where it must fail, counted from 1.")
      .optional("path", one_or_many(kText), "A glob that covers all that is wrong.");
  with_heading(tables[Table::program_scenario], "Seconds for one start of the program.")
      .required("program", definition("program"), "A training command that must resume.")
      .optional("known_failure", list_of(definition("program_failure")),
                "Failures that are recorded.");
  const Type words =
      with(list_of({{"type", Words{"string", "number", "boolean"}}}), {{"minItems", 1}});
  tables[Table::program]
      .required("command", words, "Its words; {out} names the folder for its checkpoints.")
      .optional("again", words, "The command that resumes, if it is another.")
      .optional("power_cut", kFlag, "Also try what a power cut leaves.");
  with_failure(tables[Table::program_failure])
      .required("case", one_or_many(one_of(Program::kCases)), "Which cases must fail.")
      .optional("message", kText, "For a wrong result: a regular expression that it matches.");
  return tables;
}

const Keys& table_keys(Table table) {
  static const std::map<Table, Keys> tables = make_tables();
  return tables.at(table);
}

Keys step_keys(Operation operation) {
  const OperationInfo& info = info_of(operation);
  Keys keys;
  std::visit([&](auto& each) { each.describe(keys); }, operation);
  return keys.required("op", one_of(Words{info.name}), info.description)
      .optional("expect", definition("expect"), "What must hold, beyond the contract.")
      .optional("fault", definition("fault"), "What goes wrong on one rank.")
      .optional("options", map_of(kAnyTable), "By subject: passed to it as they are.")
      .optional("measure", kText, "The name under which bench times the step.")
      .optional("busy_stream", kFlag, "Keep another CUDA stream busy during the call.");
}

Type has_key(const std::string& key) {
  return {{"required", Words{key}}};
}

Type step_type() {
  // If the matrix chooses the operation, the other keys cannot be checked.
  std::vector<Type> variants = {
      with(kAnyTable, with(has_key("op"), {{"properties", {{"op", definition("matrix_value")}}}}))};
  for (const Operation& each : scenario_operations()) variants.push_back(step_keys(each).schema());
  return either(variants);
}

// The schema of a node of a state. A table is a plain dict unless it has the first key of one of
// the special forms.
Type node_type() {
  const Type pair = with(list_of(kNode), {{"minItems", 2}, {"maxItems", 2}});
  const Type hex = with(kText, {{"pattern", "^([0-9a-fA-F]{2})*$"}});
  const std::vector<Keys> forms = {
      table_keys(Table::tensor),
      table_keys(Table::shapes_from),
      table_keys(Table::repeat),
      Keys().required("tuple", list_of(kNode), "A tuple."),
      Keys().required("per_rank", list_of(kNode), "A different node on each member."),
      Keys().required("dict", list_of(pair), "A dict as pairs."),
      Keys().required("tied", kText, "The same tensor as at this path."),
      Keys().required("none", Type{{"enum", Type::array({true})}}, "None."),
      Keys().required("bytes", hex, "Bytes, in hex.")};
  std::vector<Type> choices = {Type{{"type", Words{"boolean", "number", "string"}}},
                               Type{{"type", "array"}, {"items", kNode}}};
  std::vector<Type> special;
  for (const Keys& form : forms) {
    choices.push_back(form.schema());
    special.push_back(has_key(form.names()[0]));
  }
  choices.push_back(with(kAnyTable, {{"additionalProperties", kNode}, {"not", either(special)}}));
  return either(choices);
}

Type scenario_type() {
  Type schema =
      either({table_keys(Table::scenario).schema(), table_keys(Table::program_scenario).schema()});
  schema["$schema"] = "http://json-schema.org/draft-04/schema#";
  schema["title"] = "shardproof scenario";
  Type is_no_delay;
  is_no_delay["properties"]["action"]["not"] = one_of(Words{"delay"});
  schema["definitions"] = {
      {"matrix_value", with(kText, {{"pattern", R"(\$\{[^}]*\})"}})},
      {"node", node_type()},
      {"step", step_type()},
      {"shard", table_keys(Table::shard).schema()},
      {"submesh", table_keys(Table::submesh).schema()},
      {"job", table_keys(Table::job).schema()},
      {"expect", table_keys(Table::expect).schema()},
      {"fault", with(table_keys(Table::fault).schema(), either({has_key("ms"), is_no_delay}))},
      {"program", table_keys(Table::program).schema()},
      {"program_failure", table_keys(Table::program_failure).schema()},
      {"known_failure", table_keys(Table::known_failure).schema()}};
  return schema;
}

}  // namespace
}  // namespace grammar

const std::vector<std::string>& keys_of(Table table) {
  return grammar::table_keys(table).names();
}

const std::vector<std::string>& keys_of(const Operation& operation) {
  static const std::vector<grammar::Keys> by_index = [] {
    std::vector<grammar::Keys> all;
    for (const Operation& each : one_of_each<Operation>()) all.push_back(grammar::step_keys(each));
    return all;
  }();
  return by_index[operation.index()].names();
}

const std::vector<Operation>& scenario_operations() {
  static const std::vector<Operation> operations = [] {
    std::vector<Operation> all = one_of_each<Operation>();
    std::erase_if(all,
                  [](const Operation& each) { return std::holds_alternative<op::Nothing>(each); });
    return all;
  }();
  return operations;
}

std::string json_schema() {
  return grammar::scenario_type().dump();
}

}  // namespace harness
