#include "device/built_in.h"

namespace shardproof::detail {

std::unique_ptr<Accelerator> make_built_in_accelerator() {
  return nullptr;
}

}  // namespace shardproof::detail
