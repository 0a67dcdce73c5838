#include "scenario/parse_state.h"

#include <fmt/format.h>

#include <set>

#include "scenario/grammar.h"
#include "scenario/limits.h"
#include "scenario/notation.h"
#include "scenario/typos.h"
#include "values/text.h"

namespace harness {
namespace {

// Throws unless the shards cover each element exactly once.
void check_tiling(const TomlValue& value, const std::vector<DeclaredShard>& shards,
                  const Shape& shape) {
  int64_t covered = 0;
  for (size_t a = 0; a < shards.size(); ++a) {
    covered += numel(shards[a].size);
    for (size_t b = 0; b < a; ++b) {
      bool overlap = true;
      for (size_t d = 0; d < shape.size() && overlap; ++d) {
        overlap = std::max(shards[a].offset[d], shards[b].offset[d]) <
                  std::min(shards[a].offset[d] + shards[a].size[d],
                           shards[b].offset[d] + shards[b].size[d]);
      }
      if (overlap) {
        value.items[a].fail("this shard overlaps the one at " + show(shards[b].offset),
                            "shards must cover each element once");
      }
    }
  }
  if (covered != numel(shape)) {
    value.fail(fmt::format("the shards cover {} of {} elements", covered, numel(shape)),
               "shards must cover each element once");
  }
}

Layout parse_shards(const TomlValue& value, const Shape& shape) {
  Layout layout{.kind = Layout::Kind::shards, .where = value.where};
  for (const TomlValue& item : value.as_array()) {
    const Fields fields(item, "a shard", keys_of(Table::shard));
    DeclaredShard shard{
        parse_rank(fields.require("rank")).value, {}, parse_shape(fields.require("size"))};
    fields.require("offset").as_array();
    for (const TomlValue& offset : fields.require("offset").one_or_many()) {
      shard.offset.push_back(offset.as_integer(0, limits::kBytes));
    }
    bool fits = shard.offset.size() == shape.size() && shard.size.size() == shape.size();
    for (size_t d = 0; fits && d < shape.size(); ++d) {
      fits = shard.offset[d] + shard.size[d] <= shape[d];
    }
    if (!fits) {
      item.fail(fmt::format("a shard of size {} at {} does not fit a tensor of shape {}",
                            show(shard.size), show(shard.offset), show(shape)),
                "give an offset and a size for each dimension, within the shape");
    }
    layout.shards.push_back(std::move(shard));
  }
  check_tiling(value, layout.shards, shape);
  return layout;
}

Declaration parse_tensor(const TomlValue& value) {
  const Fields fields(value, "a tensor", keys_of(Table::tensor));
  DeclaredTensor tensor{.shape = parse_shape(fields.require("tensor")),
                        .dtype = find_dtype("float32"),
                        .differs = fields.flag("differs", false),
                        .pending = fields.flag("pending", false)};
  if (const auto* dtype = fields.find("dtype")) tensor.dtype = parse_dtype(*dtype);
  if (const auto* layout = fields.find("layout")) tensor.layout = parse_layout(*layout);
  if (const auto* shards = fields.find("shards")) {
    if (fields.find("layout")) shards->fail("a tensor has both layout and shards", "keep one");
    tensor.layout = parse_shards(*shards, tensor.shape);
  }
  if (const auto* memory = fields.find("memory")) tensor.memory = parse_memory(*memory);
  if (const auto* within = fields.find("within")) tensor.within = parse_byte_count(*within);
  if (const auto* device = fields.find("device")) tensor.device = parse_device(*device);
  if (const auto* values = fields.find("values")) {
    tensor.values = parse_literal(*values);
    tensor.values_where = values->where;
    if (tensor.differs) {
      values->fail("a tensor with given values cannot also differ by rank",
                   "use per_rank to give each rank its values");
    }
  }
  if (fields.flag("parameter", false)) {
    tensor.requires_grad = fields.flag("requires_grad", true);
    if (!can_be_parameter(*tensor.dtype, tensor.layout.kind) || tensor.pending) {
      fields.require("parameter")
          .fail("this tensor cannot be a Parameter",
                "that takes a float of 16 bits or more, plain or on the mesh, and not pending");
    }
  } else if (const auto* requires_grad = fields.find("requires_grad")) {
    requires_grad->fail("only a Parameter has requires_grad here", "add parameter = true");
  }
  if (tensor.differs && tensor.layout.kind != Layout::Kind::plain) {
    fields.require("differs").fail("only a plain tensor can differ by rank",
                                   "remove differs, or the layout");
  }
  return {.kind = Declaration::Kind::tensor,
          .tensor = std::make_shared<DeclaredTensor>(std::move(tensor))};
}

Declaration of_items(Declaration::Kind kind, Node::Kind container,
                     const std::vector<TomlValue>& items) {
  Declaration declaration{.kind = kind, .node = {.kind = container}};
  for (const TomlValue& item : items) {
    if (container == Node::Kind::dict) declaration.node.keys.emplace_back(item.key);
    declaration.items.push_back(parse_declaration(item));
  }
  return declaration;
}

Declaration parse_pairs(const TomlValue& pairs) {
  Declaration dict{.kind = Declaration::Kind::container, .node = {.kind = Node::Kind::dict}};
  std::set<Key> seen;
  for (const TomlValue& pair : pairs.as_array()) {
    if (pair.kind != TomlValue::Kind::array || pair.items.size() != 2) {
      pair.fail("an entry of a dict must be a pair", "write it like [25, \"value\"]");
    }
    const TomlValue& first = pair.items[0];
    if (first.kind != TomlValue::Kind::integer && first.kind != TomlValue::Kind::text) {
      first.fail("a key must be a string or an integer", "put it in quotes");
    }
    const Key key = first.kind == TomlValue::Kind::text ? Key(first.text) : Key(first.integer);
    if (!seen.insert(key).second) first.fail("the key " + show(key) + " is repeated", "keep one");
    dict.node.keys.push_back(key);
    dict.items.push_back(parse_declaration(pair.items[1]));
  }
  return dict;
}

Declaration parse_table(const TomlValue& table) {
  if (table.find("tensor")) return parse_tensor(table);
  if (table.find("repeat")) {
    const Fields fields(table, "a repeat", keys_of(Table::repeat));
    return {.kind = Declaration::Kind::repeat,
            .items = {parse_declaration(fields.require("item"))},
            .count = fields.require("repeat").as_integer(0, limits::kNodes)};
  }
  const auto only = [&](const char* key) {
    const TomlValue* value = table.find(key);
    if (value != nullptr && table.items.size() > 1) {
      const TomlValue& extra = table.items[value == &table.items.front() ? 1 : 0];
      throw ScenarioError(
          extra.key_where, fmt::format("unknown key {} beside {}", quote(extra.key), quote(key)),
          fmt::format("{} stands alone; for a dict with that key, use dict = [[{}, ...], ...]", key,
                      quote(key)));
    }
    return value;
  };
  if (const auto* tuple = only("tuple")) {
    return of_items(Declaration::Kind::container, Node::Kind::tuple, tuple->as_array());
  }
  if (const auto* each = only("per_rank")) {
    return of_items(Declaration::Kind::per_rank, Node::Kind::list, each->as_array());
  }
  if (const auto* pairs = only("dict")) return parse_pairs(*pairs);
  if (const auto* tied = only("tied"))
    return {.kind = Declaration::Kind::tied, .tied_path = tied->as_text()};
  if (const auto* none = only("none")) {
    if (!none->as_bool()) none->fail("none = false has no meaning", "write { none = true }");
    return {};
  }
  if (const auto* hex = only("bytes")) {
    const auto bytes = from_hex(hex->as_text());
    if (!bytes) hex->fail("bytes must be pairs of hex digits", "write it like \"00ff\"");
    return {.node = {.kind = Node::Kind::bytes, .text = *bytes}};
  }
  refuse_misspelt_node(table);
  return of_items(Declaration::Kind::container, Node::Kind::dict, table.items);
}

Node plain_value(const Declaration& declaration) {
  if (declaration.kind != Declaration::Kind::value &&
      declaration.kind != Declaration::Kind::container) {
    throw ScenarioError(declaration.where, "only plain values can stand here",
                        "give a tensor as the flat list of its elements");
  }
  Node node = declaration.node;
  for (const Declaration& item : declaration.items) node.items.push_back(plain_value(item));
  return node;
}

}  // namespace

Declaration parse_declaration(const TomlValue& value) {
  Declaration declaration;
  if (value.kind == TomlValue::Kind::table) {
    declaration = parse_table(value);
  } else if (value.kind == TomlValue::Kind::array) {
    declaration = of_items(Declaration::Kind::container, Node::Kind::list, value.items);
  } else {
    declaration.node = parse_literal(value);
  }
  declaration.where = value.where;
  return declaration;
}

Node parse_plain_value(const TomlValue& value) {
  return plain_value(parse_declaration(value));
}

Node parse_literal(const TomlValue& value) {
  using enum Node::Kind;
  static constexpr Node::Kind kKinds[] = {boolean, integer, real, text, list, dict};
  Node node{kKinds[static_cast<size_t>(value.kind)], value.integer, value.real, value.text};
  for (const TomlValue& item : value.items) node.add(item.key, parse_literal(item));
  return node;
}

}  // namespace harness
