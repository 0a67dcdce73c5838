#include "tensor/unpacked_state.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <variant>

#include "layout/overlap.h"
#include "tensor/aten_conversions.h"
#include "tensor/tensor_allocator.h"

namespace shardproof::detail {
namespace {

// These take two leaves whose first views have the same form.
bool have_one_spec(const Tensor& /*a*/, const Tensor& /*b*/) {
  return true;
}
bool have_one_spec(const ShardedTensor& a, const ShardedTensor& b) {
  return a.shards.size() == 1 && b.shards.size() == 1 && a.shape == b.shape && a.dtype == b.dtype &&
         a.device == b.device && a.role == b.role && a.shards[0].pieces == b.shards[0].pieces &&
         (a.mesh == b.mesh || (a.mesh && b.mesh && *a.mesh == *b.mesh));
}

// An inference tensor has no version counter.
void bump_version(const at::Tensor& tensor) {
  if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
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
  std::vector<TensorLeaf> leaves;
  manifest_.tree = map_tensors<TreeSpec>(state, [&](const auto& tensor) {
    leaves.emplace_back(&tensor);
    return TreeSpec(TensorRef{static_cast<int>(leaves.size()) - 1});
  });
  entries_.reserve(leaves.size());
  views_.reserve(leaves.size());

  TieFinder ties(leaves);
  std::vector<int> ids;
  ids.reserve(leaves.size());
  const auto add = [&](const auto* tensor) {
    const int id = ties.next();
    if (id == std::ssize(entries_)) {
      entries_.push_back({tensor});
      views_.add_tensor();
      describe(static_cast<int>(ids.size()), *tensor);
    }
    if (tensor->pending) pending_.emplace(id, tensor->pending);
    ids.push_back(id);
  };
  for (const TensorLeaf& leaf : leaves) std::visit(add, leaf);
  if (entries_.size() == leaves.size()) return;
  for_each_tensor(manifest_.tree, [&](TensorRef& ref) { ref.id = ids[ref.id]; });
}

UnpackedState::UnpackedState(Manifest manifest)
    : manifest_(std::move(manifest)), entries_(manifest_.tensors.size(), {.is_new = true}) {
  views_.reserve(entries_.size());
  const View unallocated;
  for (size_t id = 0; id < entries_.size(); ++id) {
    views_.add_tensor();
    for (size_t shards = manifest_.tensors[id].shards.size(); shards > 0; --shards) {
      views_.shards.push_back(unallocated);
    }
  }
}

// If the last tensor with the same form of view has the spec of the newest one, appends that spec.
template <class Kind>
bool UnpackedState::repeats_spec(const Kind& tensor) {
  const int id = static_cast<int>(entries_.size()) - 1;
  latest_with_form_.resize(views_.shards.forms().size(), -1);
  int& latest = latest_with_form_[views_.shards.form_number(views_.position(id))];
  const int earlier = std::exchange(latest, id);
  const auto* other = earlier < 0 ? nullptr : std::get_if<const Kind*>(&entries_[earlier].original);
  if (!other || !have_one_spec(**other, tensor)) return false;
  manifest_.tensors.push_back_like(earlier);
  return true;
}

void UnpackedState::describe(int id, const Tensor& tensor) {
  const View view = checked_view(id, tensor.data);
  views_.shards.push_back(view);
  if (repeats_spec(tensor)) return;
  manifest_.tensors.push_back(TensorSpec::plain(view.dtype, view.size, view.device));
}

void UnpackedState::describe(int id, const ShardedTensor& tensor) {
  for (const Shard& shard : tensor.shards) views_.shards.push_back(checked_view(id, shard.data));
  if (tensor.shards.empty() || !repeats_spec(tensor)) {
    manifest_.tensors.push_back(checked_spec(id, tensor));
  }
}

TensorSpec UnpackedState::checked_spec(int id, const ShardedTensor& tensor) const {
  TensorSpec spec{
      to_dtype(tensor.dtype), tensor.shape, to_id(tensor.device), true, {}, tensor.role};
  if (!spec.dtype) {
    refuse(id, ErrorKind::unsupported, std::string("has dtype ") + c10::toString(tensor.dtype));
  }
  if (!checked_bytes(spec.shape, spec.dtype->size) || spec.role.term < 0 ||
      spec.role.term >= spec.role.terms) {
    refuse(id, ErrorKind::shape_mismatch, "has an impossible shape or role");
  }
  for (const Shard& shard : tensor.shards) {
    const View view = view_of(shard.data);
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
  return spec;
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
  std::vector<int> written;  // Positions among the views.
  written.reserve(pairings.size());
  for (const Pairing& pairing : pairings) {
    const int id = pairing.target;
    if (std::exchange(entries_[id].is_written, true)) continue;  // It is tied to an earlier one.
    if (manifest_.tensors[id].device.is_meta()) {
      manifest_.tensors.set_device(id, device);
      entries_[id].is_new = true;
    }
    if (entries_[id].is_new) continue;
    for (int shard = 0; shard < std::ssize(manifest_.tensors[id].shards); ++shard) {
      const ViewList::Form& form = views_.shards.form(views_.position(id, shard));
      const View& view = form.view;
      if (form.is_as_sent || (!view.conj && !view.neg && !view.may_overlap_itself())) {
        written.push_back(views_.position(id, shard));
        continue;
      }
      errors.add(ErrorKind::unsupported, [&] {
        return "the template's " + quoted_path_of(manifest_.tree, id) + " cannot be written: " +
               (view.conj || view.neg ? "it is a conjugate or negative view"
                                      : "its strides " + to_text(view.stride) + " overlap");
      });
    }
  }
  if (const auto pair = find_overlap(views_.shards, written)) {
    errors.add(ErrorKind::unsupported, [&] {
      return "the template's " + quoted_path_of(manifest_.tree, views_.tensor_at(pair->first)) +
             " and " + quoted_path_of(manifest_.tree, views_.tensor_at(pair->second)) +
             " overlap in memory without being one tensor, so filling one would change the other";
    });
  }
}

void UnpackedState::count_as_modified() const {
  for (const Entry& entry : entries_) {
    if (!entry.is_written || entry.is_new) continue;
    if (const auto* plain = std::get_if<const Tensor*>(&entry.original)) {
      bump_version((*plain)->data);
      continue;
    }
    for (const Shard& shard : std::get<const ShardedTensor*>(entry.original)->shards) {
      bump_version(shard.data);
    }
  }
}

void UnpackedState::prepare(const std::vector<int>& tensors, std::chrono::milliseconds timeout) {
  size_t room = 0;
  for (int id : tensors)
    room += entries_[id].is_new ? TensorAllocator::room_for(manifest_.tensors[id]) : 0;
  TensorAllocator memory(room);
  for (int id : tensors) {
    for (auto [pending, end] = pending_.equal_range(id); pending != end; ++pending) {
      try {
        pending->second->wait(timeout);
      } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        refuse(id, error ? error->kind() : ErrorKind::timeout,
               std::string("is still pending: ") + failure.what());
      }
    }
    if (entries_[id].is_new) allocate(id, memory);
    entries_[id].prepared = true;
  }
}

void UnpackedState::prepare_all(std::chrono::milliseconds timeout) {
  std::vector<int> all(entries_.size());
  std::iota(all.begin(), all.end(), 0);
  prepare(all, timeout);
}

void UnpackedState::allocate(int id, TensorAllocator& memory) {
  const TensorSpec& spec = manifest_.tensors[id];
  int position = views_.position(id);
  const bool is_trained = std::visit([](const auto* meta) { return meta && requires_grad(*meta); },
                                     entries_[id].original);
  const auto allocate_shard = [&](const ShardSpec& shard) {
    at::Tensor data = memory.make(shard.size, spec.dtype, spec.device);
    if (is_trained) data.set_requires_grad(true);
    views_.shards.set(position++, view_of(data));
    return data;
  };
  if (!spec.sharded) {
    new_plain_.resize(entries_.size());
    new_plain_[id] = allocate_shard(spec.shards[0]);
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
  new_sharded_[id] = std::move(tensor);
}

State UnpackedState::leaf(int tensor) const {
  const Entry& entry = entries_[tensor];
  if (entry.is_new && manifest_.tensors[tensor].sharded) return new_sharded_.at(tensor);
  if (entry.is_new) return Tensor(new_plain_[tensor]);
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
      state = leaf(ref->id);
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
