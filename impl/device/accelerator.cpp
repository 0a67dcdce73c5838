#include "shardproof/accelerator.h"

#include <memory>
#include <utility>

#include "device/built_in.h"

namespace shardproof {
namespace {

std::unique_ptr<Accelerator>& chosen() {
  static std::unique_ptr<Accelerator> instance = detail::make_built_in_accelerator();
  return instance;
}

}  // namespace

Accelerator* accelerator() {
  return chosen().get();
}

void set_accelerator(std::unique_ptr<Accelerator> replacement) {
  chosen() = std::move(replacement);
}

}  // namespace shardproof
