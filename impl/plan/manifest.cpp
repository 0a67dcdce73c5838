#include "plan/manifest.h"

#include <bit>
#include <utility>
#include <variant>

namespace shardproof::detail {
namespace {

enum class Tag { none, boolean, integer, real, text, bytes, opaque, list, tuple, dict, tensor };

void write_tree(WireWriter& out, const TreeSpec& node, bool with_values = true) {
  const auto tagged = [&](Tag tag) -> WireWriter& {
    out.number(static_cast<int>(tag));
    return out;
  };
  if (const auto* ref = node.get_if<TensorRef>()) {
    tagged(Tag::tensor).number(ref->id);
  } else if (node.get_if<None>() || (!with_values && is_non_tensor_leaf(node))) {
    tagged(Tag::none);
  } else if (const auto* dict = node.get_if<TreeSpec::Dict>()) {
    tagged(Tag::dict).number(std::ssize(*dict));
    for (const auto& [key, child] : *dict) {
      write_key(out, key);
      write_tree(out, child, with_values);
    }
  } else if (const auto* items = sequence_of(node)) {
    tagged(node.get_if<TreeSpec::List>() ? Tag::list : Tag::tuple).number(std::ssize(*items));
    for (const TreeSpec& item : *items) write_tree(out, item, with_values);
  } else if (const auto* flag = node.get_if<bool>()) {
    tagged(Tag::boolean).number(*flag);
  } else if (const auto* integer = node.get_if<int64_t>()) {
    tagged(Tag::integer).number(*integer);
  } else if (const auto* real = node.get_if<double>()) {
    tagged(Tag::real).number(std::bit_cast<int64_t>(*real));
  } else if (const auto* text = node.get_if<std::string>()) {
    tagged(Tag::text).text(*text);
  } else if (const auto* bytes = node.get_if<Bytes>()) {
    tagged(Tag::bytes).text(bytes->data);
  } else if (const auto* opaque = node.get_if<Opaque>()) {
    tagged(Tag::opaque).text(opaque->type);
    out.text(opaque->pickle);
    out.number(std::ssize(opaque->storages));
    for (const std::string& storage : opaque->storages) out.text(storage);
  }
}

TreeSpec read_tree(WireReader& in);

template <class Sequence>
TreeSpec read_sequence(WireReader& in) {
  Sequence items(in.count());
  for (TreeSpec& item : items) item = read_tree(in);
  return items;
}

TreeSpec read_tree(WireReader& in) {
  switch (static_cast<Tag>(in.number())) {
    case Tag::none:
      return None{};
    case Tag::boolean:
      return in.number() != 0;
    case Tag::integer:
      return in.number();
    case Tag::real:
      return std::bit_cast<double>(in.number());
    case Tag::text:
      return std::string(in.text());
    case Tag::bytes:
      return Bytes{std::string(in.text())};
    case Tag::opaque: {
      Opaque opaque{std::string(in.text()), std::string(in.text())};
      opaque.storages.resize(in.count());
      for (std::string& storage : opaque.storages) storage = in.text();
      return opaque;
    }
    case Tag::list:
      return read_sequence<TreeSpec::List>(in);
    case Tag::tuple:
      return read_sequence<TreeSpec::Tuple>(in);
    case Tag::dict: {
      TreeSpec::Dict dict(in.count());
      for (auto& [key, child] : dict) {
        key = read_key(in);
        child = read_tree(in);
      }
      return dict;
    }
    case Tag::tensor:
      return TensorRef{in.small_number()};
  }
  WireReader::malformed();
}

}  // namespace

std::string encode(const Manifest& manifest) {
  WireWriter out;
  out.text(manifest.tensors.encode());
  write_tree(out, manifest.tree);
  return out.take();
}

Manifest decode_manifest(std::string_view bytes) {
  WireReader in(bytes);
  TensorSpecs tensors = TensorSpecs::decode(in.text());
  return {read_tree(in), std::move(tensors)};
}

std::string encode_tree(const TreeSpec& tree) {
  WireWriter out;
  write_tree(out, tree);
  return out.take();
}

TreeSpec decode_tree(std::string_view bytes) {
  WireReader in(bytes);
  return read_tree(in);
}

std::string encode_structure(const Manifest& manifest) {
  WireWriter out;
  out.text(manifest.tensors.encode());
  write_tree(out, manifest.tree, false);
  return out.take();
}

void write_key(WireWriter& out, const Key& key) {
  const auto* number = std::get_if<int64_t>(&key);
  out.number(number != nullptr);
  if (number) {
    out.number(*number);
  } else {
    out.text(std::get<std::string>(key));
  }
}

Key read_key(WireReader& in) {
  if (in.number() != 0) return in.number();
  return std::string(in.text());
}

void write_region(WireWriter& out, const Region& region) {
  out.number(region.tensor);
  out.number(region.shard);
  out.box(region.box);
}

Region read_region(WireReader& in) {
  return {in.small_number(), in.small_number(), in.box()};
}

}  // namespace shardproof::detail
