// Parses a step's `fault` table, and applies the rules that tie faults and async saves to the steps
// that follow them.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

// Throws ScenarioError if the table is invalid.

Fault parse_fault(const TomlValue& table);

// Call this once all steps of a case are parsed. An async save writes, and so fails, during its
// wait step, so this moves the save's file-system fault and expected error to that step. Throws
// ScenarioError if the faults do not fit the steps, as when a kill is not followed by a restart.
void arrange_faults(std::vector<Step>& steps);

// Maps the position of each async save to the position of the wait step that finishes it. A wait
// finishes the oldest save that is under way. A save with no wait step has no entry.
std::map<size_t, size_t> waits_of_saves(const std::vector<Step>& steps);

}  // namespace harness
