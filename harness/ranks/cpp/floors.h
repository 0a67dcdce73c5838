// The subject with which `bench` measures floors: the time that the hardware needs just to move a
// step's bytes.
#pragma once

#include "shardproof/subject.h"

namespace harness {

// Returns a subject whose states must hold a single contiguous tensor. It moves that tensor's bytes
// with one message, write or read, and does nothing else.
std::unique_ptr<shardproof::Subject> make_floor_subject();

}  // namespace harness
