// Reads any view as row-major bytes on the host, through a bounded buffer where it has to.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tensor/memory.h"

namespace shardproof::detail {

class HostStaging {
 public:
  // Calls `consume` with consecutive runs of the view's values. A run is valid only during the
  // call. From a device, the next run is copied meanwhile, and `consume` must not use a device.
  void stream(const View& view, const std::function<void(std::string_view)>& consume);

  // The CRC32 of those bytes.
  uint32_t checksum(const View& view);

 private:
  Buffer buffer_;
};

}  // namespace shardproof::detail
