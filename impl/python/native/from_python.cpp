// Builds a State from a Python object.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "layout/box.h"
#include "plan/tree_spec.h"
#include "python/native/python_state.h"

namespace shardproof::python {
namespace {

using detail::LinkedPath;

std::optional<int64_t> exact_integer(py::handle object) {
  if (!PyLong_CheckExact(object.ptr())) return std::nullopt;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

// Returns nothing for a str that has no UTF-8, because of a lone surrogate.
std::optional<std::string> text_of(py::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes != nullptr) return std::string(bytes, size);
  PyErr_Clear();
  return std::nullopt;
}

std::optional<Key> key_of(py::handle object) {
  if (PyUnicode_Check(object.ptr())) return text_of(object);
  return exact_integer(object);
}

std::optional<State> scalar_of(py::handle object) {
  PyObject* const raw = object.ptr();
  if (object.is_none()) return None{};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBytes_CheckExact(raw)) return Bytes{object.cast<std::string>()};
  if (const std::optional<int64_t> number = exact_integer(object)) return *number;
  if (!PyUnicode_CheckExact(raw)) return std::nullopt;
  if (std::optional<std::string> text = text_of(object)) return std::move(*text);
  return std::nullopt;
}

// `kind` is as Leaves.mesh_placement names it.
Placement placement_of(const std::string& kind, int dim, int64_t factor) {
  if (kind == "shard") return placement::Shard{dim};
  if (kind == "strided") return placement::Strided{dim, factor};
  return kind == "partial" ? Placement(placement::Partial{}) : Placement(placement::Replicate{});
}

}  // namespace

class PythonState::Reader {
 public:
  Reader(PythonState& result, bool is_template)
      : result_(result), leaves_(result.leaves_), is_template_(is_template) {}

  State read(py::handle object, const LinkedPath& path) {
    try {
      if (THPVariable_CheckExact(object.ptr())) return Tensor(THPVariable_Unpack(object.ptr()));
      if (++depth_ > detail::kMaxDepth) {
        throw Error(ErrorKind::unsupported, "it is nested too deeply, or holds itself");
      }
      State state = read_other(object, path);
      --depth_;
      return state;
    } catch (...) {
      if (!std::exchange(has_failed_, true)) leaves_.attr("failed_at") = detail::quoted(path);
      throw;
    }
  }

 private:
  // The DTensors with one mesh and equal placements.
  struct Arrangement {
    py::object mesh;
    py::tuple placements;              // Those of the spec, and its order of sharding.
    std::optional<MeshPlacement> own;  // Absent if this rank is not in the mesh.
    std::optional<ShardedTensor> latest;
  };

  State read_other(py::handle object, const LinkedPath& path) {
    PyObject* const raw = object.ptr();
    if (py::type::handle_of(object).is(dtensor_)) return read_dtensor(object);
    if (PyDict_CheckExact(raw)) return read_mapping(object, path);
    if (PyList_Check(raw)) return read_sequence<List>(object, path);
    if (PyTuple_CheckExact(raw)) return read_sequence<Tuple>(object, path);
    if (std::optional<State> scalar = scalar_of(object)) return std::move(*scalar);
    if (THPVariable_Check(raw)) return read_subclass(object);
    if (const py::object cell =
            is_in_stateful_ ? py::object(py::none()) : leaves_.attr("cell_of")(object);
        !cell.is_none()) {
      is_in_stateful_ = true;
      State state = read_mapping(py::list(cell)[0], path);
      is_in_stateful_ = false;
      return state;
    }
    return py::isinstance(object, mapping_) ? read_mapping(object, path) : opaque(object);
  }

  template <class Sequence>
  State read_sequence(py::handle object, const LinkedPath& path) {
    Sequence items;
    items.reserve(py::len(object));
    for (const py::handle item : object) {
      const Key key(static_cast<int64_t>(items.size()));
      items.push_back(read(item, path.child(key)));
    }
    return items;
  }

  State read_mapping(py::handle object, const LinkedPath& path) {
    // The copy is a dict in the mapping's own order, which no other code can change meanwhile.
    const py::dict entries = py::type::of(py::dict())(object);
    Dict dict;
    dict.reserve(entries.size());
    for (const auto& entry : entries) {
      std::optional<Key> key = key_of(entry.first);
      if (!key) return opaque(object);
      dict.emplace_back(std::move(*key), None{});
    }
    for (auto next = dict.begin(); const auto& entry : entries) {
      next->second = read(entry.second, path.child(next->first));
      ++next;
    }
    return dict;
  }

  State opaque(py::handle object) const {
    if (is_template_) return Opaque{Py_TYPE(object.ptr())->tp_name};
    using Parts = std::tuple<std::string, std::string, std::vector<std::string>>;
    auto [type, pickle, storages] = leaves_.attr("pickled")(object).cast<Parts>();
    return Opaque{std::move(type), std::move(pickle), std::move(storages)};
  }

  at::Tensor plain(const py::object& tensor) const {
    if (THPVariable_CheckExact(tensor.ptr())) return THPVariable_Unpack(tensor.ptr());
    return THPVariable_Unpack(leaves_.attr("plain")(tensor).ptr());
  }

  State read_subclass(py::handle object) {
    if (!dtensor_.is_none() && py::isinstance(object, dtensor_)) return read_dtensor(object);
    const py::object listed = leaves_.attr("shards_of")(object);
    if (listed.is_none()) return Tensor(plain(py::reinterpret_borrow<py::object>(object)));
    using Numbers = std::vector<int64_t>;
    using Shards = std::vector<std::pair<Numbers, py::object>>;
    const auto [shape, sample, locals] = listed.cast<std::tuple<Numbers, py::object, Shards>>();
    std::vector<std::pair<Shape, at::Tensor>> shards;
    shards.reserve(locals.size());
    for (const auto& [offset, local] : locals) shards.emplace_back(offset, plain(local));
    return from_shards(object, shards, shape, plain(sample));
  }

  // `sample` has the dtype and the device. An object that occurs twice gives tied tensors, even
  // where it has no shards.
  State from_shards(py::handle object, const std::vector<std::pair<Shape, at::Tensor>>& shards,
                    const Shape& shape, const at::Tensor& sample) {
    const ShardedTensor tensor =
        ShardedTensor::from_shards(shards, shape, sample.scalar_type(), sample.device());
    const auto kept = py::reinterpret_borrow<py::object>(object);
    return listed_.try_emplace(object.ptr(), kept, tensor).first->second.second;
  }

  Arrangement& arrangement_of(const py::object& spec) {
    const py::object mesh = spec.attr(mesh_name_);
    const py::tuple placements =
        py::make_tuple(spec.attr(placements_name_), py::getattr(spec, order_name_, py::none()));
    const auto known = std::ranges::find_if(arrangements_, [&](const Arrangement& each) {
      return each.mesh.is(mesh) && each.placements.equal(placements);
    });
    if (known != arrangements_.end()) return *known;
    Arrangement made{mesh, placements};
    if (const py::object found = leaves_.attr("mesh_placement")(spec); !found.is_none()) {
      using Numbers = std::vector<int64_t>;
      using Placements = std::vector<std::tuple<std::string, int, int64_t>>;
      const auto [named, sizes, coordinate] =
          found.cast<std::tuple<Placements, Numbers, Numbers>>();
      MeshPlacement& own = made.own.emplace(MeshPlacement{{}, {sizes, coordinate}});
      for (const auto& each : named) own.placements.push_back(std::apply(placement_of, each));
    }
    return arrangements_.emplace_back(std::move(made));
  }

  State read_dtensor(py::handle object) {
    const at::Tensor& outer = THPVariable_Unpack(object.ptr());
    at::Tensor local = plain(object.attr(local_name_));
    Arrangement& arrangement = arrangement_of(object.attr(spec_name_));
    if (!arrangement.own) return from_shards(object, {}, outer.sizes().vec(), local);
    if (is_template_ && !outer.is_inference() && !local.is_inference()) {
      result_.wrappers_.push_back({outer, local, static_cast<uint32_t>(local._version())});
    }
    std::optional<ShardedTensor>& latest = arrangement.latest;
    if (latest && outer.sizes() == at::IntArrayRef(latest->shape) &&
        local.sizes() == latest->shards[0].data.sizes() && local.scalar_type() == latest->dtype &&
        local.device() == latest->device) {
      latest->shards[0].data = std::move(local);
      return *latest;
    }
    const Shape shape = outer.sizes().vec();
    const auto& [placements, position] = *arrangement.own;
    if (local.numel() == 0) {  // PyTorch gives an empty shard various shapes.
      const Shape wanted = mesh_layout(shape, placements, position).local_shape;
      if (detail::volume(wanted) == 0 && local.sizes() != at::IntArrayRef(wanted)) {
        local = local.detach().view(wanted);
      }
    }
    return latest.emplace(ShardedTensor::on_mesh(std::move(local), shape, placements, position));
  }

  PythonState& result_;
  const py::object& leaves_;
  bool is_template_;
  bool is_in_stateful_ = false;
  bool has_failed_ = false;
  int depth_ = 0;
  const py::object dtensor_ = leaves_.attr("dtensor");
  const py::object mapping_ = py::module_::import("collections.abc").attr("Mapping");
  const py::str local_name_ = interned("_local_tensor");
  const py::str spec_name_ = interned("_spec");
  const py::str mesh_name_ = interned("mesh");
  const py::str placements_name_ = interned("placements");
  const py::str order_name_ = interned("shard_order");
  std::vector<Arrangement> arrangements_;
  // Each object is kept alive, so that no other gets its address.
  std::unordered_map<PyObject*, std::pair<py::object, ShardedTensor>> listed_;

  // Python finds an attribute faster by such a name.
  static py::str interned(const char* name) {
    return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name));
  }
};

PythonState::PythonState(py::object root, py::object leaves, bool is_template)
    : root_(std::move(root)), leaves_(std::move(leaves)) {
  state = Reader(*this, is_template).read(root_, {});
}

void PythonState::count_wrappers_as_modified() const {
  for (const auto& [outer, local, version] : wrappers_) {
    if (local._version() != version) outer.unsafeGetTensorImpl()->bump_version();
  }
}

}  // namespace shardproof::python
