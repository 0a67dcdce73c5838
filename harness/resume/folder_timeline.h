// The moments at which a recorded run could have been interrupted, and what {out} holds at each.
#pragma once

#include <map>

#include "resume/change_log.h"

namespace harness::resume {

// An instant just before a file call takes effect, or within a write.
struct Moment {
  size_t change = 0;  // The position of that call in the log. At the end, the number of changes.
  uint64_t torn = 0;  // How many bytes of a write have reached the file.

  // A file that is written in many calls is cut at only a few places. This is the number of moments
  // that this one stands for, itself included.
  uint64_t weight = 1;
};

// Returns the moments in order. The first is that of the empty folder, and the last is the end.
std::vector<Moment> list_moments(const ChangeLog& log);

// What a name stands for.
struct FolderEntry {
  enum class Kind { missing, file, folder, symlink };

  Kind kind = Kind::missing;
  FileVersion version;  // Of a file.
  std::string target;   // Of a symbolic link.

  bool operator==(const FolderEntry&) const = default;
};

// What an interruption leaves: everything, or after a power cut only synced data, with only the
// synced names or with all (see PowerCutModel).
enum class Interruption { kill, power_cut_synced_names, power_cut_all_names };

// The folder at every moment, after one kind of interruption. Moments are given by their positions.
class FolderTimeline {
 public:
  // `log` and `moments` must outlive this object.
  FolderTimeline(const ChangeLog& log, const std::vector<Moment>& moments,
                 Interruption interruption);

  Interruption interruption() const { return interruption_; }
  const FolderEntry& at(const std::string& path, size_t moment) const;

  // Returns everything at any depth under `folder`, by path.
  std::map<std::string, FolderEntry> under(const std::string& folder, size_t moment) const;

  // Returns the change that has last made or edited what is at `path`.
  const Change& last_change(const std::string& path, size_t moment) const;

  // Replaces the contents of `out` with the folder at that moment. Files and folders get their
  // recorded times, since some programs resume from the newest. Throws std::system_error.
  void rebuild(size_t moment, const std::filesystem::path& out) const;

 private:
  struct Period {
    size_t from = 0;  // The first moment with this entry.
    FolderEntry entry;
  };

  const Period* period_at(const std::string& path, size_t moment) const;
  void set(const std::string& path, size_t moment, const FolderEntry& entry);

  const ChangeLog& log_;
  const std::vector<Moment>& moments_;
  Interruption interruption_;
  std::map<std::string, std::vector<Period>> periods_;
};

// One state of the folder.
struct FolderState {
  const FolderTimeline* timeline = nullptr;
  size_t moment = 0;

  const FolderEntry& at(const std::string& path) const { return timeline->at(path, moment); }
  std::map<std::string, FolderEntry> under(const std::string& folder) const {
    return timeline->under(folder, moment);
  }
};

}  // namespace harness::resume
