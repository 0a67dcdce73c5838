#pragma once

#include <string>

#include "shardproof/subject.h"

namespace doubles {

// A subject that uses the device and the backend directly, and breaks the rule that `bug` names.
// With any other name it breaks none. Its send and recv_into take dicts of plain tensors.
std::unique_ptr<shardproof::Subject> make_planted_subject(const std::string& bug);

}  // namespace doubles
