// The JSON forms that a warden and the C++ rank library share. docs/protocol.md describes them.
#pragma once

#include <optional>

#include "protocol/channel.h"
#include "values/node.h"
#include "values/shape.h"

namespace harness {

void to_json(Json& json, const Node& node);
void from_json(const Json& json, Node& node);

void to_json(Json& json, const Box& box);
void from_json(const Json& json, Box& box);

Json encode_key(const Key& key);
Key decode_key(const Json& json);

}  // namespace harness
