// Encodes an index as the pickle of PyTorch's Metadata object.
#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/dcp/chunk_table.h"
#include "formats/dcp/index.h"
#include "formats/pickle/pickle_writer.h"
#include "formats/pickle/torch_pickle.h"

namespace shardproof::detail {
namespace {

constexpr std::string_view kMetadataModule = "torch.distributed.checkpoint.metadata";
constexpr std::string_view kFilesystemModule = "torch.distributed.checkpoint.filesystem";

// Shapes beyond this many are not memoized, so that the writer's memory stays bounded.
constexpr size_t kMaxMemoizedShapes = 1 << 17;

struct ShapeHash {
  size_t operator()(const Shape& shape) const {
    size_t hash = shape.size();
    for (const int64_t length : shape) hash = hash * 1'000'003 + length;
    return hash;
  }
};

// The name of a class or a field. It is written out once, and taken from pickle's memo after that.
struct MemoizedName {
  std::string_view name;
  std::string_view module;  // Empty for a field.
  PickleWriter::Slot slot;
};

class IndexWriter {
 public:
  // The chunks and locations are those that `for_each_item` gives, which is called twice.
  IndexWriter(const Index& index, const ForEachItem& for_each_item, PickleWriter& out)
      : index_(index), for_each_item_(for_each_item), out_(out), files_(index.files.size()) {}

  void run() {
    object(metadata_class_, [&] {
      field("state_dict_metadata").dict([&] { write_items(); });
      field("planner_data").dict([&] { write_paths(); });
      field("storage_data").dict([&] { write_locations(); });
      if (index_.exact) field(kExactTreeField).dict([&] { write_exact_tree(*index_.exact); });
    });
  }

 private:
  PickleWriter& field(std::string_view name) {
    out_.text(name);
    return out_;
  }

  PickleWriter& field(MemoizedName& key) {
    out_.shared(key.slot, [&] { out_.text(key.name); });
    return out_;
  }

  void push_class(MemoizedName& type) {
    out_.shared(type.slot, [&] { out_.global(type.module, type.name); });
  }

  void instance(MemoizedName& type) {
    push_class(type);
    out_.op(Opcode::empty_tuple);
    out_.op(Opcode::newobj);
  }

  template <class PushFields>
  void object(MemoizedName& type, const PushFields& push_fields) {
    instance(type);
    out_.dict(push_fields);
    out_.op(Opcode::build);
  }

  void size_field(MemoizedName& key, const Shape& values) {
    const auto push = [&] {
      push_class(size_class_);
      out_.integers(values);
      out_.op(Opcode::tuple1);
      out_.op(Opcode::reduce);
    };
    field(key);
    if (shapes_.size() >= kMaxMemoizedShapes && !shapes_.contains(values)) return push();
    out_.shared(shapes_[values], push);
  }

  void write_properties(Dtype dtype) {
    instance(properties_class_);
    out_.shared(dtypes_[dtype], [&] {
      out_.tuple([&] {
        out_.global("torch", dtype->name);
        out_.call("torch.serialization", "_get_layout", [&] { out_.text("torch.strided"); });
        out_.boolean(false);  // requires_grad
        out_.call(kMetadataModule, "_MEM_FORMAT_ENCODING", [&] { out_.integer(0); });
        out_.boolean(false);  // pin_memory
      });
    });
    out_.op(Opcode::build);
  }

  void write_tensor(const Item& item) {
    object(tensor_class_, [&] {
      field(properties_);
      write_properties(item.dtype);
      size_field(size_, item.shape);
      field(chunks_).list([&] {
        for (const Chunk& chunk : item.chunks) {
          object(chunk_class_, [&] {
            size_field(offsets_, chunk.box.offset);
            size_field(sizes_, chunk.box.size);
          });
        }
      });
    });
  }

  void write_items() {
    for_each_item_([&](const Item& item) {
      out_.text(item.key);
      if (item.dtype) {
        write_tensor(item);
      } else {
        instance(bytes_class_);
      }
    });
  }

  void write_paths() {
    for (const Item& item : index_.items) {
      out_.text(item.key);
      out_.tuple([&] {
        for (const Key& key : item.path) write_key(out_, key);
      });
    }
  }

  void write_location(const Item& item, const Shape* offset, const Location& location) {
    object(address_class_, [&] {
      field(fqn_).text(item.key);
      if (offset) size_field(offset_, *offset);
    });
    object(location_class_, [&] {
      const std::string& file = index_.files[location.file];
      field(relative_path_).shared(files_[location.file], [&] { out_.text(file); });
      field(offset_).integer(location.offset);
      field(length_).integer(location.length);
    });
  }

  void write_locations() {
    for_each_item_([&](const Item& item) {
      if (!item.dtype) write_location(item, nullptr, item.location);
      for (const Chunk& chunk : item.chunks)
        write_location(item, &chunk.box.offset, chunk.location);
    });
  }

  void write_exact_tree(const ExactTree& exact) {
    field("version").integer(kExactTreeVersion);
    field("trailer").text("crc32");
    write_value(field("tree"), exact.skeleton, {});
    if (exact.per_rank > 0) field("per_rank").integer(exact.per_rank);
    field("ties").list([&] {
      for (const std::vector<TensorAddress>& tie : exact.ties) {
        out_.list([&] {
          for (const TensorAddress& address : tie) out_.integers({address.item, address.tensor});
        });
      }
    });
  }

  const Index& index_;
  const ForEachItem& for_each_item_;
  PickleWriter& out_;
  MemoizedName properties_class_{"TensorProperties", kMetadataModule};
  MemoizedName tensor_class_{"TensorStorageMetadata", kMetadataModule};
  MemoizedName chunk_class_{"ChunkStorageMetadata", kMetadataModule};
  MemoizedName bytes_class_{"BytesStorageMetadata", kMetadataModule};
  MemoizedName address_class_{"MetadataIndex", kMetadataModule};
  MemoizedName location_class_{"_StorageInfo", kFilesystemModule};
  MemoizedName metadata_class_{"Metadata", kMetadataModule};
  MemoizedName size_class_{"Size", "torch"};
  MemoizedName properties_{"properties"};
  MemoizedName size_{"size"};
  MemoizedName chunks_{"chunks"};
  MemoizedName offsets_{"offsets"};
  MemoizedName sizes_{"sizes"};
  MemoizedName fqn_{"fqn"};
  MemoizedName offset_{"offset"};
  MemoizedName relative_path_{"relative_path"};
  MemoizedName length_{"length"};
  // Items share only immutable objects, so that Python code that changes one item changes no other.
  std::unordered_map<Shape, PickleWriter::Slot, ShapeHash> shapes_;
  std::map<Dtype, PickleWriter::Slot> dtypes_;
  std::vector<PickleWriter::Slot> files_;
};

}  // namespace

void write_index(const Index& head, const ForEachItem& for_each_item, ChunksIn chunks_in,
                 const IndexSink& sink) {
  constexpr size_t kDrainedBytes = 64 << 10;
  ChunkTableWriter out(sink, chunks_in);
  PickleWriter pickle;
  const ForEachItem draining = [&](const auto& visit) {
    for_each_item([&](const Item& item) {
      visit(item);
      if (pickle.size() >= kDrainedBytes) out.add_to_pickle(pickle.take());
    });
  };
  IndexWriter(head, draining, pickle).run();
  out.add_to_pickle(pickle.finish());
  for_each_item([&](const Item& item) { out.add_item(item); });
  out.finish(head.files, head.exact.value());
}

std::string encode(const Index& index, ChunksIn chunks_in) {
  const ForEachItem for_each_item = [&](const auto& visit) {
    std::ranges::for_each(index.items, visit);
  };
  if (!index.exact) {
    PickleWriter pickle;
    IndexWriter(index, for_each_item, pickle).run();
    return pickle.finish();
  }
  std::string bytes;
  write_index(index, for_each_item, chunks_in, [&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace shardproof::detail
