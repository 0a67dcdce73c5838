#include "tensor/unpacked_state.h"

#include <absl/container/inlined_vector.h>
#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <variant>

#include "layout/overlap.h"
#include "tensor/aten_conversions.h"
#include "tensor/tensor_allocator.h"

namespace shardproof::detail {
namespace {

bool is_strided(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && tensor.has_storage() &&
         !tensor.is_nested() && !tensor._is_zerotensor();
}

// A hash for finding ties: it is equal for tied tensors, and seldom for others.
size_t address_of(const at::Tensor& tensor) {
  if (!is_strided(tensor)) return 0;
  constexpr size_t kOddMultiplier = 0x9e3779b97f4a7c15;
  return reinterpret_cast<size_t>(tensor.storage().unsafeGetStorageImpl()) +
         kOddMultiplier * static_cast<size_t>(tensor.storage_offset());
}
size_t address_of(const Tensor& tensor) {
  return address_of(tensor.data);
}
size_t address_of(const ShardedTensor& tensor) {
  if (tensor.shards.empty()) return reinterpret_cast<size_t>(tensor.identity.get());
  return address_of(tensor.shards[0].data);
}

bool are_tied(const at::Tensor& a, const at::Tensor& b) {
  return is_strided(a) && is_strided(b) && a.storage().is_alias_of(b.storage()) &&
         a.storage_offset() == b.storage_offset() && a.sizes() == b.sizes() &&
         a.strides() == b.strides() && a.dtype() == b.dtype() && a.is_conj() == b.is_conj() &&
         a.is_neg() == b.is_neg();
}
bool are_tied(const Tensor& a, const Tensor& b) {
  return are_tied(a.data, b.data);
}
bool are_tied(const ShardedTensor& a, const ShardedTensor& b) {
  return a.shape == b.shape && a.dtype == b.dtype && a.role == b.role &&
         (!a.shards.empty() || a.identity == b.identity) &&
         std::ranges::equal(a.shards, b.shards, [](const Shard& x, const Shard& y) {
           return are_tied(x.data, y.data) && x.pieces == y.pieces;
         });
}

bool requires_grad(const Tensor& tensor) {
  return tensor.data.requires_grad();
}
bool requires_grad(const ShardedTensor& tensor) {
  return !tensor.shards.empty() && tensor.shards[0].data.requires_grad();
}

bool pieces_fit(const Shard& shard, const Shape& local_shape, const Shape& shape) {
  int64_t elements = 0;
  for (const Piece& piece : shard.pieces) {
    if (!fits(piece.box, shape) || !fits({piece.local_offset, piece.box.size}, local_shape) ||
        volume(piece.box.size) == 0) {
      return false;
    }
    elements += volume(piece.box.size);
  }
  return elements == volume(local_shape);
}

}  // namespace

UnpackedState::UnpackedState(const State& state) {
  // Until the ties are known, each leaf has a number of its own.
  std::vector<decltype(Entry::original)> leaves;
  manifest_.tree = map_tensors<TreeSpec>(state, [&](const auto& tensor) {
    leaves.emplace_back(&tensor);
    return TreeSpec(TensorRef{static_cast<int>(leaves.size()) - 1});
  });
  entries_.reserve(leaves.size());
  views_.reserve(leaves.size());

  // Linked lists of the tensors with the same hash: `latest_at` has each list's head, and `earlier`
  // each tensor's successor.
  constexpr int kNone = -1;
  ska::flat_hash_map<size_t, int> latest_at(2 * leaves.size());
  std::vector<int> earlier;
  std::vector<int> ids;
  const auto add = [&]<class Leaf>(const Leaf* tensor) {
    int& latest = latest_at.emplace(address_of(*tensor), kNone).first->second;
    int id = latest;
    for (; id != kNone; id = earlier[id]) {
      const auto* other = std::get_if<const Leaf*>(&entries_[id].original);
      if (other && are_tied(**other, *tensor)) break;
    }
    if (id == kNone) {
      id = static_cast<int>(entries_.size());
      earlier.push_back(std::exchange(latest, id));
      entries_.push_back({tensor});
      describe(static_cast<int>(ids.size()), *tensor);
    }
    if (tensor->pending) entries_[id].pending.push_back(tensor->pending);
    ids.push_back(id);
  };
  for (const auto& leaf : leaves) std::visit(add, leaf);
  if (entries_.size() == leaves.size()) return;
  for_each_tensor(manifest_.tree, [&](TensorRef& ref) { ref.id = ids[ref.id]; });
}

UnpackedState::UnpackedState(Manifest manifest)
    : manifest_(std::move(manifest)),
      views_(manifest_.tensors.size()),
      entries_(manifest_.tensors.size()) {
  for (Entry& entry : entries_) entry.is_new = true;
}

void UnpackedState::describe(int id, const Tensor& tensor) {
  const View& view = views_.emplace_back().emplace_back(checked_view(id, tensor.data));
  manifest_.tensors.push_back(TensorSpec::plain(view.dtype, view.size, view.device));
}

void UnpackedState::describe(int id, const ShardedTensor& tensor) {
  TensorSpec spec{
      to_dtype(tensor.dtype), tensor.shape, to_id(tensor.device), true, {}, tensor.role};
  if (!spec.dtype) {
    refuse(id, ErrorKind::unsupported, std::string("has dtype ") + c10::toString(tensor.dtype));
  }
  if (!checked_bytes(spec.shape, spec.dtype->size) || spec.role.term < 0 ||
      spec.role.term >= spec.role.terms) {
    refuse(id, ErrorKind::shape_mismatch, "has an impossible shape or role");
  }
  absl::InlinedVector<View, 1>& views = views_.emplace_back();
  for (const Shard& shard : tensor.shards) {
    const View& view = views.emplace_back(checked_view(id, shard.data));
    if (!pieces_fit(shard, view.size, spec.shape)) {
      refuse(id, ErrorKind::shape_mismatch,
             "has a shard of shape " + to_text(view.size) + " that its pieces do not describe");
    }
    if (view.dtype != spec.dtype) {
      refuse(id, ErrorKind::dtype_mismatch,
             "is " + std::string(spec.dtype->name) + ", but has a shard of " +
                 std::string(view.dtype->name));
    }
    if (view.device.is_meta() != spec.device.is_meta()) {
      refuse(id, ErrorKind::unsupported, "is only partly on the meta device");
    }
    spec.shards.push_back({view.size, {shard.pieces.begin(), shard.pieces.end()}});
  }
  if (tensor.mesh) spec.mesh = mesh_shard(*tensor.mesh, spec.shape.size());
  manifest_.tensors.push_back(std::move(spec));
}

View UnpackedState::checked_view(int id, const at::Tensor& tensor) const {
  if (!is_strided(tensor)) refuse(id, ErrorKind::unsupported, "is not a strided tensor");
  if (!to_dtype(tensor.scalar_type())) {
    refuse(id, ErrorKind::unsupported,
           std::string("has dtype ") + c10::toString(tensor.scalar_type()));
  }
  if (!tensor.is_meta() && tensor.numel() > 0 && tensor.storage().nbytes() == 0) {
    refuse(id, ErrorKind::unsupported, "has had its storage freed");
  }
  return view_of(tensor);
}

void UnpackedState::refuse(int id, ErrorKind kind, const std::string& reason) const {
  throw Error(kind, quoted_path_of(manifest_.tree, id) + " " + reason);
}

void UnpackedState::mark_for_writing(const std::vector<Pairing>& pairings, DeviceId device,
                                     ErrorCollector& errors) {
  std::vector<bool> is_marked(entries_.size());
  std::vector<const View*> written;
  std::vector<int> owners;
  for (const Pairing& pairing : pairings) {
    const int id = pairing.target;
    if (is_marked[id]) continue;  // It is tied to an earlier one.
    is_marked[id] = true;
    if (manifest_.tensors[id].device.is_meta()) {
      manifest_.tensors.set_device(id, device);
      entries_[id].is_new = true;
    }
    if (entries_[id].is_new) continue;
    for (const View& view : views_[id]) {
      if (!view.conj && !view.neg && !view.may_overlap_itself()) {
        written.push_back(&view);
        owners.push_back(id);
        continue;
      }
      errors.add(ErrorKind::unsupported, [&] {
        return "the template's " + quoted_path_of(manifest_.tree, id) + " cannot be written: " +
               (view.conj || view.neg ? "it is a conjugate or negative view"
                                      : "its strides " + to_text(view.stride) + " overlap");
      });
    }
  }
  if (const auto pair = find_overlap(written)) {
    errors.add(ErrorKind::unsupported, [&] {
      return "the template's " + quoted_path_of(manifest_.tree, owners[pair->first]) + " and " +
             quoted_path_of(manifest_.tree, owners[pair->second]) +
             " overlap in memory without being one tensor, so filling one would change the other";
    });
  }
}

void UnpackedState::prepare(const std::vector<int>& tensors, std::chrono::milliseconds timeout) {
  size_t room = 0;
  for (int id : tensors)
    room += entries_[id].is_new ? TensorAllocator::room_for(manifest_.tensors[id]) : 0;
  TensorAllocator memory(room);
  for (int id : tensors) {
    Entry& entry = entries_[id];
    for (const auto& pending : entry.pending) {
      try {
        pending->wait(timeout);
      } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        refuse(id, error ? error->kind() : ErrorKind::timeout,
               std::string("is still pending: ") + failure.what());
      }
    }
    if (entry.is_new) allocate(id, memory);
    entry.prepared = true;
  }
}

void UnpackedState::prepare_all(std::chrono::milliseconds timeout) {
  std::vector<int> all(entries_.size());
  std::iota(all.begin(), all.end(), 0);
  prepare(all, timeout);
}

void UnpackedState::allocate(int id, TensorAllocator& memory) {
  const TensorSpec& spec = manifest_.tensors[id];
  views_[id].clear();
  allocated_.resize(entries_.size());
  const bool is_trained = std::visit([](const auto* meta) { return meta && requires_grad(*meta); },
                                     entries_[id].original);
  const auto allocate_shard = [&](const ShardSpec& shard) {
    at::Tensor data = memory.make(shard.size, spec.dtype, spec.device);
    if (is_trained) data.set_requires_grad(true);
    views_[id].push_back(view_of(data));
    return data;
  };
  if (!spec.sharded) {
    allocated_[id] = Tensor(allocate_shard(spec.shards[0]));
    return;
  }
  ShardedTensor tensor{spec.shape, to_scalar_type(spec.dtype), to_device(spec.device)};
  tensor.role = spec.role;
  if (const auto* meta = std::get_if<const ShardedTensor*>(&entries_[id].original)) {
    tensor.mesh = (*meta)->mesh;
  }
  for (const ShardSpec& shard : spec.shards) {
    tensor.shards.push_back({allocate_shard(shard), {shard.pieces.begin(), shard.pieces.end()}});
    tensor.device = tensor.shards[0].data.device();
  }
  allocated_[id] = std::move(tensor);
}

State UnpackedState::leaf(int tensor) const {
  const Entry& entry = entries_[tensor];
  if (entry.is_new) return allocated_[tensor];
  if (const auto* plain = std::get_if<const Tensor*>(&entry.original))
    return Tensor((*plain)->data);
  ShardedTensor sharded = *std::get<const ShardedTensor*>(entry.original);
  sharded.pending = nullptr;
  return sharded;
}

State UnpackedState::build() const {
  return map_tensors<State>(manifest_.tree, [&](TensorRef ref) { return leaf(ref.id); });
}

void UnpackedState::write_back(State& state) const {
  write_back(state, manifest_.tree);
}

void UnpackedState::write_back(State& state, const TreeSpec& node) const {
  if (const auto* ref = node.get_if<TensorRef>()) {
    const Entry& entry = entries_[ref->id];
    if (!entry.prepared) return;
    if (entry.is_new) {
      state = allocated_[ref->id];
    } else if (auto* plain = state.get_if<Tensor>()) {
      plain->pending = nullptr;
    } else {
      state.as<ShardedTensor>().pending = nullptr;
    }
  } else if (is_non_tensor_leaf(node)) {
    state = map_tensors<State>(node, [&](TensorRef ref) { return leaf(ref.id); });
  } else if (const auto* dict = node.get_if<TreeSpec::Dict>()) {
    for (size_t i = 0; i < dict->size(); ++i) {
      write_back(state.as<Dict>()[i].second, (*dict)[i].second);
    }
  } else {
    const std::vector<TreeSpec>& items = *sequence_of(node);
    for (size_t i = 0; i < items.size(); ++i) write_back((*sequence_of(state))[i], items[i]);
  }
}

}  // namespace shardproof::detail
