// Reads the values of any view, on any device and with any strides, as row-major bytes on the host.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tensor/memory.h"

namespace shardproof::detail {

// Views that are not contiguous go through a bounded buffer, which is kept for later calls.
class HostReader {
 public:
  // Calls `consume` with consecutive runs of the view's values. A run is valid only during the
  // call. If the view is on a device, the next run is being copied meanwhile, and `consume` must
  // not use a device.
  void stream(const View& view, const std::function<void(std::string_view)>& consume);

  // Returns the CRC32 of the bytes that `stream` would produce.
  uint32_t checksum(const View& view);

 private:
  Buffer buffer_;
};

}  // namespace shardproof::detail
