#include <iostream>

#include "cli/commands.h"
#include "supervisor/selection.h"
#include "values/text.h"

namespace harness {

int list_command(const Arguments& arguments) {
  for (const SelectedCase& selected :
       select_cases({arguments.paths, arguments.filters, {arguments.seed, arguments.device}})) {
    std::cout << printable(selected.name);
    if (arguments.verbose) {
      std::cout << "  (" << plural(selected.outline.first.ranks, "rank") << ")  "
                << printable(selected.description);
    }
    std::cout << '\n';
  }
  return kFine;
}

}  // namespace harness
