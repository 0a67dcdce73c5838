// Putting one tensor together from what the ranks hold of it.
#pragma once

#include <optional>

#include "model/effect.h"
#include "model/state.h"

namespace harness {

struct Holder {
  int rank = 0;
  const Tensor* tensor = nullptr;
};

class Assembly {
 public:
  // Adds a refusal unless the holders agree on shape and dtype, are all meta or all real, and tile
  // the tensor. `path` is for the reason.
  Assembly(std::string path, std::vector<Holder> holders, Refusals& refusals);

  // Adds a refusal if two ranks hold the same elements with different values.
  void compare_replicas(Refusals& refusals) const;

  // A plain tensor with the whole value. Of several holders of a region, it takes `preferred`, or
  // else one in the same `replica`, or else the first. Meaningless after a refusal.
  Tensor whole(std::optional<int> preferred = {}, std::optional<int> replica = {}) const;

 private:
  struct Tile {
    const Region* region;
    std::vector<Holder> holders;
  };

  bool check_agreement(Refusals& refusals) const;
  void check_tiling(const std::vector<Tile>& tiles, Refusals& refusals) const;

  std::string path_;
  std::vector<Holder> holders_;
  std::vector<std::vector<Tile>> terms_;
};

}  // namespace harness
