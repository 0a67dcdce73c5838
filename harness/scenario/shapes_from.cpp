#include "scenario/shapes_from.h"

#include <algorithm>

#include "scenario/grammar.h"
#include "scenario/notation.h"
#include "values/text.h"

namespace harness {
namespace {

const std::string& tree_text(const TomlValue& path, Scenario::Extras& extras) {
  if (!extras.trees.contains(path.as_text())) {
    try {
      if (!extras.read_tree) throw std::runtime_error("files cannot be read here");
      extras.trees.emplace(path.text, extras.read_tree(path.text));
    } catch (const std::runtime_error& error) {
      path.fail(error.what(), "name a checkpoint's folder or file, relative to the scenario");
    }
  }
  return extras.trees.at(path.text);
}

void locate(TomlValue& value, Location where) {
  value.where = value.key_where = where;
  for (TomlValue& item : value.items) locate(item, where);
}

// Whether a tensor of this shape has the dimensions that the layout cuts.
bool can_take(const TomlValue& shape, const Layout& layout) {
  const auto dimensions = std::ssize(shape.items);
  if (layout.kind == Layout::Kind::flat) return dimensions == 1;
  return std::ranges::all_of(layout.placements, [&](const Placement& placement) {
    const bool cuts =
        placement.kind == Placement::Kind::shard || placement.kind == Placement::Kind::strided;
    return !cuts || (placement.dim < dimensions && -placement.dim <= dimensions);
  });
}

// Copies the other keys of the `shapes_from` table to every tensor in `value`. A layout is copied
// only to the tensors that it fits.
void apply_keys(TomlValue& value, const TomlValue& request) {
  const TomlValue* found = value.find("tensor");
  if (found == nullptr) {
    for (TomlValue& item : value.items) apply_keys(item, request);
    return;
  }
  const TomlValue shape = *found;
  for (const TomlValue& key : request.items) {
    if (key.key == "shapes_from" || (key.key == "layout" && !can_take(shape, parse_layout(key)))) {
      continue;
    }
    std::erase_if(value.items, [&](const TomlValue& own) { return own.key == key.key; });
    value.items.push_back(key);
  }
}

}  // namespace

void expand_shapes_from(TomlValue& declaration, Scenario::Extras& extras) {
  if (declaration.kind != TomlValue::Kind::table || declaration.find("shapes_from") == nullptr) {
    for (TomlValue& item : declaration.items) expand_shapes_from(item, extras);
    return;
  }
  const Fields fields(declaration, "a shapes_from node", keys_of(Table::shapes_from));
  TomlValue tree = parse_toml(tree_text(fields.require("shapes_from"), extras)).items.at(0);
  locate(tree, declaration.where);
  apply_keys(tree, declaration);
  tree.key = declaration.key;
  declaration = std::move(tree);
}

}  // namespace harness
