#include <iostream>

#include "cli/commands.h"
#include "cli/session.h"
#include "values/text.h"

namespace harness {

int list_command(const Arguments& arguments) {
  SelectionOptions selection = runnable_selection(arguments, {});
  selection.check = [](const ScenarioFile& file, const Case& scenario,
                       const CaseAnalysis& /*analysis*/) { check_subjects({}, file, scenario); };
  for (const SelectedCase& selected : select_cases(selection)) {
    std::cout << printable(selected.name);
    if (arguments.verbose) {
      std::cout << "  ("
                << (selected.program_case.empty() ? plural(selected.analysis.first.ranks, "rank")
                                                  : "a program")
                << ")  " << printable(selected.description);
    }
    std::cout << '\n';
  }
  return kFine;
}

}  // namespace harness
