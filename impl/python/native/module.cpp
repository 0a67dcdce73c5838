// The extension module shardproof_torch._native: the library's operations, called without the GIL.
// _native.pyi gives their signatures.
#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "python/native/python_state.h"
#include "shardproof/accelerator.h"
#include "shardproof/checkpoint.h"
#include "shardproof/transfer.h"
#include "transport/collective.h"

namespace shardproof::python {
namespace {

using Unlocked = py::call_guard<py::gil_scoped_release>;
using Ranks = std::vector<int>;
using DevicePairs = std::vector<std::pair<at::Device, at::Device>>;

// A new state, which is not yet a Python object.
struct Result {
  State state;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 gives the signature.
void raise_in_python(std::exception_ptr exception) {
  try {
    if (exception) std::rethrow_exception(exception);
  } catch (const Error& error) {
    const py::object raised = py::module_::import("shardproof_torch.errors")
                                  .attr("error_of")(name(error.kind()), py::bytes(error.what()));
    PyErr_SetObject(py::type::handle_of(raised).ptr(), raised.ptr());
  }
}

ErrorKind kind_named(const std::string& wanted) {
  auto kind = ErrorKind::missing_key;
  while (kind != ErrorKind::timeout && name(kind) != wanted) {
    kind = static_cast<ErrorKind>(static_cast<int>(kind) + 1);
  }
  return kind;
}

// Makes a round in which a failure on any rank is thrown on all. Returns all ranks' notes, joined.
py::bytes agree(const Group& group, const std::string& call, const std::string& operation,
                const std::optional<std::pair<std::string, std::string>>& failure,
                const std::string& note) {
  std::string notes;
  {
    const py::gil_scoped_release unlocked;
    notes = detail::Collective(group.transport(), {call, operation})
                .all_reduce(
                    [&] {
                      if (failure) throw Error(kind_named(failure->first), failure->second);
                      return note;
                    },
                    [](std::string_view a, std::string_view b) { return std::string(a) += b; });
  }
  return notes;
}

void define_states(py::module_& module) {
  py::class_<PythonState>(module, "State", py::module_local())
      .def(py::init<py::object, py::object, bool>())
      .def("write_back", &PythonState::write_back)
      .def("count_wrappers_as_modified", &PythonState::count_wrappers_as_modified)
      .def("sharded_paths", [](const PythonState& self) { return sharded_paths(self.state); });
  py::class_<Result>(module, "Result", py::module_local())
      .def("to_python", [](const Result& self, const py::object& leaves) {
        return to_python(self.state, leaves);
      });
}

void define_groups(py::module_& module) {
  using std::chrono::milliseconds;
  py::class_<Group>(module, "Group", py::module_local())
      .def("set_timeout", &Group::set_timeout)
      .def("agree", &agree);
  module.def("has_gpus", [] { return accelerator() != nullptr && accelerator()->count() > 0; });
  module.def(
      "connect",
      [](bool nccl, const c10::intrusive_ptr<c10d::Store>& store, int rank, Ranks ranks,
         milliseconds timeout, const std::string& interface) {
        const GroupOptions options{.ranks = std::move(ranks), .timeout = timeout};
        return nccl ? Group::nccl(store, rank, options, interface)
                    : Group::gloo(store, rank, options, interface);
      },
      Unlocked());
}

void define_checkpoints(py::module_& module) {
  using Patterns = std::vector<std::string>;
  py::class_<AsyncSave>(module, "AsyncSave", py::module_local())
      .def("wait_on", &AsyncSave::wait_on, Unlocked());
  py::class_<SaveOptions>(module, "SaveOptions", py::module_local())
      .def(py::init([](std::optional<int> replicas_from, bool old_keys, Patterns keep_per_rank) {
        return SaveOptions{replicas_from, old_keys ? KeyRule::torch_2_3 : KeyRule::current,
                           std::move(keep_per_rank)};
      }));
  py::class_<LoadOptions>(module, "LoadOptions", py::module_local())
      .def(py::init<bool, bool, at::Device, bool>());
  module.def(
      "save",
      [](const PythonState& from, const std::string& folder, const Group& group,
         const SaveOptions& options) { save(from.state, folder, group, options); },
      Unlocked());
  module.def(
      "save_async",
      [](const PythonState& from, const std::string& folder, const Group& group,
         const SaveOptions& options) { return save_async(from.state, folder, group, options); },
      Unlocked());
  module.def(
      "load",
      [](const std::string& folder, const Group& group, const LoadOptions& options) {
        return Result{load(folder, group, options)};
      },
      Unlocked());
  module.def(
      "load_into",
      [](PythonState& into, const std::string& folder, const Group& group,
         const LoadOptions& options) { load_into(into.state, folder, group, options); },
      Unlocked());
}

void define_conversions(py::module_& module) {
  module.def(
      "gather",
      [](const PythonState& from, const Group& group, std::optional<Ranks> to, bool cpu_offload) {
        return Result{gather(from.state, group, {std::move(to), cpu_offload})};
      },
      Unlocked());
  module.def(
      "local", [](const PythonState& from) { return Result{local(from.state)}; }, Unlocked());
  module.def(
      "consolidate",
      [](const PythonState& from, int to, const Group& group) {
        return Result{consolidate(from.state, to, group)};
      },
      Unlocked());
}

void define_transfers(py::module_& module) {
  py::class_<MapLocation>(module, "MapLocation", py::module_local())
      .def(py::init<DevicePairs, std::optional<at::Device>>());
  py::class_<ReshardOptions>(module, "ReshardOptions", py::module_local())
      .def(py::init<Ranks, Ranks, std::optional<int>, bool, bool, at::Device>());
  module.def(
      "send",
      [](const PythonState& from, int dst, const Group& group) { send(from.state, dst, group); },
      Unlocked());
  module.def(
      "recv",
      [](int src, const Group& group, const PythonState* like, const MapLocation& map_location) {
        return Result{recv(src, group, {like ? &like->state : nullptr, map_location})};
      },
      Unlocked());
  module.def(
      "recv_into",
      [](PythonState& into, int src, const Group& group, at::Device device) {
        recv_into(into.state, src, group, {device});
      },
      Unlocked());
  module.def(
      "broadcast",
      [](const PythonState& from, int src, const Group& group, const MapLocation& map_location) {
        return Result{broadcast(from.state, src, group, map_location)};
      },
      Unlocked());
  module.def(
      "broadcast_into",
      [](const PythonState& from, PythonState& into, int src, const Group& group,
         at::Device device) { broadcast_into(from.state, into.state, src, group, {device}); },
      Unlocked());
  module.def(
      "reshard",
      [](const PythonState& from, PythonState& into, const Group& group,
         const ReshardOptions& options) { reshard(from.state, into.state, group, options); },
      Unlocked());
}

}  // namespace
}  // namespace shardproof::python

PYBIND11_MODULE(_native, module) {
  using namespace shardproof::python;
  py::register_local_exception_translator(raise_in_python);
  define_states(module);
  define_groups(module);
  define_checkpoints(module);
  define_conversions(module);
  define_transfers(module);
}
