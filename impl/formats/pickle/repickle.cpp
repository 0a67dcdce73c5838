#include "formats/pickle/repickle.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "layout/dtype.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {

// Writes parsed values as a pickle again. Strings, numbers and globals are written out at each use,
// because whether Python shares equal ones is an accident. Every other shared value stays shared.
class Repickler {
 public:
  // Gives a storage's number in the output, from its name in the input.
  using NumberStorage = std::function<size_t(std::string_view name)>;

  Repickler(Pickle& source, PickleWriter& out, NumberStorage number_storage)
      : source_(source), out_(out), number_storage_(std::move(number_storage)) {}

  void run(const PyValue& root) {
    find_shared(root);
    write(root, 0);
  }

 private:
  using Type = PyValue::Type;

  static constexpr int64_t kValueCost = 32;
  static constexpr std::string_view kBuiltins = "__builtin__";  // As protocol 2 names the module.

  // Enforces the limits on size and depth. One level of Python objects takes several levels here:
  // the object, its state, and a container.
  void enter(int depth) {
    source_.charge(kValueCost);
    if (depth <= 4 * kMaxDepth) return;
    throw Error(ErrorKind::unsupported,
                "it holds a value nested more than " + std::to_string(4 * kMaxDepth) + " deep");
  }

  // Collects the values that need a slot in the memo. A tuple is made only after its items, so a
  // cycle through one is written twice. For that reason every value on a cycle counts as shared.
  void find_shared(const PyValue& value) {
    enter(static_cast<int>(path_.size()));
    if (value.type() < Type::bytearray || value.type() == Type::global) return;
    const bool is_storage = value.type() == Type::persistent;  // It is written out at each use.
    if (!is_storage && !seen_.insert(&value).second) {
      shared_.insert(&value);
      source_.charge(std::ssize(path_));
      shared_.insert(std::ranges::find(path_, &value), path_.end());
      return;
    }
    if (value.type() == Type::bytearray) return;
    path_.push_back(&value);
    for (const PyValue* item : is_storage ? value.items() : all(value)) find_shared(*item);
    path_.pop_back();
  }

  void write(const PyValue& value, int depth) {
    enter(depth);
    if (memo_get(value)) return;
    switch (value.type()) {
      case Type::none:
        return out_.none();
      case Type::boolean:
        return out_.boolean(value.boolean());
      case Type::integer:
        return out_.integer(value.integer());
      case Type::big_integer:
        return out_.big_integer(chars(value));
      case Type::real:
        return out_.real(value.real());
      case Type::text:
        return out_.text(chars(value));
      case Type::bytes:
        return out_.bytes(chars(value));
      case Type::bytearray:
        out_.call(kBuiltins, "bytearray", [&] { out_.bytes(chars(value)); });
        return finish_value(value);
      case Type::tuple:
        out_.tuple([&] { write_all(all(value), depth); });
        if (value.size_ > 0) finish_value(value);
        return;
      case Type::set:
      case Type::frozenset:
        out_.call(kBuiltins, value.type() == Type::set ? "set" : "frozenset", [&] {
          out_.op(Opcode::empty_list);
          fill(Type::list, all(value), depth);
        });
        return finish_value(value);
      case Type::list:
      case Type::dict:
        out_.op(value.type() == Type::list ? Opcode::empty_list : Opcode::empty_dict);
        finish_value(value);
        return fill(value.type(), value.type() == Type::list ? all(value) : value.entries(), depth);
      case Type::global:
        return write_global(value);
      case Type::object:
        return write_object(value, depth);
      case Type::persistent:
        return write_storage(value, depth);
    }
  }

  static PyValue::Items all(const PyValue& value) { return {value.items_, value.size_}; }

  std::string_view chars(const PyValue& value) {
    source_.charge(value.size_);
    return {value.chars_, value.size_};
  }

  bool memo_get(const PyValue& value) {
    const auto found = slots_.find(&value);
    if (found != slots_.end()) out_.memo_get(found->second);
    return found != slots_.end();
  }

  // Call this with the value on top of the stack, to memoize it if it is shared. If its own parts
  // led back to it, it was made there first, and that copy replaces this one.
  void finish_value(const PyValue& value) {
    if (slots_.contains(&value)) {
      out_.op(Opcode::pop);
      memo_get(value);
    } else if (shared_.contains(&value)) {
      slots_.emplace(&value, out_.memo_put());
    }
  }

  void write_all(PyValue::Items items, int depth) {
    for (const PyValue* item : items) write(*item, depth + 1);
  }

  void fill(Type as, PyValue::Items items, int depth) {
    if (items.empty()) return;
    out_.op(Opcode::mark);
    write_all(items, depth);
    out_.op(as == Type::list ? Opcode::appends : Opcode::setitems);
  }

  void write_global(const PyValue& value) {
    for (const std::string_view part : {value.module(), value.name()}) {
      source_.charge(std::ssize(part));
      if (part.find('\n') != std::string_view::npos) throw_corrupt("a Python name spans lines");
    }
    out_.global(value.module(), value.name());
  }

  void write_object(const PyValue& value, int depth) {
    const PyValue::Items parts = all(value);
    write_all(parts.first(PyValue::kKeywords + (value.made_by_ == Opcode::newobj_ex)), depth);
    out_.op(value.made_by_);
    const bool is_first = !slots_.contains(&value);
    finish_value(value);
    if (!is_first) return;
    fill(value.filled_as_,
         value.filled_as_ == Type::dict ? value.entries() : parts.subspan(PyValue::kObjectHead),
         depth);
    if (value.state().type() == Type::none) return;
    write(value.state(), depth + 1);
    out_.op(Opcode::build);
  }

  // torch.save identifies a storage by ("storage", class, name, device, size).
  void write_storage(const PyValue& value, int depth) {
    const PyValue::Items id = value.items();
    if (id.size() < 3) throw_corrupt("a storage lacks some of its fields");
    source_.charge(std::ssize(id[2]->text()));
    out_.tuple([&] {
      write_all(id.first(2), depth);
      out_.text(std::to_string(number_storage_(id[2]->text())));
      write_all(id.subspan(3), depth);
    });
    out_.op(Opcode::binpersid);
  }

  Pickle& source_;
  PickleWriter& out_;
  NumberStorage number_storage_;
  std::vector<const PyValue*> path_;
  std::unordered_set<const PyValue*> seen_;
  std::unordered_set<const PyValue*> shared_;
  std::unordered_map<const PyValue*, size_t> slots_;
};

namespace {

using Type = PyValue::Type;

std::string class_name(const PyValue& global) {
  const std::string name(global.name());
  if (global.module() != "__builtin__" && global.module() != "builtins") {
    return std::string(global.module()) + "." + name;
  }
  return "builtins." + (name == "xrange" ? "range" : name);
}

// Names a scalar's class from its numpy.dtype, whose argument is a letter and a size in bytes:
// "f8".
std::string numpy_scalar_type(const PyValue& dtype) {
  constexpr std::pair<char, std::string_view> kKinds[] = {
      {'f', "float"}, {'i', "int"}, {'u', "uint"}, {'c', "complex"}};
  const bool is_plain = dtype.is_object("numpy", "dtype") && !dtype.arguments().empty() &&
                        dtype.arguments()[0]->type() == Type::text;
  const std::string_view code = is_plain ? dtype.arguments()[0]->text() : "";
  if (code == "b1") return "numpy.bool";
  for (const auto& [letter, kind] : kKinds) {
    if (!code.starts_with(letter)) continue;
    uint8_t bytes = 0;
    std::from_chars(code.data() + 1, code.data() + code.size(), bytes);
    return "numpy." + std::string(kind) + std::to_string(8 * bytes);
  }
  return "numpy.generic";
}

// Most objects are made by calling their class. For those that a helper function makes, this names
// the class and not the function.
std::string object_type(const PyValue& value) {
  if (value.name().empty()) return "builtins.object";
  const PyValue::Items arguments = value.arguments();
  const bool is_numpy = value.module().starts_with("numpy");
  if (!arguments.empty() && arguments[0]->type() == Type::global &&
      (value.name() == "_reconstructor" || (is_numpy && value.name() == "_reconstruct"))) {
    return class_name(*arguments[0]);
  }
  if (is_numpy && value.name() == "scalar" && !arguments.empty()) {
    return numpy_scalar_type(*arguments[0]);
  }
  if (value.is_object("_codecs", "encode")) return "builtins.bytes";
  if (value.module() == "torch._utils" && value.name().starts_with("_rebuild_")) {
    return "torch.Tensor";
  }
  return class_name(value);
}

}  // namespace

Opaque extract_opaque(Pickle& pickle, const PyValue& value, const ReadStorage& read_storage) {
  if (pickle.has_side_effects()) {
    throw Error(ErrorKind::unsupported, "it holds an object whose state is set by a separate call");
  }
  Opaque opaque{python_type(value)};
  std::unordered_map<std::string_view, size_t> numbers;
  PickleWriter out;
  Repickler(pickle, out, [&](std::string_view name) {
    if (!read_storage) throw_corrupt("the pickle refers to a storage where there can be none");
    const auto [entry, added] = numbers.emplace(name, numbers.size());
    if (added) opaque.storages.push_back(read_storage(name));
    return entry->second;
  }).run(value);
  opaque.pickle = out.finish();
  return opaque;
}

void write_opaque(PickleWriter& out, const Opaque& opaque, size_t first_storage) {
  try {
    Pickle pickle(opaque.pickle);
    if (pickle.has_side_effects()) throw_corrupt("its state is set by a separate call");
    Repickler(pickle, out, [&](std::string_view name) {
      size_t number = opaque.storages.size();
      std::from_chars(name.data(), name.data() + name.size(), number);
      if (number >= opaque.storages.size()) throw_corrupt("it lacks one of its storages");
      return first_storage + number;
    }).run(pickle.root());
  } catch (const Error& error) {
    throw Error(ErrorKind::unsupported,
                "an opaque " + opaque.type + " cannot be saved: " + error.what());
  }
}

std::string python_type(const PyValue& value) {
  switch (value.type()) {
    case Type::none:
      return "builtins.NoneType";
    case Type::boolean:
      return "builtins.bool";
    case Type::integer:
    case Type::big_integer:
      return "builtins.int";
    case Type::real:
      return "builtins.float";
    case Type::text:
      return "builtins.str";
    case Type::bytes:
      return "builtins.bytes";
    case Type::bytearray:
      return "builtins.bytearray";
    case Type::tuple:
      return "builtins.tuple";
    case Type::list:
      return "builtins.list";
    case Type::dict:
      return "builtins.dict";
    case Type::set:
      return "builtins.set";
    case Type::frozenset:
      return "builtins.frozenset";
    case Type::global:
      return value.module() == "torch" && dtype_named(value.name()) ? "torch.dtype"
                                                                    : "builtins.type";
    case Type::object:
      return object_type(value);
    case Type::persistent:
      break;
  }
  return "torch.storage.TypedStorage";
}

}  // namespace shardproof::detail
