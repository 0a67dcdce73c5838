#include "resume/replayed_folder.h"

namespace harness::resume {
namespace {

template <class Value>
Value value_or_empty(const std::map<std::string, Value>& values, const std::string& key) {
  const auto found = values.find(key);
  return found == values.end() ? Value() : found->second;
}

std::string file_identity(int file) {
  return "f" + std::to_string(file);
}

}  // namespace

std::string ReplayedFolder::identity_at(const std::filesystem::path& path) const {
  std::string id = "d0";
  for (const std::filesystem::path& part : path) {
    const auto folder = names_.find(id);
    id = folder == names_.end() ? "" : value_or_empty(folder->second, part);
  }
  return id;
}

ReplayedFolder::Identities ReplayedFolder::entries_in(const std::filesystem::path& folder) const {
  return value_or_empty(names_, identity_at(folder));
}

void ReplayedFolder::keep_contents(const std::filesystem::path& /*path*/, const std::string& id) {
  synced_edits_[id] = edits_[id];
}

void ReplayedFolder::keep_name(const std::string& folder, const std::string& name,
                               const std::string& id) {
  synced_names_[folder][name] = id;
  if (!id.starts_with('l')) named_.insert(id);
}

ReplayedFolder::Identities ReplayedFolder::kept_names(const std::string& folder) const {
  return value_or_empty(synced_names_, folder);
}

void ReplayedFolder::name(const std::filesystem::path& path, const std::string& id) {
  Identities& folder = names_[identity_at(path.parent_path())];
  folder.erase(path.filename());
  if (!id.empty()) folder[path.filename()] = id;
}

size_t ReplayedFolder::edits_of(int file) const {
  return value_or_empty(edits_, file_identity(file));
}

void ReplayedFolder::apply(const Change& change) {
  using Kind = Change::Kind;
  switch (change.kind) {
    case Kind::create:
    case Kind::link:
      return name(change.path, file_identity(change.file));
    case Kind::make_folder:
      return name(change.path, "d" + std::to_string(++folders_));
    case Kind::symlink:
      return name(change.path, "l" + change.source);
    case Kind::remove:
      return name(change.path, "");
    case Kind::rename:
    case Kind::exchange: {
      const std::string moved = identity_at(change.source);
      const std::string replaced = identity_at(change.path);
      // Renaming a file to another of its own names does nothing.
      if (moved == replaced && !moved.starts_with('l')) return;
      name(change.source, change.kind == Kind::exchange ? replaced : "");
      return name(change.path, moved);
    }
    case Kind::resize:
    case Kind::write:
      ++edits_[file_identity(change.file)];
      if (change.is_synchronous) apply_sync(change.path);
      return;
    case Kind::sync:
      return apply_sync(change.path);
    case Kind::sync_all:
      return apply_sync_of_all();
  }
}

std::map<std::string, FolderEntry> ReplayedFolder::entries(Interruption interruption) const {
  std::map<std::string, FolderEntry> found;
  const auto& edits = interruption == Interruption::kill ? edits_ : synced_edits_;
  for (const auto& [path, id] : survivors(
           interruption == Interruption::power_cut_synced_names ? Names::synced : Names::all)) {
    FolderEntry& entry = found[path] = {FolderEntry::Kind::folder};
    if (id.starts_with('l')) entry = {FolderEntry::Kind::symlink, {}, id.substr(1)};
    if (id.starts_with('f')) {
      entry = {FolderEntry::Kind::file, {std::stoi(id.substr(1)), value_or_empty(edits, id)}};
    }
  }
  return found;
}

}  // namespace harness::resume
