// Converts between Python's state dicts and State. Tensors share their memory with the originals.
//
// Dicts, lists, tuples, scalars, tensors and DTensors are handled here, since a state may have
// many thousands. For anything else this calls `leaves`, an object of the Python class Leaves. All
// functions need the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <vector>

#include "shardproof/state.h"

namespace shardproof::python {

namespace py = pybind11;

// A Python object, and the State that stands for it during one operation.
class PythonState {
 public:
  // A template's non-tensor leaves are about to be replaced, so they are not pickled. If this
  // throws, it has set `leaves.failed_at` to the leaf's path.
  PythonState(py::object root, py::object leaves, bool is_template);

  State state;

  // Gives the object what an operation has replaced in `state`: non-tensor leaves and meta tensors.
  // Returns the root, which is new only if it cannot change in place.
  py::object write_back() const;

  // A DTensor has a version counter apart from its local tensor's. This advances it wherever that
  // one has advanced.
  void count_wrappers_as_modified() const;

 private:
  class Reader;

  struct Wrapper {
    at::Tensor outer;
    at::Tensor local;
    uint32_t version;  // Of `local`, at the start.
  };

  py::object root_;
  py::object leaves_;
  std::vector<Wrapper> wrappers_;
};

// Makes a new object of a state. `leaves.sharded_at` makes its sharded tensors.
py::object to_python(const State& state, const py::object& leaves);

// Returns the path of each sharded tensor, as a tuple of keys.
py::list sharded_paths(const State& state);

}  // namespace shardproof::python
