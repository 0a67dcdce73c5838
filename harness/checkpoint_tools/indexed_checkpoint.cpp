// A Checkpoint whose records an index lists: DCP, or safetensors, whose headers serve as one.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "checkpoint/raw_index.h"
#include "checkpoint/record_reader.h"
#include "checkpoint/torch_file.h"
#include "checkpoint_tools/checkpoint.h"
#include "values/text.h"

namespace harness {
namespace {

using impl::Item;
using shardproof::Box;
using shardproof::Error;

impl::Index read_index(const Part& part) {
  const impl::Folder folder = part.stored_in();
  if (part.kind == Part::Kind::dcp) {
    const impl::Folder target(folder.files(),
                              part.index.empty() ? folder.path() : folder / part.index);
    return impl::decode_index(impl::read_raw_index(target), folder);
  }
  for (const std::string& file : part.files) open_stored(folder / file);  // It names broken links.
  if (!part.index.empty()) return impl::decode_index(impl::read_mapped(folder, part.index), folder);
  const std::set<std::string> names(part.files.begin(), part.files.end());
  if (!part.stands_alone) impl::check_numbering(folder, names);
  impl::RawIndex raw = impl::read_safetensors(folder, names);
  raw.is_one_file = part.stands_alone;
  return impl::decode_index(raw, folder);
}

// Finds the data files that are missing or too short. Each is one problem, however many records it
// should hold.
class LostRecords {
 public:
  LostRecords(const impl::Folder& folder, const impl::Index& index) : files_(index.files.size()) {
    for (size_t i = 0; i < files_.size(); ++i) {
      files_[i].path = folder / index.files[i];
      files_[i].unopened = error_of([&] { files_[i].size = open_stored(files_[i].path).size(); });
    }
    for (const Item& item : index.items) {
      if (item.error) continue;
      impl::for_each_record(item, [&](const Box&, const impl::Location& location) {
        if (!is_lost(location)) return;
        File& file = files_[location.file];
        if (file.lost++ == 0) file.first_key = item.key;
      });
    }
  }

  // Throws Error (corrupt) if the record is lost.
  void check(const impl::Location& location) const {
    if (!is_lost(location)) return;
    const File& file = files_[location.file];
    impl::throw_corrupt(fmt::format(
        "{}; that loses {}, of '{}'{}",
        file.unopened ? file.unopened->what()
                      : fmt::format("{}: the file has only {} bytes", file.path, file.size),
        plural(file.lost, "record"), file.first_key, file.lost > 1 ? " and others" : ""));
  }

 private:
  struct File {
    std::string path;
    std::optional<Error> unopened;
    int64_t size = 0;
    size_t lost = 0;
    std::string first_key;
  };

  bool is_lost(const impl::Location& at) const {
    if (at.file < 0 || at.offset < 0) return false;  // Reading it says what is wrong.
    return files_[at.file].unopened || at.length > files_[at.file].size - at.offset;
  }

  std::vector<File> files_;
};

class IndexedCheckpoint final : public Checkpoint {
 public:
  explicit IndexedCheckpoint(const Part& part)
      : folder_(part.stored_in()),
        index_(read_index(part)),
        reader_(folder_, index_.files),
        lost_(folder_, index_) {}

  std::string layout() const override {
    constexpr const char* kNames[] = {"dcp", "dcp-per-rank", "safetensors"};
    return kNames[static_cast<int>(index_.format)];
  }

  size_t file_count() const override { return index_.files.size(); }

  Verified verify(Problems& problems, Progress& progress) override {
    const size_t earlier_problems = problems.count();
    const std::vector<Record> records = list_records(problems);
    if (problems.count() == earlier_problems) problems.check([&] { check_tree(); });
    Verified verified{index_.items.size(), records.size()};
    verified.has_unchecked_index = !index_.exact;
    for (const Record& record : records) {
      verified.bytes += static_cast<double>(record.location.length);
      // A compressed record yields more bytes than this, and progress counts only these.
      int64_t left = record.location.length;
      const auto on_read = [&](int64_t count) {
        progress.advance(std::min(count, left));
        left -= std::min(count, left);
      };
      problems.check([&] {
        lost_.check(record.location);
        verified.unchecked_records +=
            !reader_.verify(*record.item, record.box, record.location, on_read);
      });
      on_read(left);
    }
    return verified;
  }

 private:
  struct Record {
    const Item* item;
    Box box;
    impl::Location location;

    auto place() const { return std::tuple(location.file, location.offset, location.length); }
  };

  // Throws Error if the index alone shows that the item cannot be read.
  static void check_indexed(const Item& item) {
    if (item.error) throw Error(*item.error);
    if (item.dtype) impl::check_chunks(item);
  }

  // Returns each record once, in the order in which they are stored.
  std::vector<Record> list_records(Problems& problems) const {
    std::vector<Record> records;
    for (const Item& item : index_.items) {
      if (problems.check([&] { check_indexed(item); })) continue;
      impl::for_each_record(item, [&](const Box& box, const impl::Location& at) {
        records.push_back({&item, box, at});
      });
    }
    std::ranges::stable_sort(records, {}, &Record::place);
    if (index_.exact) {  // Only our own tied tensors share records.
      records.erase(std::ranges::unique(records, {}, &Record::place).begin(), records.end());
    }
    return records;
  }

  void check_tree() const {
    const impl::SavedState saved =
        impl::saved_state(impl::catalog_of(index_), [](const Item&) { return std::nullopt; });
    if (!saved.unreadable.empty()) throw Error(saved.unreadable[0]);
  }

  std::vector<Leaf> list(bool enters_containers) override {
    std::vector<Leaf> leaves;
    for (const Item& item : index_.items) {
      Leaf leaf{item.key};
      if (item.dtype && !item.error) {
        leaf = {item.key, {}, false, item.dtype, impl::whole(item.shape), &item};
        leaf.open = [this, &item](int chunk) {
          return reader_.open_chunk(item, item.chunks[chunk]);
        };
      }
      leaf.error = error_of([&] {
        check_indexed(item);
        leaf.is_lost = true;
        for (const impl::Chunk& chunk : item.chunks) lost_.check(chunk.location);
        if (!item.dtype) lost_.check(item.location);
        leaf.is_lost = false;
        if (item.dtype) return;
        leaf.pickle = object(item).pickle();
        leaf.value = &leaf.pickle->pickle.root();
      });
      if (enters_containers && leaf.value) {
        add_contents(item, leaves);
      } else {
        leaves.push_back(std::move(leaf));
      }
    }
    return leaves;
  }

  void add_contents(const Item& item, std::vector<Leaf>& leaves) {
    const impl::TorchFile& file = object(item);
    for (const impl::FlatLeaf& flat : file.leaves()) {
      Leaf& leaf = leaves.emplace_back(Leaf::from(flat, file.pickle()));
      if (flat.tensor) leaf.open = [this, &item, flat](int) { return object(item).open(flat); };
    }
    add_side_effects(leaves, file.pickle()->pickle, item.key, file.name());
  }

  // Opens the record of an item that is not a tensor. Only the latest is kept, since each holds a
  // file open.
  impl::TorchFile& object(const Item& item) {
    if (object_item_ != &item) {
      object_item_ = nullptr;
      const impl::ByteRange record = reader_.open_object(item);
      const std::string file = folder_ / index_.files[item.location.file];
      object_.emplace("'" + item.key + "' in " + file, record, item.key);
      object_item_ = &item;
    }
    return *object_;
  }

  const impl::Folder folder_;
  const impl::Index index_;
  impl::RecordReader reader_;
  const LostRecords lost_;
  const Item* object_item_ = nullptr;
  std::optional<impl::TorchFile> object_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_indexed_checkpoint(const Part& part) {
  return std::make_unique<IndexedCheckpoint>(part);
}

}  // namespace harness
