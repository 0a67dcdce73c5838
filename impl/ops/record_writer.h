// Writes one rank's data file: a series of records, each a zip archive as torch.save would write
// it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/dcp/index.h"
#include "formats/dcp/record_pattern.h"
#include "formats/zip/zip_writer.h"
#include "storage/folder.h"
#include "tensor/host_reader.h"

namespace shardproof::detail {

class RecordWriter {
 public:
  // The folder must outlive the writer. The file is created with the first record, so a rank with
  // none makes no file. `on_progress` is called before each run of a tensor's bytes is written, and
  // may throw to stop the write.
  RecordWriter(const Folder& folder, std::string name, std::function<void()> on_progress = {})
      : folder_(folder), name_(std::move(name)), on_progress_(std::move(on_progress)) {}

  // Appends a record. The TensorRefs in `value` index `tensors`. Returns the record's offset and
  // length.
  Location write(const TreeSpec& value, const std::vector<View>& tensors);

  // Makes the records durable.
  void finish();

  // Removes the file. No index may refer to it.
  void discard();

 private:
  void write_archive(const TreeSpec& value, const std::vector<View>& tensors);

  const Folder& folder_;
  std::string name_;
  std::function<void()> on_progress_;
  std::unique_ptr<OutputFile> file_;
  std::optional<ZipWriter> zip_;
  HostReader host_reader_;
  RecordPatterns patterns_;
};

}  // namespace shardproof::detail
