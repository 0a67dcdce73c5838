// A step's `fault`, and the rules that tie faults and async saves to the steps that follow them.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

// Both throw ScenarioError.

Fault parse_fault(const TomlValue& table);

// An async save writes, and so fails, during its wait step: this moves its file-system fault and
// its expected error there.
void arrange_faults(std::vector<Step>& steps);

// By the position of each async save that a wait step finishes, that step's. A wait finishes the
// oldest save that is under way.
std::map<size_t, size_t> waits_of_saves(const std::vector<Step>& steps);

}  // namespace harness
