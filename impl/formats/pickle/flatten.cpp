#include "formats/pickle/flatten.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "formats/pickle/python_text.h"
#include "layout/box.h"

namespace shardproof::detail {
namespace {

using Type = PyValue::Type;

void check_object_depth(int depth) {
  if (depth <= 4 * kMaxDepth) return;
  throw Error(ErrorKind::unsupported,
              "it holds a value nested more than " + std::to_string(4 * kMaxDepth) + " deep");
}

bool is_dict_class(const PyValue& value) {
  return value.module() == "collections" &&
         (value.name() == "OrderedDict" || value.name() == "defaultdict" ||
          value.name() == "Counter");
}

// The keys and values that were set on an object, which has none if it was filled like a list.
PyValue::Items entries_of(const PyValue& object) {
  return object.members().empty() ? object.entries() : PyValue::Items();
}

// Answers `is_plain_value`, and remembers the answers, so that each value is walked once.
class PlainValues {
 public:
  explicit PlainValues(Pickle& pickle) : pickle_(pickle) {}

  bool contains(const PyValue& value, int depth) {
    pickle_.charge(1);
    check_object_depth(depth);
    if (value.type() <= Type::bytearray || value.type() == Type::global) return true;
    if (value.type() == Type::dict || value.type() == Type::persistent) return false;
    // The answer is "no" until it is known, which is right for a value that leads back to itself.
    const auto [known, is_new] = heights_.emplace(&value, kNotPlain);
    int& height = known->second;
    if (is_new) height = measure(value, depth);
    check_object_depth(depth + height);
    return height != kNotPlain;
  }

 private:
  static constexpr int kNotPlain = -1;

  // Returns how many levels lie below a plain value. They count at every place that shares it.
  int measure(const PyValue& value, int depth) {
    int height = 0;
    const auto is_plain = [&](const PyValue* part) {
      if (!contains(*part, depth + 1)) return false;
      const auto below = part->type() > Type::bytearray ? heights_.find(part) : heights_.end();
      height = std::max(height, 1 + (below == heights_.end() ? 0 : below->second));
      return true;
    };
    const auto all = [&](PyValue::Items items) { return std::ranges::all_of(items, is_plain); };
    bool plain = false;
    if (value.type() == Type::object) {
      plain = value.callable().type() == Type::global && !is_dict_class(value) &&
              entries_of(value).empty() && value.keywords().type() == Type::none &&
              all(value.arguments()) && all(value.members()) && is_plain(&value.state());
    } else {
      plain = all(value.type() <= Type::list ? value.items() : value.members());
    }
    return plain ? height : kNotPlain;
  }

  Pickle& pickle_;
  std::unordered_map<const PyValue*, int> heights_;
};

class Flattener {
 public:
  explicit Flattener(Pickle& pickle) : pickle_(pickle), plain_(pickle) {}

  std::vector<FlatLeaf> run(const std::optional<std::string>& root_key) {
    if (root_key) key_ = "." + *root_key;
    visit(pickle_.root());
    return std::move(leaves_);
  }

 private:
  std::string key() {
    pickle_.charge(std::ssize(key_));
    return key_.empty() ? "" : key_.substr(1);
  }

  template <class Action>
  void under(std::string_view name, const Action& action) {
    pickle_.charge(std::ssize(name) + 1);
    const size_t length = key_.size();
    key_.append(".").append(name);
    action();
    key_.resize(length);
  }

  void child(std::string_view name, const PyValue& value) {
    under(name, [&] { visit(value); });
  }

  void add(FlatLeaf leaf) {
    constexpr int64_t kLeafCost = 64;
    pickle_.charge(kLeafCost + (leaf.tensor ? std::ssize(leaf.tensor->storage) : 0));
    leaf.key = key();
    leaves_.push_back(std::move(leaf));
  }

  // A shared value is listed again at each place, since sharing does not change what it holds. But
  // one that lies on a cycle is listed only once.
  void visit(const PyValue& value) {
    if (plain_.contains(value, depth_)) return add({.value = &value});
    const auto [listed, is_new] = listed_at_.try_emplace(&value);
    if (!is_new) {
      ++back_references_;
      pickle_.charge(std::ssize(listed->second));
      return add({.same_as = listed->second});
    }
    listed->second = key();
    const size_t before = back_references_;
    ++depth_;
    enter(value);
    --depth_;
    if (back_references_ == before) listed_at_.erase(&value);
  }

  void enter(const PyValue& value) {
    switch (value.type()) {
      case Type::dict:
        return visit_entries(value.entries());
      case Type::object:
        return enter_object(value);
      case Type::persistent:
        return enter_reference(value);
      case Type::set:
      case Type::frozenset:
        return visit_items(value.members());
      default:
        return visit_items(value.items());
    }
  }

  // Items beyond the names are numbered.
  void visit_items(PyValue::Items items, std::initializer_list<const char*> names = {}) {
    for (size_t i = 0; i < items.size(); ++i) {
      child(i < names.size() ? names.begin()[i] : std::to_string(i), *items[i]);
    }
  }

  void visit_entries(PyValue::Items entries, std::optional<std::string_view> left_out = {}) {
    for (size_t i = 0; i < entries.size(); i += 2) {
      const PyValue& name = *entries[i];
      if (name.type() == Type::text) {
        if (name.text() != left_out) child(name.text(), *entries[i + 1]);
      } else if (plain_.contains(name, depth_)) {
        child(python_text(pickle_, name), *entries[i + 1]);
      } else {  // An optimizer's state has tensors as keys.
        under(std::to_string(i / 2), [&] { visit_items(entries.subspan(i, 2), {"key", "value"}); });
      }
    }
  }

  // A state is usually a dict of attributes, or a pair of such dicts if the class has __slots__.
  void visit_state(const PyValue& state, std::optional<std::string_view> left_out = {}) {
    const auto is_attributes = [](const PyValue* part) {
      return part->type() == Type::dict || part->type() == Type::none;
    };
    const PyValue* only = &state;
    const bool is_pair = state.type() == Type::tuple && state.items().size() == 2;
    const PyValue::Items parts = is_pair ? state.items() : PyValue::Items(&only, 1);
    if (!std::ranges::all_of(parts, is_attributes)) return child("__state__", state);
    for (const PyValue* part : parts) {
      if (part->type() == Type::dict) visit_entries(part->entries(), left_out);
    }
  }

  void enter_reference(const PyValue& value) {
    if (const std::optional<StorageReference> storage = storage_reference(value)) {
      const Shape size{storage->bytes / storage->dtype->size};
      return add({.tensor = StoredTensor{storage->dtype, std::string(storage->name), size, {1}}});
    }
    // The legacy format stores a module's class as ("module", class, its file, its source).
    const PyValue::Items id = value.items();
    const bool is_class =
        id.size() == 4 && id[0]->type() == Type::text && id[0]->text() == "module";
    is_class ? visit(*id[1]) : visit_items(id);
  }

  void enter_object(const PyValue& value) {
    const PyValue::Items arguments = value.arguments();
    const PyValue::Items entries = entries_of(value);
    std::optional<std::string_view> left_out;
    if (value.is_object("torch._tensor", "_rebuild_from_type_v2") && arguments.size() == 4) {
      enter_subclass(arguments);
    } else if (is_dict_class(value) || (!entries.empty() && arguments.empty())) {
      left_out = "_metadata";  // The versions of a state dict's modules, which no other format has.
      if (value.name() != "defaultdict" && !arguments.empty()) enter_dict_argument(*arguments[0]);
    } else if (!enter_tensor(value, arguments)) {
      // Meshes and placements cache their hash, which changes from one process to the next.
      if (value.module().starts_with("torch.distributed.")) left_out = "_hash";
      enter_call(value.callable(), arguments);
    }
    if (value.keywords().type() != Type::none) child("__kwargs__", value.keywords());
    visit_items(value.members());
    visit_entries(entries);
    visit_state(value.state(), left_out);
  }

  void enter_call(const PyValue& callable, PyValue::Items arguments) {
    child("__class__", callable);
    under("__args__", [&] { visit_items(arguments); });
  }

  // A Counter is made from a dict, and in Python 2 an OrderedDict from a list of pairs.
  void enter_dict_argument(const PyValue& argument) {
    if (argument.type() != Type::list) return visit(argument);
    for (const PyValue* pair : argument.items()) {
      if (pair->items().size() != 2) throw_corrupt("the pickle has a key without a value");
      visit_entries(pair->items());
    }
  }

  // The arguments are a function that rebuilds the tensor, its class, that function's arguments,
  // and the tensor's attributes. A wrapper, such as a DTensor, has its data in the attributes.
  void enter_subclass(PyValue::Items arguments) {
    const PyValue::Items inner = arguments[2]->items();
    if (arguments[0]->name() == "_rebuild_wrapper_subclass" && inner.size() >= 3) {
      visit_items(inner.first(3), {"__class__", "dtype", "shape"});
    } else if (!enter_tensor(*arguments[0], inner)) {
      enter_call(*arguments[0], inner);
    }
    visit_state(*arguments[3]);
  }

  // Returns false, having added nothing, unless `function` rebuilds a known kind of tensor.
  bool enter_tensor(const PyValue& function, PyValue::Items arguments) {
    if (function.module() != "torch._utils" || arguments.size() < 2) return false;
    const std::string_view name = function.name();
    if (name == "_rebuild_parameter" || name == "_rebuild_device_tensor_from_cpu_tensor") {
      visit(*arguments[0]);
      return true;
    }
    if (name == "_rebuild_parameter_with_state" && arguments.size() == 4) {
      visit(*arguments[0]);
      visit_state(*arguments[3]);
      return true;
    }
    if (name == "_rebuild_sparse_tensor") {
      child("layout", *arguments[0]);
      const PyValue::Items parts = arguments[1]->items();
      const bool is_compressed = parts.size() == 4 && !plain_.contains(*parts[2], depth_);
      is_compressed ? visit_items(parts, {"compressed_indices", "plain_indices", "values", "shape"})
                    : visit_items(parts, {"indices", "values", "shape", "is_coalesced"});
      return true;
    }
    return enter_strided_tensor(name, arguments);
  }

  bool enter_strided_tensor(std::string_view function, PyValue::Items arguments) {
    const std::optional<StorageReference> storage = storage_reference(*arguments[0]);
    if (!storage) return false;
    if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2") {
      add({.tensor = read_stored_tensor(storage->dtype, arguments, 6)});
      return true;
    }
    if (function == "_rebuild_tensor_v3" && arguments.size() >= 7) {
      const Dtype dtype = dtype_named(arguments[6]->name());
      if (dtype) add({.tensor = read_stored_tensor(dtype, arguments, 7)});
      return dtype != nullptr;
    }
    // The storages QUInt4x2Storage and QUInt2x4Storage have several elements in a byte.
    if (function != "_rebuild_qtensor" || arguments.size() < 5 ||
        arguments[0]->items()[1]->name().find('x') != std::string_view::npos) {
      return false;
    }
    under("int_repr", [&] {
      add({.tensor = read_stored_tensor(storage->dtype, arguments, arguments.size())});
    });
    visit_items(arguments[4]->items(), {"qscheme", "scale", "zero_point", "axis"});
    return true;
  }

  Pickle& pickle_;
  PlainValues plain_;
  std::string key_;  // With a dot before each part, the first included.
  int depth_ = 0;
  // The values that are being listed, and those that led back to such a value.
  std::unordered_map<const PyValue*, std::string> listed_at_;
  size_t back_references_ = 0;
  std::vector<FlatLeaf> leaves_;
};

Dtype element_type_of(std::string_view storage_class) {
  if (storage_class == "QInt8Storage") return dtype_named("int8");
  if (storage_class == "QInt32Storage") return dtype_named("int32");
  if (storage_class == "UntypedStorage" || storage_class.starts_with("QUInt")) return byte_dtype();
  return dtype_stored_in(storage_class);
}

}  // namespace

std::vector<FlatLeaf> flatten(Pickle& pickle, const std::optional<std::string>& root_key) {
  return Flattener(pickle).run(root_key);
}

bool is_plain_value(Pickle& pickle, const PyValue& value) {
  return PlainValues(pickle).contains(value, 0);
}

// The reference is ("storage", class, name, device, elements). The legacy format adds None, where
// PyTorch 0.4 and earlier could put a part of the storage.
std::optional<StorageReference> storage_reference(const PyValue& value) {
  if (value.type() != Type::persistent) return std::nullopt;
  const PyValue::Items id = value.items();
  if (id.empty() || id[0]->type() != Type::text || id[0]->text() != "storage") return std::nullopt;
  if (id.size() < 5) throw_corrupt("a storage lacks some of its fields");
  if (id.size() > 5 && id[5]->type() != Type::none) {
    throw Error(ErrorKind::unsupported, "it has storage views, as PyTorch 0.4 wrote them");
  }
  const Dtype dtype = element_type_of(id[1]->name());
  if (!dtype) {
    throw Error(ErrorKind::unsupported, "it has the unknown storage " + std::string(id[1]->name()));
  }
  const std::optional<int64_t> bytes = checked_bytes({id[4]->integer()}, dtype->size);
  if (!bytes) throw_corrupt("a storage has " + std::to_string(id[4]->integer()) + " elements");
  return StorageReference{id[2]->text(), dtype, *bytes};
}

}  // namespace shardproof::detail
