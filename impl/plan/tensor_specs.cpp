#include "plan/tensor_specs.h"

#include <utility>

namespace shardproof::detail {
namespace {

void write_spec(WireWriter& out, const TensorSpec& spec) {
  write_dtype(out, spec.dtype);
  out.shape(spec.shape);
  out.number(static_cast<uint8_t>(spec.device.type));
  out.number(spec.device.index + 1);
  out.number(spec.sharded);
  if (!spec.sharded) return;
  for (int number : {spec.role.term, spec.role.terms, spec.role.replica}) out.number(number);
  out.number(std::ssize(spec.shards));
  for (const ShardSpec& shard : spec.shards) {
    out.shape(shard.size);
    out.number(std::ssize(shard.pieces));
    for (const Piece& piece : shard.pieces) {
      out.box(piece.box);
      out.shape(piece.local_offset);
    }
  }
  out.number(spec.mesh.has_value());
  if (!spec.mesh) return;
  write_axes(out, spec.mesh->axes);
  out.number(spec.mesh->position);
}

TensorSpec read_spec(WireReader& in) {
  TensorSpec spec{read_dtype(in), in.shape()};
  spec.device = {static_cast<int8_t>(in.number()), static_cast<int8_t>(in.number() - 1)};
  spec.sharded = in.number() != 0;
  if (!spec.sharded) return TensorSpec::plain(spec.dtype, spec.shape, spec.device);
  spec.role = {in.small_number(), in.small_number(), in.small_number()};
  for (size_t shards = in.count(); shards > 0; --shards) {
    ShardSpec& shard = spec.shards.emplace_back(ShardSpec{in.shape()});
    for (size_t pieces = in.count(); pieces > 0; --pieces)
      shard.pieces.push_back({in.box(), in.shape()});
  }
  if (in.number() != 0) spec.mesh = MeshShard{read_axes(in), in.small_number()};
  return spec;
}

std::string encoding_of(const TensorSpec& spec) {
  WireWriter out;
  write_spec(out, spec);
  return out.take();
}

}  // namespace

void write_dtype(WireWriter& out, Dtype dtype) {
  out.number(dtype - all_dtypes().data());
}

Dtype read_dtype(WireReader& in) {
  const auto code = static_cast<size_t>(in.number());
  if (code >= all_dtypes().size()) WireReader::malformed();
  return &all_dtypes()[code];
}

void write_axes(WireWriter& out, const MeshAxes& axes) {
  out.number(std::ssize(axes));
  for (const auto& [ranks, dim, factor] : axes) {
    for (const int64_t number : {ranks, int64_t{dim + 1}, factor}) out.number(number);
  }
}

MeshAxes read_axes(WireReader& in) {
  MeshAxes axes(in.count());
  for (MeshAxis& axis : axes) axis = {in.number(), in.small_number() - 1, in.number()};
  return axes;
}

TensorSpec TensorSpec::plain(Dtype dtype, const Shape& shape, DeviceId device) {
  TensorSpec spec{dtype, shape, device};
  ShardSpec& shard = spec.shards.emplace_back();
  shard.size = shape;
  if (volume(shape) > 0) shard.pieces.push_back({whole(shape), Shape(shape.size(), 0)});
  return spec;
}

TensorSpecs::TensorSpecs(std::initializer_list<TensorSpec> specs) {
  for (const TensorSpec& spec : specs) push_back(spec);
}

void TensorSpecs::push_back(TensorSpec spec) {
  const bool repeats = size() > 0 && spec == (*this)[size() - 1];
  spec_ids_.push_back(repeats ? spec_id(size() - 1) : find_or_add(std::move(spec)));
}

void TensorSpecs::set_device(size_t id, DeviceId device) {
  if ((*this)[id].device == device) return;
  TensorSpec spec = (*this)[id];
  spec.device = device;
  set(id, std::move(spec));
}

int TensorSpecs::find_or_add(TensorSpec spec) {
  for (size_t number = spec_id_by_encoding_.size(); number < distinct_.size(); ++number) {
    spec_id_by_encoding_.emplace(encoding_of(distinct_[number]), number);
  }
  const auto [entry, is_new] =
      spec_id_by_encoding_.try_emplace(encoding_of(spec), distinct_.size());
  if (is_new) distinct_.push_back(std::move(spec));
  return entry->second;
}

std::string TensorSpecs::encode() const {
  WireWriter out;
  out.number(std::ssize(distinct_));
  for (const TensorSpec& spec : distinct_) write_spec(out, spec);
  out.number(std::ssize(spec_ids_));
  for (const int number : spec_ids_) out.number(number);
  return out.take();
}

TensorSpecs TensorSpecs::decode(std::string_view bytes) {
  WireReader in(bytes);
  TensorSpecs specs;
  specs.distinct_.resize(in.count());
  for (TensorSpec& spec : specs.distinct_) spec = read_spec(in);
  specs.spec_ids_.resize(in.count());
  for (int& number : specs.spec_ids_) {
    number = in.small_number();
    if (number < 0 || number >= std::ssize(specs.distinct_)) WireReader::malformed();
  }
  return specs;
}

}  // namespace shardproof::detail
