#include "plan/outline.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>

namespace shardproof::detail {
namespace {

constexpr int kAbsent = Outline::kNone;

// An encoded outline is its structure, which is the nodes and the forms, and then its member lists.
void write_node(WireWriter& out, int parent, const Key& key, NodeType type,
                std::string_view summary, std::span<const Outline::Variant> variants, int rival) {
  out.number(parent + 1);
  write_key(out, key);
  out.number(static_cast<int>(type));
  out.text(summary);
  out.number(rival + 1);
  out.number(std::ssize(variants));
  for (const auto& [members, form, tie] : variants) {
    for (const int number : {members, form + 1, tie + 1}) out.number(number);
  }
}

Outline::Node read_node(WireReader& in) {
  Outline::Node node{in.small_number() - 1, read_key(in), static_cast<NodeType>(in.number()),
                     std::string(in.text())};
  node.rival = in.small_number() - 1;
  for (size_t count = in.count(); count > 0; --count) {
    node.variants.push_back({in.small_number(), in.small_number() - 1, in.small_number() - 1});
  }
  return node;
}

std::string encode_form(const TensorForm& form) {
  WireWriter out;
  write_dtype(out, form.dtype);
  out.shape(form.shape);
  for (const int number : {int{form.sharded}, int{form.is_meta}, form.terms}) out.number(number);
  if (form.axes) write_axes(out, *form.axes);
  return out.take();
}

TensorForm decode_form(std::string_view bytes) {
  WireReader in(bytes);
  TensorForm form{read_dtype(in), in.shape(), in.number() != 0, in.number() != 0,
                  in.small_number()};
  if (!in.done()) form.axes = read_axes(in);
  return form;
}

// Numbers distinct byte strings in the order in which they first appear.
class FormNumbers {
 public:
  int add(std::string form) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(form), numbers_.size());
    if (is_new) out_.text(entry->first);
    return entry->second;
  }

  std::string take() { return out_.take(); }

 private:
  std::unordered_map<std::string, int> numbers_;
  WireWriter out_;
};

// An encoded outline, split into its parts. Each list is encoded too, so joining two is appending.
struct OutlineParts {
  explicit OutlineParts(std::string_view bytes) {
    WireReader in(bytes);
    nodes = in.text();
    forms = in.text();
    while (!in.done()) lists.push_back(in.text());
  }

  std::vector<Outline::Node> decode_nodes() const {
    constexpr size_t kFewestBytesOfNode = 10;
    std::vector<Outline::Node> decoded;
    decoded.reserve(nodes.size() / kFewestBytesOfNode);
    for (WireReader in(nodes); !in.done();) decoded.push_back(read_node(in));
    return decoded;
  }

  std::string_view nodes;
  std::string_view forms;
  std::vector<std::string_view> lists;
};

// A spec's mesh is only a claim, since a caller may change a ShardedTensor's fields.
bool follows_mesh(const TensorSpec& spec) {
  if (!spec.mesh || spec.shards.size() != 1) return false;
  const LocalLayout layout = layout_at(spec.shape, spec.mesh->axes, spec.mesh->position);
  return layout.role.term == spec.role.term && layout.role.terms == spec.role.terms &&
         std::ranges::equal(layout.pieces, spec.shards[0].pieces);
}

class Outliner {
 public:
  Outliner(const Manifest& manifest, int member)
      : manifest_(manifest), member_(member), first_node_(manifest.tensors.size(), kAbsent) {}

  std::string run(Leaves leaves) {
    list_for({}, 0, 0);  // The first list is that of the nodes that are on no mesh.
    for_each_outlined(manifest_, leaves, std::bind_front(&Outliner::add, this));
    WireWriter out;
    out.text(nodes_.take());
    out.text(forms_.take());
    return out.take() + lists_.take();
  }

 private:
  int add(const TreeSpec& node, int parent, const Key& key, NodeType type) {
    const int number = count_++;
    if (type == NodeType::tensor) {
      const Outline::Variant variant = describe(node.as<TensorRef>().id, number);
      write_node(nodes_, parent, key, type, "", {&variant, 1}, kAbsent);
    } else {
      const Outline::Variant variant{0};
      write_node(nodes_, parent, key, type, summary(node), {&variant, 1}, kAbsent);
    }
    return number;
  }

  Outline::Variant describe(int id, int node) {
    if (first_node_[id] == kAbsent) first_node_[id] = node;
    const auto [entry, is_new] = by_spec_.try_emplace(manifest_.tensors.spec_id(id));
    if (is_new) {
      const TensorSpec& spec = manifest_.tensors[id];
      TensorForm form{spec.dtype, spec.shape, spec.sharded, spec.device.is_meta(), spec.role.terms};
      const bool is_on_mesh = follows_mesh(spec);
      const MeshShard shard = is_on_mesh ? *spec.mesh : MeshShard();
      if (is_on_mesh || !spec.sharded) form.axes = shard.axes;
      entry->second = {list_for(shard.axes, shard.position, spec.role.replica),
                       forms_.add(encode_form(form))};
    }
    return {entry->second.members, entry->second.form, first_node_[id]};
  }

  // Lists are told apart by their meshes too, so that all members number them alike.
  int list_for(const MeshAxes& axes, int position, int replica) {
    Shape key{position, replica};
    for (const MeshAxis& axis : axes) key.push_back(axis.ranks);
    const auto [entry, is_new] = list_numbers_.try_emplace(std::move(key), list_numbers_.size());
    if (is_new) {
      WireWriter list;
      for (const int number : {member_, position, replica}) list.number(number);
      lists_.text(list.take());
    }
    return entry->second;
  }

  const Manifest& manifest_;
  int member_;
  int count_ = 0;
  std::vector<int> first_node_;  // By tensor id.
  std::unordered_map<int, Outline::Variant> by_spec_;
  std::map<Shape, int> list_numbers_;
  WireWriter nodes_;
  FormNumbers forms_;
  WireWriter lists_;
};

// Combines two outlines whose structures differ.
class OutlineJoiner {
 public:
  OutlineJoiner(const OutlineParts& earlier, const OutlineParts& later)
      : earlier_(earlier), later_(later), nodes_(earlier.decode_nodes()) {
    for (WireReader in(earlier.forms); !in.done();) forms_.add(std::string(in.text()));
    for (WireReader in(later.forms); !in.done();) {
      form_of_later_.push_back(forms_.add(std::string(in.text())));
    }
  }

  std::string run() {
    for (WireReader in(later_.nodes); !in.done();) add(read_node(in));
    WireWriter nodes;
    for (Outline::Node& node : nodes_) {
      for (Outline::Variant& variant : node.variants) {
        variant.members = variant.members < 0 ? ~variant.members : join(variant.members, kAbsent);
      }
      write_node(nodes, node.parent, node.key, node.type, node.summary, node.variants, node.rival);
    }
    WireWriter out;
    out.text(nodes.take());
    out.text(forms_.take());
    return out.take() + lists_.take();
  }

 private:
  // Until `run` ends, a variant that has later members holds the complement of its new list's
  // number.
  void add(Outline::Node node) {
    if (node.parent != kAbsent) node.parent = node_of_later_.at(node.parent);
    int found = finder_.find(node.parent, node.key, node.type);
    if (found == kAbsent || nodes_[found].type != node.type) {
      if (found != kAbsent) nodes_[found].rival = static_cast<int>(nodes_.size());
      found = static_cast<int>(nodes_.size());
      nodes_.push_back(node);
      nodes_.back().variants.clear();
      nodes_.back().rival = kAbsent;
    }
    node_of_later_.push_back(found);
    auto& variants = nodes_[found].variants;
    for (Outline::Variant added : node.variants) {
      if (added.form != kAbsent) {
        added = {added.members, form_of_later_.at(added.form), node_of_later_.at(added.tie)};
      }
      auto* alike = std::ranges::find_if(variants, [&](const Outline::Variant& variant) {
        return variant.form == added.form && variant.tie == added.tie;
      });
      if (alike == variants.end()) {
        variants.push_back({~join(kAbsent, added.members), added.form, added.tie});
      } else {
        alike->members = ~join(alike->members, added.members);
      }
    }
  }

  // Returns the number of the list that joins an earlier list and a later one. Either may be
  // absent.
  int join(int earlier, int later) {
    const auto [entry, is_new] = joined_.try_emplace({earlier, later}, joined_.size());
    if (is_new) {
      std::string list(earlier == kAbsent ? "" : earlier_.lists.at(earlier));
      if (later != kAbsent) list += later_.lists.at(later);
      lists_.text(list);
    }
    return entry->second;
  }

  const OutlineParts& earlier_;
  const OutlineParts& later_;
  std::vector<Outline::Node> nodes_;
  NodeFinder finder_{nodes_};
  FormNumbers forms_;
  std::vector<int> form_of_later_;
  std::vector<int> node_of_later_;
  std::map<std::pair<int, int>, int> joined_;
  WireWriter lists_;
};

}  // namespace

NodeType type_of(const TreeSpec& node) {
  if (node.get_if<TensorRef>()) return NodeType::tensor;
  if (node.get_if<TreeSpec::Dict>()) return NodeType::dict;
  if (is_non_tensor_leaf(node)) return NodeType::value;
  return node.get_if<TreeSpec::List>() ? NodeType::list : NodeType::tuple;
}

Path Outline::path_of(int node) const {
  Path path;
  for (; nodes[node].parent != kNone; node = nodes[node].parent) path.push_back(nodes[node].key);
  std::ranges::reverse(path);
  return path;
}

bool holds_sharded(const TreeSpec& node, const TensorSpecs& tensors) {
  if (const auto* ref = node.get_if<TensorRef>()) return tensors[ref->id].sharded;
  bool found = false;
  for_each_child(node, [&](const Key&, const TreeSpec& child) {
    found = found || holds_sharded(child, tensors);
  });
  return found;
}

std::string outline_of(const Manifest& manifest, int member, Leaves leaves) {
  return Outliner(manifest, member).run(leaves);
}

std::string combine_outlines(std::string_view earlier, std::string_view later) {
  if (earlier.empty() || later.empty()) return std::string(earlier.empty() ? later : earlier);
  const OutlineParts a(earlier);
  const OutlineParts b(later);
  if (a.nodes != b.nodes || a.forms != b.forms || a.lists.size() != b.lists.size()) {
    return OutlineJoiner(a, b).run();
  }
  WireWriter out;
  out.text(a.nodes);
  out.text(a.forms);
  for (size_t i = 0; i < a.lists.size(); ++i) out.text(std::string(a.lists[i]).append(b.lists[i]));
  return out.take();
}

Outline decode_outline(std::string_view bytes) {
  const OutlineParts parts(bytes);
  Outline outline{parts.decode_nodes()};
  for (WireReader in(parts.forms); !in.done();) outline.forms.push_back(decode_form(in.text()));
  for (const std::string_view encoded : parts.lists) {
    MemberList& list = outline.member_lists.emplace_back();
    for (WireReader in(encoded); !in.done();) {
      list.push_back({in.small_number(), in.small_number(), in.small_number()});
    }
  }
  return outline;
}

int NodeFinder::find(int parent, const Key& key, NodeType type) {
  int found = guess_;
  if (found >= std::ssize(nodes_) || nodes_[found].parent != parent || nodes_[found].type != type ||
      nodes_[found].key != key) {
    for (; indexed_ < std::ssize(nodes_); ++indexed_) {
      first_at_.try_emplace({nodes_[indexed_].parent, nodes_[indexed_].key}, indexed_);
    }
    const auto first = first_at_.find({parent, key});
    if (first == first_at_.end()) return kAbsent;
    found = first->second;
    while (nodes_[found].type != type && nodes_[found].rival != kAbsent)
      found = nodes_[found].rival;
  }
  guess_ = found + 1;
  return found;
}

}  // namespace shardproof::detail
