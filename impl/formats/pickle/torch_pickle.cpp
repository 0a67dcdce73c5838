#include "formats/pickle/torch_pickle.h"

#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "base/little_endian.h"
#include "layout/box.h"

namespace shardproof::detail {
namespace {

using Type = PyValue::Type;

constexpr std::string_view kTensorModule = "torch._utils";
constexpr std::string_view kTypedTensor = "_rebuild_tensor_v2";
constexpr std::string_view kUntypedTensor = "_rebuild_tensor_v3";

void write_tensor(PickleWriter& out, const StoredTensor& tensor) {
  const bool typed = !tensor.dtype->storage.empty();
  out.call(kTensorModule, typed ? kTypedTensor : kUntypedTensor, [&] {
    out.tuple([&] {
      out.text("storage");
      out.global(typed ? "torch" : "torch.storage",
                 typed ? tensor.dtype->storage : "UntypedStorage");
      out.text(tensor.storage);
      out.text("cpu");
      out.integer(volume(tensor.size) * (typed ? 1 : tensor.dtype->size));
    });
    out.op(Opcode::binpersid);
    out.integer(tensor.offset);
    out.integers(tensor.size);
    out.integers(tensor.stride);
    out.boolean(false);                             // requires_grad
    out.call("collections", "OrderedDict", [] {});  // Backward hooks.
    if (!typed) out.global("torch", tensor.dtype->name);
  });
}

void write_node(PickleWriter& out, const TreeSpec& tree, const std::vector<StoredTensor>& tensors,
                std::vector<std::string_view>& storages) {
  const auto write_children = [&] {
    for_each_child(tree, [&](const Key& key, const TreeSpec& child) {
      if (tree.get_if<TreeSpec::Dict>()) write_key(out, key);
      write_node(out, child, tensors, storages);
    });
  };
  if (const auto* ref = tree.get_if<TensorRef>()) {
    write_tensor(out, tensors[ref->id]);
  } else if (tree.get_if<TreeSpec::Dict>()) {
    out.dict(write_children);
  } else if (tree.get_if<TreeSpec::List>()) {
    out.list(write_children);
  } else if (tree.get_if<TreeSpec::Tuple>()) {
    out.tuple(write_children);
  } else if (const auto* flag = tree.get_if<bool>()) {
    out.boolean(*flag);
  } else if (const auto* integer = tree.get_if<int64_t>()) {
    out.integer(*integer);
  } else if (const auto* real = tree.get_if<double>()) {
    out.real(*real);
  } else if (const auto* text = tree.get_if<std::string>()) {
    out.text(*text);
  } else if (const auto* bytes = tree.get_if<Bytes>()) {
    out.bytes(bytes->data);
  } else if (const auto* opaque = tree.get_if<Opaque>()) {
    write_opaque(out, *opaque, tensors.size() + storages.size());
    storages.insert(storages.end(), opaque->storages.begin(), opaque->storages.end());
  } else {
    out.none();
  }
}

// Thrown when a value is too deep for a tree, or holds itself. `read_value` catches it, and makes
// the whole value one Opaque leaf.
struct TooDeep {};

std::string qualified_name(const PyValue& value) {
  return std::string(value.module()) + "." + std::string(value.name());
}

// The inverse of PickleWriter::bytes.
std::string latin1(std::string_view utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  for (ByteCursor in(utf8); !in.rest().empty();) {
    uint64_t code = in.number(1);
    if (code >= 0x80) {
      if ((code & 0xfe) != 0xc2) throw_corrupt("a bytes value has a character beyond Latin-1");
      code = (code & 3) << 6 | (in.number(1) & 0x3f);
    }
    bytes += static_cast<char>(code);
  }
  return bytes;
}

class ValueReader {
 public:
  ValueReader(Pickle& pickle, const ReadStorage& read_storage)
      : pickle_(pickle), read_storage_(read_storage) {}

  TreeSpec read(const PyValue& value, int depth) {
    if (depth > kMaxDepth) throw TooDeep{};
    pickle_.charge(sizeof(TreeSpec));
    switch (value.type()) {
      case Type::none:
        return None{};
      case Type::boolean:
        return value.boolean();
      case Type::integer:
        return value.integer();
      case Type::real:
        return value.real();
      case Type::text:
        return std::string(charged(value.text()));
      case Type::bytes:
        return Bytes{std::string(charged(value.bytes()))};
      case Type::tuple:
        return read_sequence<TreeSpec::Tuple>(value, depth);
      case Type::list:
        return read_sequence<TreeSpec::List>(value, depth);
      case Type::dict:
        return read_dict(value, value, depth);
      case Type::object:
        return read_object(value, depth);
      default:
        return opaque(value);
    }
  }

  std::vector<StoredTensor> take_tensors() { return std::move(tensors_); }

 private:
  TreeSpec opaque(const PyValue& value) { return extract_opaque(pickle_, value, read_storage_); }

  std::string_view charged(std::string_view chars) {
    pickle_.charge(std::ssize(chars));
    return chars;
  }

  template <class Sequence>
  TreeSpec read_sequence(const PyValue& value, int depth) {
    Sequence items;
    for (const PyValue* item : value.items()) items.push_back(read(*item, depth + 1));
    return items;
  }

  // `holder` is `value` itself, or the object that wraps it. It becomes an Opaque leaf if a key is
  // neither a string nor an integer.
  TreeSpec read_dict(const PyValue& value, const PyValue& holder, int depth) {
    const PyValue::Items entries = value.entries();
    for (size_t i = 0; i < entries.size(); i += 2) {
      const Type type = entries[i]->type();
      if (type != Type::integer && type != Type::text) return opaque(holder);
    }
    TreeSpec::Dict dict;
    KeyFinder finder(dict);
    for (size_t i = 0; i < entries.size(); i += 2) {
      Key key = entries[i]->type() == Type::integer ? Key(entries[i]->integer())
                                                    : Key(std::string(charged(entries[i]->text())));
      if (finder.find(key, dict.size()))
        throw_corrupt("a dict has " + quoted(Path{key}) + " twice");
      dict.emplace_back(std::move(key), read(*entries[i + 1], depth + 1));
    }
    return dict;
  }

  TreeSpec read_object(const PyValue& value, int depth) {
    const PyValue::Items arguments = value.arguments();
    const auto is = [&](std::string_view module, std::string_view name, size_t count) {
      return arguments.size() == count && value.is_object(module, name);
    };
    if (value.is_object(kTensorModule, kTypedTensor)) return read_tensor(arguments, true);
    if (value.is_object(kTensorModule, kUntypedTensor)) return read_tensor(arguments, false);
    if (is(kTensorModule, "_rebuild_parameter", 3)) return read(*arguments[0], depth + 1);
    if (is("collections", "OrderedDict", 0)) return read_dict(value, value, depth);
    if (is("collections", "Counter", 1)) return read_dict(*arguments[0], value, depth);
    if (is("torch", "Size", 1)) return read_sequence<TreeSpec::Tuple>(*arguments[0], depth);
    if (std::optional<std::string> bytes = read_bytes(value)) {
      charged(*bytes);
      return Bytes{std::move(*bytes)};
    }
    return opaque(value);
  }

  TreeSpec read_tensor(PyValue::Items arguments, bool typed) {
    const size_t required = typed ? 6 : 7;
    if (arguments.size() < required || arguments[0]->items().size() < 3) {
      throw_corrupt("a tensor lacks some of its fields");
    }
    const PyValue::Items storage = arguments[0]->items();
    const Dtype dtype = typed ? dtype_stored_in(storage[1]->name()) : read_dtype(*arguments[6]);
    if (!dtype) throw_corrupt("a tensor has the unknown storage " + qualified_name(*storage[1]));
    const std::string_view name = charged(storage[2]->text());
    return TensorRef{id_of(read_stored_tensor(dtype, arguments, required), name)};
  }

  // Equal views of one storage are tied, and get the same id.
  int id_of(StoredTensor tensor, std::string_view storage) {
    for (auto [seen, end] = by_storage_.equal_range(storage); seen != end; ++seen) {
      pickle_.charge(1);
      const StoredTensor& other = tensors_[seen->second];
      if (other.offset == tensor.offset && other.dtype == tensor.dtype &&
          other.size == tensor.size && other.stride == tensor.stride && other.conj == tensor.conj &&
          other.neg == tensor.neg) {
        return seen->second;
      }
    }
    const int id = static_cast<int>(tensors_.size());
    by_storage_.emplace(storage, id);
    tensors_.push_back(std::move(tensor));
    return id;
  }

  Pickle& pickle_;
  const ReadStorage& read_storage_;
  std::vector<StoredTensor> tensors_;
  std::unordered_multimap<std::string_view, int> by_storage_;
};

}  // namespace

void write_key(PickleWriter& out, const Key& key) {
  if (const auto* number = std::get_if<int64_t>(&key)) {
    out.integer(*number);
  } else {
    out.text(std::get<std::string>(key));
  }
}

std::vector<std::string_view> write_value(PickleWriter& out, const TreeSpec& tree,
                                          const std::vector<StoredTensor>& tensors) {
  std::vector<std::string_view> storages;
  write_node(out, tree, tensors, storages);
  return storages;
}

StoredValue read_value(Pickle& pickle, const PyValue& value, const ReadStorage& read_storage) {
  try {
    ValueReader reader(pickle, read_storage);
    return {reader.read(value, 0), reader.take_tensors()};
  } catch (const TooDeep&) {
    return {extract_opaque(pickle, value, read_storage)};
  }
}

StoredTensor read_stored_tensor(Dtype dtype, PyValue::Items arguments, size_t flags_at) {
  if (arguments.size() < 4 || arguments[0]->items().size() < 3) {
    throw_corrupt("a tensor lacks some of its fields");
  }
  StoredTensor tensor{dtype, std::string(arguments[0]->items()[2]->text()), arguments[2]->shape(),
                      arguments[3]->shape(), arguments[1]->integer()};
  if (tensor.stride.size() != tensor.size.size() || !checked_bytes(tensor.size, dtype->size)) {
    throw_corrupt("a tensor has shape " + to_text(tensor.size) + " and strides " +
                  to_text(tensor.stride));
  }
  if (arguments.size() > flags_at && arguments[flags_at]->type() == Type::dict) {
    const auto flag = [&](std::string_view name) {
      const PyValue* value = arguments[flags_at]->find(name);
      return value && value->boolean();
    };
    tensor.conj = flag("conj");
    tensor.neg = flag("neg");
  }
  return tensor;
}

std::optional<std::string> read_bytes(const PyValue& value) {
  if (value.type() == Type::bytes) return std::string(value.bytes());
  if (value.type() != Type::object) return std::nullopt;
  const PyValue::Items arguments = value.arguments();
  if (value.is_object("_codecs", "encode") && arguments.size() == 2 &&
      arguments[1]->text() == "latin1") {
    return latin1(arguments[0]->text());
  }
  const bool is_call =
      value.is_object("__builtin__", "bytes") || value.is_object("builtins", "bytes");
  if (is_call && arguments.empty()) return "";
  return std::nullopt;
}

Dtype read_dtype(const PyValue& value) {
  if (value.type() != Type::global || value.module() != "torch") {
    throw_corrupt("the pickle lacks a dtype where one belongs");
  }
  const Dtype dtype = dtype_named(value.name());
  if (!dtype) throw Error(ErrorKind::unsupported, qualified_name(value) + " is not a known dtype");
  return dtype;
}

}  // namespace shardproof::detail
