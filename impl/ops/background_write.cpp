#include "ops/background_write.h"

#include <atomic>
#include <future>
#include <utility>

#include "ops/record_writer.h"

namespace shardproof::detail {

// What the thread uses. It shares ownership, since it may outlive the BackgroundWrite.
struct BackgroundWrite::Shared {
  std::shared_ptr<Transaction> transaction;
  std::string file;
  std::atomic<int64_t> progress = 0;
  // Set by the thread when it has written everything, and by an owner that abandons the save.
  // Whichever of the two comes second removes the file.
  std::atomic<bool> is_released = false;
  std::promise<std::vector<Location>> promise;
  std::future<std::vector<Location>> result = promise.get_future();

  void step() {
    ++progress;
    if (is_released) throw Error(ErrorKind::io, "the save was abandoned");
  }

  void release() {
    if (is_released.exchange(true)) transaction->folder().try_remove(file);
  }

  std::vector<Location> write(bool is_leader, Snapshot snapshot) {
    const Folder& folder = transaction->folder();
    is_leader ? transaction->begin() : folder.files().create_folder(folder.path());
    RecordWriter writer(folder, file, [this] { step(); });
    std::vector<Location> locations;
    locations.reserve(snapshot.records.size());
    for (const Snapshot::Record& record : snapshot.records) {
      step();
      locations.push_back(writer.write(record.value, record.tensors));
    }
    snapshot = {};
    writer.finish();
    return locations;
  }

  void run(bool is_leader, Snapshot snapshot) {
    try {
      std::vector<Location> locations = write(is_leader, std::move(snapshot));
      release();
      promise.set_value(std::move(locations));
    } catch (...) {
      transaction->folder().try_remove(file);
      promise.set_exception(std::current_exception());
    }
  }
};

BackgroundWrite::BackgroundWrite(std::shared_ptr<Transaction> transaction, int rank, bool is_leader,
                                 Snapshot snapshot)
    : shared_(std::make_shared<Shared>()) {
  shared_->file = transaction->data_file(rank);
  shared_->transaction = std::move(transaction);
  thread_ = std::thread(&Shared::run, shared_, is_leader, std::move(snapshot));
}

BackgroundWrite::~BackgroundWrite() {
  if (!thread_.joinable()) return;
  shared_->release();
  if (shared_->result.wait_for(std::chrono::seconds(1)) == std::future_status::ready) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

std::vector<Location> BackgroundWrite::finish(std::chrono::milliseconds stall_timeout) {
  for (int64_t seen = shared_->progress;
       shared_->result.wait_for(stall_timeout) != std::future_status::ready;) {
    const int64_t progress = shared_->progress;
    if (std::exchange(seen, progress) != progress) continue;
    throw Error(ErrorKind::timeout,
                "writing " + (shared_->transaction->folder() / shared_->file).string() +
                    " has made no progress for " + std::to_string(stall_timeout.count()) + " ms");
  }
  thread_.join();
  return shared_->result.get();
}

}  // namespace shardproof::detail
