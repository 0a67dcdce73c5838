// Checks that the dtypes of a source can be converted to those of a template.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "plan/match.h"
#include "tensor/memory.h"

namespace shardproof::detail {

// Adds `unsupported` for each pairing whose cast LibTorch cannot make, and removes that pairing.
inline void refuse_impossible_casts(const Manifest& source, const Manifest& target,
                                    std::vector<Pairing>& pairings, ErrorCollector& errors) {
  std::map<std::pair<Dtype, Dtype>, bool> is_possible;
  std::erase_if(pairings, [&](const Pairing& pairing) {
    const Dtype from = source.tensors[pairing.source->id].dtype;
    const Dtype to = target.tensors[pairing.target].dtype;
    if (from == to) return false;
    const auto [known, is_new] = is_possible.try_emplace({from, to});
    if (is_new) known->second = can_convert(from, to);
    if (known->second) return false;
    errors.add(ErrorKind::unsupported, [&] {
      return quoted_path_of(target.tree, pairing.target) + " cannot be cast from " +
             std::string(from->name) + " to " + std::string(to->name);
    });
    return true;
  });
}

}  // namespace shardproof::detail
