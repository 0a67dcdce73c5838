#include "verdict/call_verdict.h"

#include <fmt/format.h>

#include "scenario/parse_expect.h"
#include "values/text.h"

namespace harness {
namespace {

using Status = Outcome::Status;

bool is_about_a_peer(ErrorKind kind) {
  return kind == ErrorKind::peer_lost || kind == ErrorKind::timeout;
}

// Returns whether `raised` is acceptable where an error of `kind` is expected. Only the reference
// must raise that very kind.
bool satisfies(const Raised& raised, ErrorKind kind, bool is_reference, size_t members) {
  if (raised.category == "programming") return false;
  if (!is_reference) {
    return raised.category == "refusal" ||
           (raised.category == "connection" && is_about_a_peer(kind));
  }
  // The first rank to give up on a stopped peer closes its connections, so a third rank may see a
  // lost peer instead of a timeout.
  return raised.kind == name(kind) ||
         (kind == ErrorKind::timeout && members > 2 && raised.kind == name(ErrorKind::peer_lost));
}

// Returns whether the reference may raise this under `fault`, in a step that expects no error.
bool is_due_to(const Fault& fault, const Raised& raised) {
  if (fault.action == Fault::Action::short_write) return false;
  if (fault.fails_call()) return raised.kind == name(ErrorKind::io);
  return raised.kind == name(ErrorKind::peer_lost) || raised.kind == name(ErrorKind::timeout);
}

// Returns whether `raised` is an acceptable way to refuse a step that has `expect.may_refuse`.
bool is_allowed_refusal(const Raised& raised, const Invocation& invocation, bool is_reference) {
  if (!invocation.reads_damage) return raised.category == "refusal";
  if (is_reference) {
    return raised.kind == name(ErrorKind::corrupt) || raised.kind == name(ErrorKind::not_found);
  }
  // Damaged bytes can make a parser raise any exception but the one for an undefined name.
  return raised.category != "connection" && raised.type != "NameError";
}

// Adds a finding if memory rose by more than the limit. `limits` has either one entry for all
// members or one for each.
void check_memory_limit(const std::optional<std::vector<int64_t>>& limits, int position,
                        int64_t rise, const char* what, Outcome& outcome) {
  if (!limits) return;
  const int64_t limit = limits->at(limits->size() == 1 ? 0 : position);
  if (rise <= limit) return;
  outcome.findings.push_back(
      {.text = fmt::format("expected at most {} of extra {}, found a rise of {}",
                           show_bytes(static_cast<double>(limit)), what,
                           show_bytes(static_cast<double>(rise)))});
}

}  // namespace

void record_failure(Outcome& outcome, Status status, std::string message) {
  if (status <= outcome.status) return;
  outcome.status = status;
  outcome.message = std::move(message);
}

void judge_call(const Step& step, const Invocation& invocation, const std::optional<Raised>& raised,
                bool is_reference, size_t members, Outcome& outcome) {
  const char* function = info_of(invocation.call).name;
  const std::optional<Refusal>& refusal = invocation.refusal;
  if (!raised) {
    // If the first save was interrupted, a subject may return from the load and start from scratch.
    // Its template is checked later to be unchanged.
    const bool may_return =
        invocation.finds_first_save_unfinished && !is_reference && !step.expect.error;
    if (!refusal || may_return) return;
    outcome.missed_refusal = outcome.missed_refusal || outcome.status < Status::wrong;
    record_failure(outcome, Status::wrong,
                   fmt::format("expected {} to be refused with {} ({}), but it returned", function,
                               name(refusal->kind), refusal->reason));
    return;
  }
  outcome.lost_peer = raised->category == "connection";
  const std::string what =
      fmt::format("{} raised {}{}: {}", function, raised->type,
                  raised->kind.empty() ? "" : " (" + raised->kind + ")", raised->message);
  outcome.raised = what;
  if (!refusal && step.is_disrupted()) {
    if (is_reference && !is_due_to(step.fault.value(), *raised))
      record_failure(outcome, Status::error, what);
  } else if (!refusal) {
    const bool is_allowed =
        step.expect.may_refuse && is_allowed_refusal(*raised, invocation, is_reference);
    record_failure(outcome, is_allowed ? Status::refused : Status::error, what);
  } else if (!satisfies(*raised, refusal->kind, is_reference, members)) {
    record_failure(outcome, Status::error,
                   fmt::format("expected a refusal with {}, but {}", name(refusal->kind), what));
  } else if (step.expect.message && !message_matches(*step.expect.message, raised->message)) {
    record_failure(outcome, Status::error,
                   fmt::format("expected a message that matches {}, but {}",
                               quote(*step.expect.message), what));
  }
}

void judge_cost(const Expect& expect, int position, Outcome& outcome) {
  if (expect.max_extra_memory && !outcome.cost.has_host_peak) {
    outcome.unchecked_reason =
        "max_extra_memory was not checked: this system cannot reset a process's peak memory "
        "through /proc/PID/clear_refs";
  }
  check_memory_limit(expect.max_extra_memory, position, outcome.cost.extra_host_bytes, "memory",
                     outcome);
  check_memory_limit(expect.max_extra_device_memory, position, outcome.cost.extra_device_bytes,
                     "device memory", outcome);
}

}  // namespace harness
