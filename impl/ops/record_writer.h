// Writes one rank's data file: a run of records, each what torch.save would make of a value.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/dcp/index.h"
#include "formats/zip/zip_writer.h"
#include "storage/folder.h"
#include "tensor/host_reader.h"

namespace shardproof::detail {

class RecordWriter {
 public:
  // The file is created with the first record. `on_progress` is called before each run of a
  // tensor's bytes, and may throw.
  RecordWriter(const Folder& folder, std::string name, std::function<void()> on_progress = {})
      : folder_(folder), name_(std::move(name)), on_progress_(std::move(on_progress)) {}

  // `value` refers to `tensors`. Returns the record's offset and length.
  Location write(const Outline& value, const std::vector<View>& tensors);

  // Makes the records durable.
  void finish();

  // Removes the file, which no index may refer to.
  void discard();

 private:
  const Folder& folder_;
  std::string name_;
  std::function<void()> on_progress_;
  std::unique_ptr<OutputFile> file_;
  std::optional<ZipWriter> zip_;
  HostStaging staging_;
};

}  // namespace shardproof::detail
