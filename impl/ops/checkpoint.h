// The public save, save_async, load and load_into, on a file system of the caller's choice. The
// public functions pass the real one, and tests a simulated one.
#pragma once

#include <cstdint>
#include <memory>

#include "checkpoint/index_stream.h"
#include "shardproof/checkpoint.h"
#include "storage/folder.h"

namespace shardproof::detail {

// Tests lower `window_chunks`, to give a small checkpoint the index of a large one.
void save_to(const State& state, const Folder& folder, const Group& group,
             const SaveOptions& options, int64_t window_chunks = kWindowChunks);

std::unique_ptr<AsyncSave> save_async_to(const State& state, const Folder& folder,
                                         const Group& group, const SaveOptions& options,
                                         int64_t window_chunks = kWindowChunks);

// Fills `destination`; or, if that is null, returns the whole checkpoint.
State load_from(State* destination, const Folder& folder, const Group& group,
                const LoadOptions& options);

}  // namespace shardproof::detail
