#include "resume/folder_use.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

namespace harness::resume {
namespace {

bool agree_in(Reading reading, const FolderEntry& one, const FolderEntry& other,
              const FolderUse::Comparison& how) {
  const auto is_log = [&](const FolderEntry& entry) {
    return how.logs.contains(entry.version.file);
  };
  if (one.kind != other.kind || one.target != other.target) return false;
  if (one.kind != FolderEntry::Kind::file || one.version == other.version) return true;
  if (reading == Reading::kind || reading == Reading::names) return true;
  if (reading == Reading::size && is_log(one) && is_log(other)) return true;
  if (how.roughly && !how.is_whole(one.version) && !how.is_whole(other.version)) return true;
  return how.log.size_of(one.version) == 0 && how.log.size_of(other.version) == 0;
}

}  // namespace

bool FolderUse::was_replaced_before(const std::string& path, size_t call) const {
  for (std::string each = path; !each.empty(); each = parent_path_of(each)) {
    const auto found = replaced_.find(each);
    if (found != replaced_.end() && found->second < call) return true;
  }
  return false;
}

void FolderUse::read(const std::string& path, Reading reading) {
  if (!has_replaced(path)) readings_.try_emplace({path, reading}, calls_);
}

void FolderUse::replace(const std::string& path, std::optional<int> written_at_step) {
  replaced_.try_emplace(path, calls_);
  if (!written_at_step) return;
  written_at_[path] = *written_at_step;
  named_.push_back(path);
}

void FolderUse::note(const ProgramEvent& event, const std::filesystem::path& out, int step) {
  using Kind = FileCall::Kind;
  const FileCall& call = event.call;
  const std::string& path = event.path;
  ++calls_;
  for (const std::string& link : event.links) read(link, Reading::kind);
  std::error_code unknown;
  const auto exists_now = [&](const std::string& each) {
    return exists(symlink_status(out / each, unknown));
  };
  if (call.kind == Kind::examine) {
    read(path, Reading::size);
  } else if (call.kind == Kind::list) {
    read(path, Reading::names);
  } else if (call.kind == Kind::write || call.kind == Kind::resize) {
    if (call.descriptor < 0) read(path, Reading::contents);
    written_at_[path] = step;
  } else if (call.kind == Kind::open) {
    const bool creates = (call.flags & O_CREAT) != 0;
    const bool appends = (call.flags & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_WRONLY);
    if (creates) read(parent_path_of(path), Reading::kind);
    if ((call.flags & (O_TRUNC | O_EXCL)) == 0)
      return read(path, appends ? Reading::size : Reading::contents);
    if (!creates || (call.flags & O_EXCL) != 0) read(path, Reading::kind);
    if ((call.flags & O_EXCL) != 0 ? !exists_now(path)
                                   : exists_now(creates ? parent_path_of(path) : path)) {
      replace(path, step);
    }
  } else if (call.kind == Kind::rename || call.kind == Kind::link) {
    const bool is_folder = is_directory(symlink_status(out / event.source, unknown));
    const bool can_overwrite = call.kind == Kind::rename && call.flags == 0;
    read(event.source, is_folder ? Reading::tree : Reading::contents);
    read(parent_path_of(path), Reading::kind);
    if ((call.flags & RENAME_EXCHANGE) != 0 && call.kind == Kind::rename) read(path, Reading::tree);
    if (is_folder || !can_overwrite) read(path, Reading::names);
    if (!exists_now(event.source)) return;
    if (call.kind == Kind::rename) replace(event.source, std::nullopt);
    if (!exists_now(path) || (can_overwrite && !is_folder)) replace(path, step);
    written_at_[path] = step;
  } else if (call.kind == Kind::make_folder || call.kind == Kind::symlink ||
             call.kind == Kind::remove) {
    read(parent_path_of(path), Reading::kind);
    read(path, (call.flags & AT_REMOVEDIR) != 0 ? Reading::names : Reading::kind);
    if (call.kind == Kind::remove && call.flags == 0 &&
        !is_directory(symlink_status(out / path, unknown))) {
      replace(path, std::nullopt);
    }
  }
}

bool FolderUse::agree(const FolderState& one, const FolderState& other,
                      const Comparison& how) const {
  return std::ranges::all_of(readings_, [&](const auto& each) {
    const auto& [path, reading] = each.first;
    if (!agree_in(reading, one.at(path), other.at(path), how)) return false;
    if (reading < Reading::names || how.roughly) return true;
    auto inner = one.under(path);
    inner.merge(other.under(path));
    return std::ranges::all_of(inner, [&, &path = path, reading = reading](const auto& entry) {
      const std::string& name = entry.first;
      return (reading == Reading::names && parent_path_of(name) != path) ||
             was_replaced_before(name, each.second) ||
             agree_in(reading, one.at(name), other.at(name), how);
    });
  });
}

std::vector<std::string> FolderUse::examined() const {
  std::multimap<size_t, std::string> by_call;
  for (const auto& [reading, call] : readings_) by_call.emplace(call, reading.first);
  std::vector<std::string> paths;
  std::set<std::string> seen;
  for (const auto& [call, path] : by_call) {
    if (!path.empty() && seen.insert(path).second) paths.push_back(path);
  }
  return paths;
}

std::vector<std::string> FolderUse::opened(const FolderState& state) const {
  std::vector<std::string> paths;
  for (const auto& [reading, call] : readings_) {
    if (reading.second == Reading::contents &&
        state.at(reading.first).kind == FolderEntry::Kind::file) {
      paths.push_back(reading.first);
    }
  }
  return paths;
}

std::optional<int> FolderUse::written_at(const std::string& path) const {
  std::optional<int> step;
  for (const auto& [written, when] : written_at_) {
    if (is_at_or_under(written, path) || is_at_or_under(path, written))
      step = std::max(step.value_or(0), when);
  }
  return step;
}

}  // namespace harness::resume
