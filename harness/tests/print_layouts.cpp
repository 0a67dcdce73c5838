// Prints the model's shard arithmetic, for comparing it with PyTorch's. Each input line is
// {"shape", "mesh", "layout"}; each output line has every rank's local "shape" and its "elements",
// as row-major positions in the global tensor.
#include <iostream>
#include <nlohmann/json.hpp>

#include "model/sharding.h"
#include "scenario/notation.h"

int main() {
  using namespace harness;
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = nlohmann::json::parse(line);
    const auto shape = request.at("shape").get<Shape>();
    const auto mesh = request.at("mesh").get<Shape>();
    const Layout layout =
        parse_layout({.kind = TomlValue::Kind::text, .text = request.at("layout")});
    const Topology topology = Topology().changed(
        {.ranks = Bounded<1, limits::kRanks>{numel(mesh)}, .mesh = Located<Shape>{mesh}});
    nlohmann::json ranks;
    for (const int rank : topology.members) {
      const Region region = shard(shape, layout, topology, rank).regions.at(0);
      std::vector<int64_t> elements;
      region.for_each_stretch(shape, 0, region.volume(), [&](int64_t first, int64_t count) {
        for (int64_t i = 0; i < count; ++i) elements.push_back(first + i);
      });
      ranks.push_back({{"shape", region.local_shape()}, {"elements", elements}});
    }
    std::cout << ranks << '\n' << std::flush;
  }
}
