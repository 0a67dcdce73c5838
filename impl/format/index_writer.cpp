#include "format/crc32.h"
#include "format/index.h"
#include "format/little_endian.h"
#include "format/pickle_writer.h"
#include "format/torch_pickle.h"

namespace shardproof::detail {
namespace {

constexpr std::string_view kMetadataModule = "torch.distributed.checkpoint.metadata";
constexpr std::string_view kFilesystemModule = "torch.distributed.checkpoint.filesystem";

// Names of classes, fields, dtypes and files are memo labels; no two of these are the same.
class IndexWriter {
 public:
  explicit IndexWriter(const Index& index) : index_(index) {}

  std::string run() {
    object(kMetadataModule, "Metadata", [&] {
      field("state_dict_metadata").dict([&] { write_items(); });
      field("planner_data").dict([&] { write_paths(); });
      field("storage_data").dict([&] { write_locations(); });
      if (index_.exact) field(kExactTreeField).dict([&] { write_exact_tree(*index_.exact); });
    });
    std::string bytes = out_.finish();
    if (index_.exact) {
      const uint32_t crc = crc32(bytes);
      bytes += kTrailerMagic;
      put_number(bytes, crc, 4);
    }
    return bytes;
  }

 private:
  PickleWriter& field(std::string_view name) {
    out_.shared(name, [&] { out_.text(name); });
    return out_;
  }

  void instance(std::string_view module, std::string_view name) {
    out_.shared(name, [&] { out_.global(module, name); });
    out_.op(Opcode::empty_tuple);
    out_.op(Opcode::newobj);
  }

  template <class PushFields>
  void object(std::string_view module, std::string_view name, const PushFields& push_fields) {
    instance(module, name);
    out_.dict(push_fields);
    out_.op(Opcode::build);
  }

  void size_field(std::string_view name, const Shape& values) {
    field(name).shared("Size", [&] { out_.global("torch", "Size"); });
    out_.integers(values);
    out_.op(Opcode::tuple1);
    out_.op(Opcode::reduce);
  }

  void write_properties(Dtype dtype) {
    instance(kMetadataModule, "TensorProperties");
    out_.shared(dtype->name, [&] {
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
    object(kMetadataModule, "TensorStorageMetadata", [&] {
      field("properties");
      write_properties(item.dtype);
      size_field("size", item.shape);
      field("chunks").list([&] {
        for (const Chunk& chunk : item.chunks) {
          object(kMetadataModule, "ChunkStorageMetadata", [&] {
            size_field("offsets", chunk.box.offset);
            size_field("sizes", chunk.box.size);
          });
        }
      });
    });
  }

  void write_items() {
    for (const Item& item : index_.items) {
      out_.text(item.key);
      if (item.dtype) {
        write_tensor(item);
      } else {
        instance(kMetadataModule, "BytesStorageMetadata");
      }
    }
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
    object(kMetadataModule, "MetadataIndex", [&] {
      field("fqn").text(item.key);
      if (offset) size_field("offset", *offset);
    });
    object(kFilesystemModule, "_StorageInfo", [&] {
      const std::string& file = index_.files[location.file];
      field("relative_path").shared(file, [&] { out_.text(file); });
      field("offset").integer(location.offset);
      field("length").integer(location.length);
    });
  }

  void write_locations() {
    for (const Item& item : index_.items) {
      if (!item.dtype) write_location(item, nullptr, item.location);
      for (const Chunk& chunk : item.chunks)
        write_location(item, &chunk.box.offset, chunk.location);
    }
  }

  void write_exact_tree(const ExactTree& exact) {
    field("version").integer(kExactTreeVersion);
    field("trailer").text("crc32");
    write_value(field("tree"), exact.skeleton, {});
    field("ties").list([&] {
      for (const std::vector<TensorAddress>& tie : exact.ties) {
        out_.list([&] {
          for (const TensorAddress& address : tie) out_.integers({address.item, address.tensor});
        });
      }
    });
  }

  const Index& index_;
  PickleWriter out_;
};

}  // namespace

std::string encode(const Index& index) {
  return IndexWriter(index).run();
}

}  // namespace shardproof::detail
