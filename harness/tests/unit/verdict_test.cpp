// Tests the rules that turn observations into a verdict, mostly as tables of inputs and results.
#include <gmock/gmock.h>

#include "verdict/call_verdict.h"
#include "verdict/known_failures.h"
#include "verdict/timeline_tracker.h"

namespace harness {
namespace {

using Status = Outcome::Status;

Step step_with(Expect expect, std::optional<Fault::Action> action = {}) {
  Step step{.expect = std::move(expect)};
  if (action) step.fault = Fault{.action = *action};
  return step;
}

TEST(Verdict, OfOneCall) {
  const Step plain = step_with({});
  const Step must_refuse = step_with({.error = Located<ErrorKind>{ErrorKind::corrupt}});
  const Step may_refuse = step_with({.may_refuse = true});
  const Step worded = step_with({.error = must_refuse.expect.error, .message = "^sum"});
  const Step on_bad_disk = step_with({}, Fault::Action::eio);
  const Step cut_short = step_with({}, Fault::Action::short_write);

  const Invocation sound;
  const Invocation damaged{.reads_damage = true};
  const Invocation corrupt{.refusal = Refusal{ErrorKind::corrupt}};
  const Invocation peer_dead{.refusal = Refusal{ErrorKind::peer_lost}};
  const Invocation unfinished{.refusal = Refusal{ErrorKind::not_found},
                              .finds_first_save_unfinished = true};

  const std::optional<Raised> returned;
  const Raised refusal{"ValueError", "no", "", "refusal"};
  const Raised programming_error{"NameError", "x", "", "programming"};
  const Raised garbled{"AttributeError", "x", "", "programming"};
  const Raised lost{"RuntimeError", "closed", "", "connection"};
  const Raised io{"Error", "disk", "io", "refusal"};
  const Raised bad_sum{"Error", "sum differs", "corrupt", "refusal"};

  struct Row {
    const Step& step;
    const Invocation& invocation;
    std::optional<Raised> raised;
    Status of_the_reference;
    Status of_others;
  };
  const std::vector<Row> rows = {
      {plain, sound, returned, Status::ok, Status::ok},
      {plain, sound, refusal, Status::error, Status::error},
      {must_refuse, corrupt, returned, Status::wrong, Status::wrong},
      {must_refuse, corrupt, bad_sum, Status::ok, Status::ok},
      {must_refuse, corrupt, io, Status::error, Status::ok},
      {must_refuse, corrupt, programming_error, Status::error, Status::error},
      {must_refuse, corrupt, lost, Status::error, Status::error},
      {worded, corrupt, bad_sum, Status::ok, Status::ok},
      {worded, corrupt, refusal, Status::error, Status::error},
      {plain, peer_dead, lost, Status::error, Status::ok},
      {may_refuse, sound, returned, Status::ok, Status::ok},
      {may_refuse, sound, refusal, Status::refused, Status::refused},
      {may_refuse, sound, programming_error, Status::error, Status::error},
      {may_refuse, sound, lost, Status::error, Status::error},
      {may_refuse, damaged, io, Status::error, Status::refused},
      {may_refuse, damaged, programming_error, Status::error, Status::error},
      {may_refuse, damaged, garbled, Status::error, Status::refused},
      {may_refuse, damaged, lost, Status::error, Status::error},
      {may_refuse, damaged, bad_sum, Status::refused, Status::refused},
      {on_bad_disk, sound, returned, Status::ok, Status::ok},
      {on_bad_disk, sound, io, Status::ok, Status::ok},
      {on_bad_disk, sound, bad_sum, Status::error, Status::ok},
      {cut_short, sound, io, Status::error, Status::ok},
      {plain, unfinished, returned, Status::wrong, Status::ok},
      {must_refuse, unfinished, returned, Status::wrong, Status::wrong},
  };
  for (const Row& row : rows) {
    for (const bool is_reference : {true, false}) {
      Outcome outcome;
      judge_call(row.step, row.invocation, row.raised, is_reference, 2, outcome);
      EXPECT_EQ(outcome.status, is_reference ? row.of_the_reference : row.of_others)
          << "row " << &row - rows.data() << ", reference " << is_reference;
    }
  }
}

TEST(Verdict, OfMemory) {
  const Expect limited{.max_extra_memory = std::vector<int64_t>{100, 50}};
  const auto judged = [&](int position, int64_t rise, bool is_measured) {
    Outcome outcome{.cost = {.has_host_peak = is_measured, .extra_host_bytes = rise}};
    judge_cost(limited, position, outcome);
    return std::pair(outcome.findings.size(), outcome.unchecked_reason.empty());
  };
  EXPECT_THAT(judged(0, 100, true), testing::Pair(0, true));
  EXPECT_THAT(judged(1, 51, true), testing::Pair(1, true));
  EXPECT_THAT(judged(0, 0, false), testing::Pair(0, false));
}

Outcome with(Status status) {
  return {.status = status, .message = status == Status::ok ? "" : "why", .called = true};
}

TEST(Verdict, OfTwoRanks) {
  Outcome lost_peer = with(Status::error);
  lost_peer.lost_peer = true;
  Outcome missed_refusal = with(Status::wrong);
  missed_refusal.missed_refusal = true;
  const std::vector<std::tuple<Outcome, Outcome, Status>> rows = {
      {with(Status::ok), with(Status::ok), Status::ok},
      {with(Status::ok), with(Status::wrong), Status::wrong},
      {with(Status::wrong), with(Status::error), Status::error},
      {with(Status::error), with(Status::hang), Status::hang},
      {with(Status::hang), with(Status::crash), Status::crash},
      {with(Status::refused), with(Status::refused), Status::refused},
      {with(Status::refused), with(Status::ok), Status::error},
      {with(Status::refused), Outcome(), Status::refused},
      // One rank's skip excuses a failure that it can cause on a peer, such as a hang, but no
      // other.
      {with(Status::skip), with(Status::ok), Status::skip},
      {with(Status::skip), with(Status::hang), Status::skip},
      {with(Status::skip), lost_peer, Status::skip},
      {with(Status::skip), missed_refusal, Status::skip},
      {with(Status::skip), with(Status::wrong), Status::wrong},
      {with(Status::skip), with(Status::error), Status::error},
      {with(Status::skip), with(Status::crash), Status::crash},
  };
  for (const auto& row : rows) {
    const auto& [one, other, expected] = row;
    EXPECT_EQ(judge({one, other}).status, expected) << "row " << &row - rows.data();
    EXPECT_EQ(judge({other, one}).status, expected) << "row " << &row - rows.data();
  }
}

TEST(Verdict, AFaultThatNeverFiredExcusesNoException) {
  Outcome raised = with(Status::ok);
  raised.raised = "save raised OSError";
  Outcome returned = with(Status::wrong);
  returned.missed_refusal = true;
  for (const auto& [outcome, went_well] :
       {std::pair(returned, true), {raised, false}, {with(Status::wrong), false}}) {
    Outcomes outcomes = {outcome, with(Status::ok)};
    EXPECT_EQ(discount_unfired_fault(outcomes), went_well);
    EXPECT_EQ(judge(outcomes).status == Status::ok, went_well);
  }
}

TEST(Verdict, RanksAreReusedOnlyIfNothingCanBeLeftInTheirGroup) {
  Outcome refused = with(Status::ok);
  refused.raised = "load raised ValueError";
  // Each row gives the answer for the reference, for another subject, and for a subject that makes
  // new process groups for every case.
  const std::vector<std::pair<Outcome, std::array<bool, 3>>> rows = {
      {with(Status::ok), {true, true, true}},      {refused, {true, false, true}},
      {with(Status::wrong), {false, false, true}}, {with(Status::skip), {false, false, true}},
      {with(Status::hang), {false, false, false}},
  };
  for (const auto& [outcome, expected] : rows) {
    const Outcomes outcomes = {outcome, with(Status::ok)};
    const std::array found = {leaves_ranks_reusable(outcomes, true, false),
                              leaves_ranks_reusable(outcomes, false, false),
                              leaves_ranks_reusable(outcomes, false, true)};
    EXPECT_EQ(found, expected);
  }
}

// Steps 1 and 3 are saves, of which the second has an injected fault, and step 6 is a load.
TEST(Verdict, OfALoadAfterAnInterruptedSave) {
  struct Row {
    bool has_save_returned;
    std::vector<int> found_by_one;
    std::vector<int> found_by_other;
    Status expected;
  };
  const std::vector<Row> rows = {
      {false, {1}, {1}, Status::ok},    {false, {3}, {3}, Status::ok},
      {false, {1, 3}, {1}, Status::ok}, {false, {1}, {3}, Status::wrong},
      {true, {3}, {3}, Status::ok},     {true, {1}, {1}, Status::wrong},
  };
  for (const Row& row : rows) {
    TimelineTracker tracker(
        {{.loaded_versions = {{6, 1}}, .newer_saves = {{6, {3}}}}, {.loaded_versions = {{6, 3}}}});
    Outcomes save = {Outcome{.called = true, .raised = row.has_save_returned ? "" : "raised"}};
    tracker.observe(3, save);
    Outcomes load = {Outcome{.called = true, .versions = row.found_by_one},
                     Outcome{.called = true, .versions = row.found_by_other}};
    tracker.observe(6, load);
    EXPECT_EQ(judge(load).status, row.expected) << "row " << &row - rows.data();
  }
}

TEST(Verdict, AKnownFailureDescribesOnlyWhatItNames) {
  const KnownFailure known{.step = 2,
                           .verdicts = {Verdict::wrong, Verdict::error},
                           .paths = {"optim/*"},
                           .exception = "KeyError: .*lr"};
  const Problem named{{0}, {.text = "load raised KeyError: 'lr'"}};
  const Problem other{{1}, {.text = "load raised OSError: gone"}};
  const Problem follower{{1}, {.text = "load raised RuntimeError: closed"}, true};
  const Problem inside{{0}, {.state = "a", .path = "optim/lr"}};
  const Problem outside{{0}, {.state = "a", .path = "model/weight"}};
  const std::vector<std::tuple<int, Verdict, std::vector<Problem>, bool>> rows = {
      {2, Verdict::error, {named}, true},         {2, Verdict::error, {named, follower}, true},
      {2, Verdict::error, {other}, false},        {2, Verdict::error, {follower}, false},
      {2, Verdict::error, {named, other}, false}, {2, Verdict::error, {named, outside}, false},
      {1, Verdict::error, {named}, false},        {2, Verdict::hang, {named}, false},
      {2, Verdict::wrong, {inside}, true},        {2, Verdict::wrong, {inside, outside}, false},
  };
  for (const auto& row : rows) {
    const auto& [step, verdict, problems, expected] = row;
    EXPECT_EQ(matches_failure(known, step, verdict, problems), expected)
        << "row " << &row - rows.data();
  }
}

TEST(Verdict, AKnownFailureConcernsOnlyItsSubjectReleaseAndBackend) {
  const KnownFailure known{
      .subject = "pytorch", .torch = {VersionRange::parse("2.3").value()}, .backend = "gloo"};
  EXPECT_TRUE(applies_to(known, "pytorch", {{"torch", "2.3.1+cpu"}}, "gloo"));
  EXPECT_FALSE(applies_to(known, "mine", {{"torch", "2.3.1"}}, "gloo"));
  EXPECT_FALSE(applies_to(known, "pytorch", {{"torch", "2.30.0"}}, "gloo"));
  EXPECT_FALSE(applies_to(known, "pytorch", {}, "gloo"));
  EXPECT_FALSE(applies_to(known, "pytorch", {{"torch", "2.3.1"}}, "nccl"));
}

}  // namespace
}  // namespace harness
