// Says where a wrong value came from. Each function returns " (...)", or "" if it cannot tell.
#pragma once

#include "checker/report.h"
#include "model/world.h"

namespace harness {

// The state in which the value was found.
struct Site {
  const World& world;
  int rank;
  const std::string& name;
  const State& state;
};

std::string explain_value(const Site& site, const std::string& path, const Node& found);

// `found` holds one or more wrong elements in a row, from that position of the global tensor on.
std::string explain_elements(const Site& site, const std::string& path, const Tensor& tensor,
                             int64_t position, std::string_view found);

// For a tensor that is larger than it should be.
std::string explain_surplus(const Tensor& tensor, const ReportedTensor& found,
                            const Report& report);

}  // namespace harness
