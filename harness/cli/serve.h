// `shardproof serve`, an internal command that runs cases on request and keeps their ranks in
// between. `shardproof.testing` starts it for the pytest plugin. It takes the options of `run`, and
// ends when the socket that it inherited is closed.
//
// Each request is one message (protocol/channel.h). Its payload holds scenario files and folders,
// each followed by a null byte. No payload means the bundled scenarios.
//
//   {"verb": "list", "filters": [GLOB]}  reads and validates the files. The reply has "cases", each
//                                        with its "name", its "scenario", and "program", which is
//                                        the same for the cases of one [program] and otherwise "".
//   {"verb": "run", "filters": [GLOB],   runs those cases of such a list. The reply's "results" is
//    "names": [NAME]}                    the document that `run --json` writes.
//
// A reply to either may be {"error": MESSAGE, "status": N} instead, with the status that `run`
// would exit with. The server then takes further requests.
#pragma once

#include "cli/options.h"

namespace harness {

void add_serve_command(CLI::App& app, ChosenCommand& chosen);

}  // namespace harness
