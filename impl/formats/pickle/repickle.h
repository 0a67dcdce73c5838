// Copies a Python object out of one pickle and into another without interpreting it. This is how a
// load and a later save preserve the objects that a state has no type for, its Opaque leaves.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/pickle/pickle_reader.h"
#include "formats/pickle/pickle_writer.h"
#include "shardproof/tree.h"

namespace shardproof::detail {

// Returns the bytes of the storage that a pickle refers to by that name.
using ReadStorage = std::function<std::string(std::string_view name)>;

// Makes a pickle of its own of `value`, which belongs to `pickle`. Objects that were pickled alike
// give equal results, whatever surrounded them. Throws Error: `corrupt`, or `unsupported` if the
// value is nested too deep or the pickle has side effects that the copy would lose.
Opaque extract_opaque(Pickle& pickle, const PyValue& value, const ReadStorage& read_storage);

// Pushes the object, with its storages renumbered to start at `first_storage`. Throws Error
// (unsupported) if it is not something that `extract_opaque` could have returned.
void write_opaque(PickleWriter& out, const Opaque& opaque, size_t first_storage);

// The class of a value, as Python would name it: "builtins.int", "collections.Counter".
std::string python_type(const PyValue& value);

}  // namespace shardproof::detail
