#include "protocol/encoding.h"

#include <bit>
#include <nlohmann/json.hpp>

#include "values/text.h"

namespace harness {
namespace {

using Kind = Node::Kind;

Node decode_tagged(const std::string& tag, const Json& value) {
  if (tag == "tensor") return Node::tensor(value.get<size_t>());
  if (tag == "float") {
    return {.kind = Kind::real, .real = std::bit_cast<double>(value.get<uint64_t>())};
  }
  if (tag == "bytes")
    return {.kind = Kind::bytes, .text = from_hex(value.get<std::string>()).value()};
  if (tag == "tuple") return {.kind = Kind::tuple, .items = value.get<std::vector<Node>>()};
  if (tag != "dict") return {.kind = Kind::other, .text = value.get<std::string>()};
  Node dict{.kind = Kind::dict};
  for (const Json& pair : value) dict.add(decode_key(pair.at(0)), pair.at(1).get<Node>());
  return dict;
}

}  // namespace

Json encode_key(const Key& key) {
  return std::visit([](const auto& value) { return Json(value); }, key);
}

Key decode_key(const Json& json) {
  return json.is_string() ? Key(json.get<std::string>()) : Key(json.get<int64_t>());
}

void to_json(Json& json, const Node& node) {
  json = nullptr;
  switch (node.kind) {
    case Kind::none:
      break;
    case Kind::boolean:
      json = node.integer != 0;
      break;
    case Kind::integer:
      json = node.integer;
      break;
    case Kind::real:
      json["float"] = std::bit_cast<uint64_t>(node.real);
      break;
    case Kind::text:
      json = node.text;
      break;
    case Kind::bytes:
      json["bytes"] = to_hex(node.text);
      break;
    case Kind::list:
      json = node.items;
      break;
    case Kind::tuple:
      json["tuple"] = node.items;
      break;
    case Kind::dict: {
      Json& pairs = json["dict"] = Json::array();
      for (size_t i = 0; i < node.items.size(); ++i) {
        Json& pair = pairs.emplace_back();
        pair.push_back(encode_key(node.keys[i]));
        pair.emplace_back(node.items[i]);
      }
      break;
    }
    case Kind::tensor:
      json["tensor"] = node.integer;
      break;
    case Kind::other:
      json["other"] = node.text;
  }
}

void from_json(const Json& json, Node& node) {
  if (json.is_null()) {
    node = {};
  } else if (json.is_boolean()) {
    node = {.kind = Kind::boolean, .integer = json.get<bool>() ? 1 : 0};
  } else if (json.is_number_integer()) {
    node = {.kind = Kind::integer, .integer = json.get<int64_t>()};
  } else if (json.is_string()) {
    node = {.kind = Kind::text, .text = json.get<std::string>()};
  } else if (json.is_array()) {
    node = {.kind = Kind::list, .items = json.get<std::vector<Node>>()};
  } else if (json.is_object() && json.size() == 1) {
    node = decode_tagged(json.begin().key(), json.front());
  } else {
    throw std::runtime_error("not a node of the protocol: " + shorten(json.dump(), 100));
  }
}

void to_json(Json& json, const Box& box) {
  json["offset"] = box.offset;
  json["size"] = box.size;
  json["at"] = box.at;
}

void from_json(const Json& json, Box& box) {
  box = {json.at("offset").get<Shape>(), json.at("size").get<Shape>(), json.at("at").get<Shape>()};
}

}  // namespace harness
