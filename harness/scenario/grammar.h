// Which keys each kind of table in a scenario file may have. The parser refuses any other key,
// and the JSON Schema is written from the same lists, so the two cannot disagree about them.
#pragma once

#include <string>
#include <vector>

#include "scenario/operations.h"

namespace harness {

// The kinds of table other than a step. The keys of a step's operation are in operations.h.
enum class Table {
  scenario,
  submesh,
  tensor,
  shard,
  repeat,
  shapes_from,
  job,
  expect,
  fault,
  known_failure,
  program_scenario,
  program,
  program_failure
};

// Returns the keys that a table of this kind may have.
const std::vector<std::string>& keys_of(Table table);

// Returns the keys that a step may have: its operation's own, then those common to all steps.
const std::vector<std::string>& keys_of(const Operation& operation);

// Returns a default-constructed value of each operation that a scenario can name.
const std::vector<Operation>& scenario_operations();

// Returns the JSON Schema (draft 4) of a scenario file, as `shardproof schema` prints it.
std::string json_schema();

}  // namespace harness
