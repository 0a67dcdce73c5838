// Copies between a device and ordinary host memory, through a ring of pinned buffers that each
// thread keeps. While one buffer is on the bus, the host fills or empties another.
#pragma once

#include <functional>

#include "layout/view.h"

namespace shardproof::detail {

// As copy_values. It has finished with `from` when it returns, but the last slabs may still be on
// their way, ordered by the current stream.
void upload(const View& to, const View& from);

// Calls `consume` with each slab of the view in row-major order, and with its copy on the host,
// which keeps `conj` and `neg` and is valid during the call. `consume` must not use a device.
void download(const View& from, const std::function<void(const Box&, const View&)>& consume);

}  // namespace shardproof::detail
