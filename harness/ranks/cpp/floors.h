// The subject behind the floors of `bench`. Its state is one contiguous tensor, whose bytes it
// moves with a single message, write or read.
#pragma once

#include "shardproof/subject.h"

namespace harness {

std::unique_ptr<shardproof::Subject> make_floor_subject();

}  // namespace harness
