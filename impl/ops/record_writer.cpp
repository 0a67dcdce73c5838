#include "ops/record_writer.h"

#include <string_view>

#include "formats/pickle/torch_pickle.h"

namespace shardproof::detail {

Location RecordWriter::write(const TreeSpec& value, const std::vector<View>& tensors) {
  if (!file_) {
    file_ = folder_.files().create(folder_ / name_);
    zip_.emplace(*file_);
  }
  const int64_t start = zip_->position();
  const View* chunk = value.get_if<TensorRef>() ? tensors.data() : nullptr;
  const bool is_plain = chunk && chunk->device.is_host() && chunk->is_contiguous_bytes();
  if (RecordPattern* pattern = is_plain ? patterns_.find(chunk->dtype, chunk->size) : nullptr) {
    pattern->write(std::string_view(reinterpret_cast<const char*>(chunk->data), chunk->bytes()),
                   *zip_);
  } else {
    write_archive(value, tensors);
  }
  return {.offset = start, .length = zip_->position() - start};
}

void RecordWriter::write_archive(const TreeSpec& value, const std::vector<View>& tensors) {
  std::vector<StoredTensor> stored;
  stored.reserve(tensors.size());
  for (const View& view : tensors) {
    stored.push_back(
        {view.dtype, std::to_string(stored.size()), view.size, row_major_strides(view.size)});
  }
  PickleWriter pickle;
  const std::vector<std::string_view> storages = write_value(pickle, value, stored);
  zip_->add_entry("data.pkl", pickle.finish());
  for (size_t i = 0; i < tensors.size(); ++i) {
    zip_->begin_entry("data/" + stored[i].storage, tensors[i].bytes());
    host_reader_.stream(tensors[i], [&](std::string_view run) {
      if (on_progress_) on_progress_();
      zip_->append(run);
    });
    zip_->end_entry();
  }
  for (size_t i = 0; i < storages.size(); ++i) {
    zip_->add_entry("data/" + std::to_string(tensors.size() + i), storages[i]);
  }
  zip_->add_entry("version", "3\n");
  zip_->end_archive();
}

void RecordWriter::finish() {
  if (!file_) return;
  zip_->flush();
  file_->sync_and_close();
}

void RecordWriter::discard() {
  if (!file_) return;
  zip_.reset();
  file_.reset();
  folder_.try_remove(name_);
}

}  // namespace shardproof::detail
