// Puts one global tensor together from the parts that the ranks hold.
#pragma once

#include <optional>

#include "model/effect.h"
#include "model/state.h"

namespace harness {

// A global rank, and that rank's view of a tensor.
struct Holder {
  int rank = 0;
  const Tensor* tensor = nullptr;
};

// The parts of one tensor across the ranks, grouped by the region that each covers. The holders'
// tensors must outlive the assembly.
class TensorAssembly {
 public:
  // Adds a refusal unless the holders agree on shape and dtype, are all meta or all real, and
  // together cover each element once, not counting replicas. `holders` must not be empty. `path`
  // names the tensor in the refusal's reason.
  TensorAssembly(std::string path, std::vector<Holder> holders, Refusals& refusals);

  // Adds a refusal if two ranks hold the same elements with different values.
  void compare_replicas(Refusals& refusals) const;

  // Returns a plain tensor with the whole value. Where several ranks hold a region, it takes the
  // data of rank `preferred`, or else of a rank in that `replica`, or else of the first holder. The
  // result is meaningless if the constructor added a refusal.
  Tensor whole(std::optional<int> preferred = {}, std::optional<int> replica = {}) const;

 private:
  // One distinct region, and all ranks that hold it.
  struct Tile {
    const Region* region;
    std::vector<Holder> holders;
  };

  // Returns false if the holders differ so much that their regions cannot be compared.
  bool check_agreement(Refusals& refusals) const;

  void check_tiling(const std::vector<Tile>& tiles, Refusals& refusals) const;

  std::string path_;
  std::vector<Holder> holders_;

  // The tiles of each term. Only a partial tensor has several.
  std::vector<std::vector<Tile>> terms_;
};

}  // namespace harness
