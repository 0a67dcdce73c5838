#include "faults/power_cut_model.h"

namespace harness {

void PowerCutModel::apply_sync(const std::filesystem::path& path) {
  const std::string id = identity_at(path);
  if (id.starts_with('f')) keep_contents(path, id);
  if (id.starts_with('d')) {
    forget_names(id);
    for (const auto& [name, entry] : entries_in(path)) keep_name(id, name, entry);
  }
  for (std::filesystem::path each = path; !each.empty(); each = each.parent_path()) {
    const std::string entry = identity_at(each);
    const std::string folder = identity_at(each.parent_path());
    if (entry.empty() || folder.empty() || was_ever_named(entry)) break;
    keep_name(folder, each.filename(), entry);
  }
}

void PowerCutModel::apply_sync_of_all() {
  apply_sync("");
  for (const auto& [path, id] : survivors(Names::all)) {
    if (!id.starts_with('l')) apply_sync(path);
  }
}

PowerCutModel::Identities PowerCutModel::survivors(Names names) const {
  Identities found;
  collect(names, "", identity_at(""), {}, found);
  return found;
}

// A folder that was moved can appear to be inside itself. `above` holds the folders that lead here,
// so that the recursion ends.
void PowerCutModel::collect(Names names, const std::filesystem::path& folder, const std::string& id,
                            std::set<std::string> above, Identities& found) const {
  above.insert(id);
  for (const auto& [name, entry] : names == Names::all ? entries_in(folder) : kept_names(id)) {
    if (above.contains(entry)) continue;
    found[folder / name] = entry;
    if (entry.starts_with('d')) collect(names, folder / name, entry, above, found);
  }
}

}  // namespace harness
