#include "protocol/calls.h"

#include <nlohmann/json.hpp>

namespace harness {
namespace {

// Matches a type that only wraps a value, such as Name or Bounded. The bare value goes on the wire.
template <class T>
concept WrapsValue = requires(T wrapper) { wrapper.value = wrapper.value; };

template <class T>
Json encode_member(const T& member) {
  if constexpr (WrapsValue<T>) {
    return member.value;
  } else {
    return member;
  }
}

Json encode_member(const std::vector<Rank>& ranks) {
  Json list = Json::array();
  for (const Rank& rank : ranks) list.push_back(rank.value);
  return list;
}

Json encode_member(const DeviceMap& map) {
  return std::map<std::string, std::string>(map.begin(), map.end());
}

template <class T>
void decode_member(const Json& json, T& member) {
  if constexpr (WrapsValue<T>) {
    json.get_to(member.value);
  } else {
    json.get_to(member);
  }
}

void decode_member(const Json& json, std::vector<Rank>& ranks) {
  for (const Json& rank : json) ranks.push_back({rank.get<int>()});
}

void decode_member(const Json& json, DeviceMap& map) {
  for (const auto& entry : json.items())
    map.emplace_back(entry.key(), entry.value().get<std::string>());
}

// MemberEncoder and MemberDecoder are visitors for a call's `describe`. They copy each member to or
// from the message. An unset std::optional is left out of the message.

struct MemberEncoder {
  Json& message;

  void required(const char* key, const auto& member, const char* /*description*/ = "") const {
    message[key] = encode_member(member);
  }
  void optional(const char* key, const auto& member, const char* /*description*/ = "") const {
    if constexpr (requires { member.has_value(); }) {
      if (member) required(key, *member);
    } else {
      required(key, member);
    }
  }
};

struct MemberDecoder {
  const Json& message;

  void required(const char* key, auto& member, const char* /*description*/ = "") const {
    decode_member(message.at(key), member);
  }
  void optional(const char* key, auto& member, const char* /*description*/ = "") const {
    if (!message.contains(key)) return;
    if constexpr (requires { member.has_value(); }) {
      required(key, member.emplace());
    } else {
      required(key, member);
    }
  }
};

// A visitor for a call's `describe` that finds the name stored under the key `wanted`.
struct NameFinder {
  std::string_view wanted;
  std::optional<std::string> found;

  void required(const char* key, const auto& member, const char* /*description*/ = "") {
    if (key != wanted) return;
    if constexpr (requires { found = member; }) {
      found = member;
    } else if constexpr (requires { found = member.value; }) {
      found = member.value;
    }
  }
  void optional(const char* key, const auto& member, const char* /*description*/ = "") {
    if constexpr (requires { member.has_value(); }) {
      if (member) required(key, *member);
    }
  }
};

std::optional<std::string> name_in(Call call, const char* key) {
  NameFinder finder{key};
  std::visit([&](auto& each) { each.describe(finder); }, call);
  return finder.found;
}

}  // namespace

std::optional<std::string> source_of(const Call& call) {
  return name_in(call, "from");
}

std::optional<std::string> destination_of(const Call& call) {
  return name_in(call, "into");
}

std::optional<std::string> checkpoint_of(const Call& call) {
  return name_in(call, "checkpoint");
}

Call with_checkpoint_in(const std::string& folder, Call call) {
  const auto prefix = [&](auto& each) {
    if constexpr (requires { each.checkpoint.value; }) {
      each.checkpoint.value.insert(0, folder + "/");
    } else if constexpr (requires { each.checkpoint; }) {
      each.checkpoint.insert(0, folder + "/");
    }
  };
  std::visit(prefix, call);
  return call;
}

Json encode_call(Call call) {
  // The protocol requires these four fields in every call, even one that has no such member.
  Json message = {
      {"cpu_offload", false}, {"strict", true}, {"cast", false}, {"map_location", Json::object()}};
  message["function"] = info_of(call).name;
  const MemberEncoder encoder{message};
  std::visit([&](auto& each) { each.describe(encoder); }, call);
  return message;
}

Call decode_call(const Json& message) {
  const std::string function = message.at("function");
  for (Call& call : one_of_each<Call>()) {
    if (function != info_of(call).name) continue;
    const MemberDecoder decoder{message};
    std::visit([&](auto& each) { each.describe(decoder); }, call);
    return std::move(call);
  }
  throw std::runtime_error("unknown function " + function);
}

}  // namespace harness
