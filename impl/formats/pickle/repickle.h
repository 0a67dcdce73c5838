// Cuts a Python object out of one pickle and puts it into another, without knowing what it means.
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

// `value` is a part of `pickle`. Objects that were pickled alike give equal results, whatever
// surrounded them. Throws Error: `corrupt`, or `unsupported` if it is nested too deep or cannot be
// told apart from the rest.
Opaque capture(Pickle& pickle, const PyValue& value, const ReadStorage& read_storage);

// Pushes the object, with its storages numbered from `first_storage`. Throws Error (unsupported)
// if it is not what `capture` could have returned.
void embed(PickleWriter& out, const Opaque& opaque, size_t first_storage);

// The class of a value, as Python would name it: "builtins.int", "collections.Counter".
std::string python_type(const PyValue& value);

}  // namespace shardproof::detail
