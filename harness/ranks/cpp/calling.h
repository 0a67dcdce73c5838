// From the protocol's calls to a subject's functions.
#pragma once

#include "protocol/call.h"
#include "ranks/cpp/holdings.h"
#include "shardproof/subject.h"

namespace harness {

struct Thrown {
  std::string type;
  std::string message;
  std::string kind;
  std::string category;
};

// Makes the call and stores its result. NotImplemented passes through.
std::optional<Thrown> make_call(shardproof::Subject& subject, const Call& call,
                                const shardproof::Context& context, Holdings& holdings);

}  // namespace harness
