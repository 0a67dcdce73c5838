#include "tests/simulated_disk.h"

#include <set>
#include <utility>

#include "shardproof/error.h"

namespace shardproof {

class SimulatedDisk::File final : public detail::InputFile, public detail::OutputFile {
 public:
  File(SimulatedDisk& disk, std::string path, std::shared_ptr<Contents> contents)
      : disk_(disk), path_(std::move(path)), contents_(std::move(contents)) {}

  int64_t size() const override {
    const std::lock_guard lock(disk_.mutex_);
    return std::ssize(contents_->bytes);
  }

  void read(int64_t offset, void* out, int64_t bytes) const override {
    disk_.before({"read", path_, offset, bytes});
    if (offset + bytes > size()) throw Error(ErrorKind::io, "a read past the end of " + path_);
    const std::lock_guard lock(disk_.mutex_);
    contents_->bytes.copy(static_cast<char*>(out), bytes, offset);
  }

  void append(std::string_view bytes) override {
    disk_.before({"append", path_});
    const std::lock_guard lock(disk_.mutex_);
    contents_->bytes += bytes;
  }

  void sync_and_close() override {
    disk_.before({"sync", path_});
    const std::lock_guard lock(disk_.mutex_);
    contents_->synced = contents_->bytes.size();
  }

 private:
  SimulatedDisk& disk_;
  std::string path_;
  std::shared_ptr<Contents> contents_;
};

SimulatedDisk::SimulatedDisk(const Image& image) {
  for (const auto& [path, bytes] : image) {
    names_[path] = std::make_shared<Contents>(Contents{bytes, bytes.size()});
  }
  durable_ = names_;
}

SimulatedDisk::Image SimulatedDisk::image_of(const FilePath& folder, const FilePath& as) {
  Image image;
  for (const std::string& name : detail::native_file_system().list(folder)) {
    const auto file = detail::native_file_system().open(folder / name);
    if (!file) continue;
    std::string& bytes = image[as / name];
    bytes.resize(file->size());
    file->read(0, bytes.data(), file->size());
  }
  return image;
}

SimulatedDisk::Image SimulatedDisk::image() const {
  const std::lock_guard lock(mutex_);
  Image image;
  for (const auto& [path, contents] : names_) image[path] = contents->bytes;
  return image;
}

std::vector<SimulatedDisk::Image> SimulatedDisk::images_after_power_cut() const {
  const std::lock_guard lock(mutex_);
  std::set<Image> images;
  for (size_t lasted = 0; lasted < size_t{1} << unsynced_.size(); ++lasted) {
    Names names = durable_;
    for (size_t i = 0; i < unsynced_.size(); ++i) {
      if (lasted >> i & 1) apply(unsynced_[i], names);
    }
    Image image;
    for (const auto& [path, contents] : names) {
      image[path] = contents->bytes.substr(0, contents->synced);
    }
    images.insert(std::move(image));
  }
  return {images.begin(), images.end()};
}

std::unique_ptr<detail::InputFile> SimulatedDisk::open(const FilePath& path) {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(path);
  return found == names_.end() ? nullptr : std::make_unique<File>(*this, path, found->second);
}

std::unique_ptr<detail::OutputFile> SimulatedDisk::create(const FilePath& path) {
  before({"create", path});
  const std::lock_guard lock(mutex_);
  if (names_.contains(path)) throw Error(ErrorKind::io, path.string() + " exists");
  change({{path, std::make_shared<Contents>()}});
  return std::make_unique<File>(*this, path, names_[path]);
}

void SimulatedDisk::rename(const FilePath& from, const FilePath& to) {
  before({"rename", from});
  const std::lock_guard lock(mutex_);
  change({{from, nullptr}, {to, names_.at(from)}});
}

void SimulatedDisk::remove(const FilePath& path) {
  before({"remove", path});
  const std::lock_guard lock(mutex_);
  if (names_.contains(path)) change({{path, nullptr}});
}

std::vector<std::string> SimulatedDisk::list(const FilePath& folder) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& entry : names_) {
    const FilePath path = entry.first;
    if (path.parent_path() == folder) names.push_back(path.filename());
  }
  return names;
}

void SimulatedDisk::create_folder(const FilePath& folder) {
  before({"create_folder", folder});
}

void SimulatedDisk::sync_folder(const FilePath& folder) {
  before({"sync_folder", folder});
  const std::lock_guard lock(mutex_);
  std::vector<Names> others;
  for (Names& change : unsynced_) {
    if (FilePath(change.begin()->first).parent_path() == folder) {
      apply(change, durable_);
    } else {
      others.push_back(std::move(change));
    }
  }
  unsynced_ = std::move(others);
}

void SimulatedDisk::apply(const Names& change, Names& names) {
  for (const auto& [path, contents] : change) {
    if (contents) {
      names[path] = contents;
    } else {
      names.erase(path);
    }
  }
}

void SimulatedDisk::change(const Names& change) {
  apply(change, names_);
  unsynced_.push_back(change);
}

}  // namespace shardproof
