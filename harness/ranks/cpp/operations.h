// Dispatches the protocol's `call` requests to a subject's functions.
#pragma once

#include "protocol/calls.h"
#include "ranks/cpp/state_store.h"
#include "shardproof/subject.h"

namespace harness {

// An exception from the code under test, with the fields of the protocol's `raised` answer.
struct Thrown {
  std::string type;
  std::string message;
  std::string kind;      // The name of a shardproof::Error's kind; otherwise empty.
  std::string category;  // "refusal", "connection" or "programming".
};

// Makes the call and puts its result in `store`. Returns the exception if the call threw one,
// except that NotImplemented propagates to the caller.
std::optional<Thrown> make_call(shardproof::Subject& subject, const Call& call,
                                const shardproof::Context& context, StateStore& store);

}  // namespace harness
