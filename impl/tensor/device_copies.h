// Copies between a device and pageable host memory, through a ring of pinned buffers that each
// thread keeps. While the device copies one buffer, the host fills or empties another.
#pragma once

#include <functional>

#include "layout/view.h"

namespace shardproof::detail {

// Copies from the host to a device, converting as copy_values does. It has finished reading `from`
// when it returns, but the last copies may still be queued on the current stream.
void upload(const View& to, const View& from);

// Copies a device's view to the host in slabs, in row-major order, and calls `consume` with each
// slab's box and its copy. The copy keeps the view's `conj` and `neg`, and is valid only during the
// call. `consume` must not use a device.
void download(const View& from, const std::function<void(const Box&, const View&)>& consume);

}  // namespace shardproof::detail
