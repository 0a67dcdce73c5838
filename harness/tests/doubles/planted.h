#pragma once

#include <string>

#include "shardproof/subject.h"

namespace doubles {

// Returns a subject that uses the stand-in device and the strict backend directly, and breaks the
// rule of CUDA or NCCL that `bug` names. With an unknown name it breaks no rule. Its send and
// recv_into accept only dicts of plain tensors.
std::unique_ptr<shardproof::Subject> make_planted_subject(const std::string& bug);

}  // namespace doubles
