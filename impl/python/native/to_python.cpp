// Makes Python objects of a State, or updates the one that it was made from.
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>

#include "plan/tree_spec.h"
#include "python/native/python_state.h"

namespace shardproof::python {
namespace {

using detail::for_each_child;
using detail::LinkedPath;
using detail::sequence_of;

py::object owned(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

// As pickle does, this lets a lone surrogate through.
py::object str_of(const std::string& text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogatepass"));
}

py::object object_of(const Key& key) {
  const auto* number = std::get_if<int64_t>(&key);
  return number ? py::int_(*number) : str_of(std::get<std::string>(key));
}

py::tuple tuple_of(const LinkedPath& path) {
  py::list keys;
  for (const Key& key : path.to_path()) keys.append(object_of(key));
  return {keys};
}

py::list locals_of(const ShardedTensor& tensor) {
  py::list locals;
  for (const Shard& shard : tensor.shards) locals.append(owned(THPVariable_Wrap(shard.data)));
  return locals;
}

class ObjectMaker {
 public:
  explicit ObjectMaker(const py::object& leaves) : leaves_(leaves) {}

  py::object make(const State& node, const LinkedPath& path) {
    if (const auto* tensor = node.get_if<Tensor>()) return owned(THPVariable_Wrap(tensor->data));
    if (const auto* tensor = node.get_if<ShardedTensor>()) {
      py::object& made = sharded_[tensor->identity.get()];
      if (!made) made = leaves_.attr("sharded_at")(tuple_of(path), locals_of(*tensor));
      return made;
    }
    if (const auto* dict = node.get_if<Dict>()) {
      py::dict made;
      for (const auto& [key, child] : *dict) made[object_of(key)] = make(child, path.child(key));
      return made;
    }
    if (sequence_of(node) == nullptr) return make_value(node);
    py::list items;
    for_each_child(node, [&](const Key& key, const State& child) {
      items.append(make(child, path.child(key)));
    });
    return node.get_if<Tuple>() ? py::object(py::tuple(items)) : py::object(items);
  }

 private:
  py::object make_value(const State& node) const {
    if (const auto* flag = node.get_if<bool>()) return py::bool_(*flag);
    if (const auto* number = node.get_if<int64_t>()) return py::int_(*number);
    if (const auto* number = node.get_if<double>()) return py::float_(*number);
    if (const auto* text = node.get_if<std::string>()) return str_of(*text);
    if (const auto* bytes = node.get_if<Bytes>()) return py::bytes(bytes->data);
    const auto* opaque = node.get_if<Opaque>();
    if (opaque == nullptr) return py::none();
    py::list storages;
    for (const std::string& storage : opaque->storages) storages.append(py::bytes(storage));
    return leaves_.attr("unpickled")(py::bytes(opaque->pickle), storages);
  }

  const py::object& leaves_;
  std::unordered_map<const char*, py::object> sharded_;  // By identity.
};

// As detail::is_non_tensor_leaf.
bool is_value(const State& node) {
  if (const auto* items = sequence_of(node)) return std::ranges::all_of(*items, is_value);
  return !node.get_if<Tensor>() && !node.get_if<ShardedTensor>() && !node.get_if<Dict>();
}

// Whether a template's value has a part that was never pickled, and so has not been replaced.
bool is_left_as_it_was(const State& value) {
  if (const auto* items = sequence_of(value)) return std::ranges::any_of(*items, is_left_as_it_was);
  return value.get_if<Opaque>() && value.as<Opaque>().pickle.empty();
}

class Updater {
 public:
  explicit Updater(const py::object& leaves) : leaves_(leaves), maker_(leaves) {}

  // Returns the object that is to take this one's place, which is mostly itself.
  py::object update(const py::object& object, const State& node) {
    if (const auto* tensor = node.get_if<Tensor>()) {
      if (!was_materialised(object, tensor->data.device())) return object;
      return materialised(object, py::make_tuple(owned(THPVariable_Wrap(tensor->data))));
    }
    if (const auto* tensor = node.get_if<ShardedTensor>()) {
      return was_materialised(object, tensor->device) ? materialised(object, locals_of(*tensor))
                                                      : object;
    }
    if (!is_in_stateful_) {
      if (const py::object cell = leaves_.attr("known_cell_of")(object); !cell.is_none()) {
        is_in_stateful_ = true;
        const py::list slot(cell);
        slot[0] = update(slot[0], node);
        is_in_stateful_ = false;
        return object;
      }
    }
    if (is_value(node)) {
      if (is_left_as_it_was(node)) return object;
      return leaves_.attr("refilled")(object, maker_.make(node, {}));
    }
    if (node.get_if<Tuple>() == nullptr) {
      update_children(object, node);
      return object;
    }
    const py::list items(object);
    return update_children(items, node) ? py::object(py::tuple(items)) : object;
  }

 private:
  bool was_materialised(const py::object& object, at::Device now) const {
    if (now.is_meta()) return false;
    if (THPVariable_CheckExact(object.ptr()) || py::type::handle_of(object).is(dtensor_)) {
      return THPVariable_Unpack(object.ptr()).is_meta();
    }
    return leaves_.attr("is_meta")(object).cast<bool>();
  }

  py::object materialised(const py::object& object, const py::object& locals) const {
    return leaves_.attr("materialised")(object, locals);
  }

  // Returns whether any was replaced.
  bool update_children(const py::object& container, const State& node) {
    bool has_changed = false;
    for_each_child(node, [&](const Key& key, const State& child) {
      const py::object name = object_of(key);
      const py::object old = container[name];
      const py::object updated = update(old, child);
      if (updated.is(old)) return;
      container[name] = updated;
      has_changed = true;
    });
    return has_changed;
  }

  const py::object& leaves_;
  const py::object dtensor_ = leaves_.attr("dtensor");
  ObjectMaker maker_;
  bool is_in_stateful_ = false;
};

void add_sharded_paths(const State& node, const LinkedPath& path, py::list& paths) {
  if (node.get_if<ShardedTensor>()) paths.append(tuple_of(path));
  for_each_child(node, [&](const Key& key, const State& child) {
    add_sharded_paths(child, path.child(key), paths);
  });
}

}  // namespace

py::object PythonState::write_back() const {
  return Updater(leaves_).update(root_, state);
}

py::object to_python(const State& state, const py::object& leaves) {
  return ObjectMaker(leaves).make(state, {});
}

py::list sharded_paths(const State& state) {
  py::list paths;
  add_sharded_paths(state, {}, paths);
  return paths;
}

}  // namespace shardproof::python
