// Tests that every mistake in a scenario is found before any rank starts, and is reported with its
// place, its cause and a hint.
#include <gmock/gmock.h>

#include "model/case_analysis.h"
#include "scenario/scenario.h"
#include "values/text.h"

namespace harness {
namespace {

using testing::HasSubstr;

struct BadScenario {
  std::string text;  // "@" marks where the error must point.
  std::string words;
};

std::string with_state(const std::string& leaves) {
  return "description = 'd'\n[state.s]\n" + leaves + "\n[[step]]\nop = 'mutate'\nstate = 's'\n";
}

std::string with_top(const std::string& keys) {
  return keys + "\n" + with_state("a = 1");
}

std::string with_steps(const std::string& steps) {
  return "description = 'd'\nstep = [" + steps +
         "]\n[state.s]\nw = { tensor = [4], layout = 'shard(0)', values = [1, 2, 3, 4] }\nlr = "
         "0.5\n"
         "[state.t]\nw = { tensor = [5] }\nlr = 1\n";
}

std::string with_gather(const std::string& keys) {
  return with_steps("{ op = 'gather', from = 's', into = 'g', " + keys + " }");
}

std::string with_job(const std::string& keys, const std::string& steps) {
  return "description = 'd'\nstep = [" + steps + "]\njob.k = {}\njob.j = { " + keys + " }\n";
}

std::vector<BadScenario> bad_scenarios() {
  const std::string take = "{ op = 'get_state', job = 'k', into = 's' }, ";
  const std::string save = "{ op = 'save', from = 's', checkpoint = 'c' }, ";
  const std::string heal = "{ op = 'send', from = 'k', into = 'j', src = 0, dst = 1 }, ";
  std::string matrix = "[matrix]\n";
  for (int i = 0; i < 13; ++i) matrix += "m" + std::to_string(i) + " = [1, 2]\n";
  return {
      {with_job("optimizer = @'adamv'", take), "did you mean \"adam"},
      {with_job("lr = @0", take), "out of range"},
      {"description = 'd'\nstate = { a = { n = 1 }, b = { n = 1 } }\nsubmesh.b.members = [1, @2]\n"
       "step = [{ op = 'reshard', from = 'a', into = 'b' }]",
       "rank 2 does not take part"},
      {with_steps("{ op = 'reshard', from = 's', into = @'u' }"), "no template"},
      {with_top("hosts = @3"), "2 ranks cannot be spread over 3 hosts"},
      {with_steps("{ op = 'restart', ranks = 1, hosts = @2 }"), "1 rank cannot be spread"},
      {with_steps("{ op = 'save', from = 's', checkpoint = 'c', keep_per_rank = ['w', @'lx'] }"),
       "did you mean \"lr\""},
      {with_job("", heal + "{ op = 'train', job = @'j' }"), "since a send to rank 1"},
      {with_job("parallel = 'fsdp2'", "{ op = 'send', from = 'k', into = @'j', src = 0, dst = 1 }"),
       "under FSDP"},
      {with_job("parallel = 'fsdp1'", "{ op = 'broadcast', from = @'j', into = 'k', src = 0 }"),
       "under FSDP"},
      {with_job("parallel = 'zero'", "{ op = 'broadcast', from = @'j', into = 'k', src = 0 }"),
       "only a part"},
      {with_job("optimizer = 'sgd'", "{ op = 'broadcast', from = @'j', into = 'k', src = 0 }"),
       "does not fit the job"},
      {with_job("", "{ op = 'broadcast', from = 'k', into = @'j', src = 0, map_location = 'cpu' }"),
       "filled in place"},
      {with_job("lr = @[0.1, 0.1, 0.1]", take), "2 parameter groups"},
      {with_job("frozen = [@'hiden.bias']", take), "did you mean \"hidden.bias\""},
      {with_job("", "{ op = 'train', job = @'x' }"), "no job \"x\""},
      {with_job("", "{ op = 'gather', from = @'j', into = 's' }"), "get_state"},
      {with_job("", take + "@{ op = 'blank', from = 's', into = 'j' }"), "is a job"},
      {with_job("", "{ op = 'attach_scheduler', job = @'j' }"), "scheduler already"},
      {with_job("optimizer = 'sgd'", take + "{ op = 'set_state', job = 'j', from = @'s' }"),
       "does not fit the job"},
      {with_job(
           "",
           take + "{ op = 'mutate', state = 's' }, { op = 'set_state', job = 'j', from = @'s' }"),
       "does not fit the job"},
      {with_job("parallel = 'zero'",
                "{ op = 'get_state', job = 'j', into = 's' }, { op = 'set_state', job = 'k', from "
                "= @'s' }"),
       "has no optim/state/"},
      {with_job("", take + "{ op = 'train', job = 'k', expect.equal_to = @'s' }"), "not equal"},
      {with_job("", "{ op = 'get_state', job = 'k', into = 's', expect.equal_to = @'s' }"),
       "with itself"},
      {with_job(
           "",
           "{ op = 'train', job = 'k', expect.values = { @'model/center' = [0, 0, 0, 0, 0, 0] } }"),
       "cannot know"},
      {with_job("",
                "{ op = 'load', checkpoint = 'c', into = 'j', expect.error = 'not_found' }, { op = "
                "'train', job = @'j' }"),
       "undefined since step 1"},
      {with_gather("expect.equal_to = @'t'"), "not equal"},
      {"@", "needs the key \"description\""},
      {"@description = 'd'", "has no step"},
      {"description = @d", "valid TOML"},
      {with_top("@rank = 2"), "did you mean \"ranks\""},
      {with_top("ranks = @65"), "1 and 64"},
      {with_top("ranks = @'2'"), "must be an integer"},
      {with_top("members = [0, @2]"), "no rank 2"},
      {with_top("members = [1, @1]"), "twice"},
      {with_top("mesh = @[2, 2]"), "does not fit 2 members"},
      {with_top("timeout = @nan"), "out of range"},
      {with_top("ranks = @'${rnks}'\nmatrix.ranks = [2]"), "did you mean \"ranks\""},
      {with_top("matrix.ranks = @[]"), "no values"},
      {with_state("a = 1") + matrix + "last = @[1, 2]", "too many cases"},
      {with_state("a = @2026-01-01"), "date"},
      {with_state("a = { @shape = [2], layout = 'shard(0)' }"), "did you mean \"tensor\""},
      {"description = 'd'\nstep = [{ op = 'drop', state = 's' }]\nstate.s = @{ a = { repeat = "
       "900000, item = '" +
           std::string(2000, 'x') + "' } }",
       "too much text"},
      {with_state("a = { @tensr = [2] }"), "did you mean \"tensor\""},
      {with_state("a = { tensor = [@-1] }"), "out of range"},
      {with_state("a = { tensor = @[4000000000, 4000000000, 4] }"), "too large"},
      {with_state("a = { tensor = [2], dtype = @'flaot32' }"), "did you mean \"float32\""},
      {with_state("a = { tensor = [2], layout = @'shrd(0)' }"), "did you mean \"shard(0)\""},
      {with_state("a = { tensor = [2], layout = @'shard(1)' }"), "no dimension 1"},
      {with_state("a = { tensor = [2], layout = @'replicate, shard(0)' }"), "2 placements"},
      {with_state("a = { tensor = [2, 2], layout = @'flat' }"), "one dimension"},
      {with_state("a = { tensor = [2], dtype = 'bool', layout = @'partial' }"),
       "cannot be partial"},
      {with_state("a = { tensor = [2], device = @'gpu' }"), "\"cuda\""},
      {with_state("a = { tensor = [2], values = @[1] }"), "1 value for"},
      {with_state("a = { tensor = [1], dtype = 'int8', values = @[300] }"), "cannot hold"},
      {with_state("a = { tensor = [2], shards = @[{ rank = 0, offset = [0], size = [1] }] }"),
       "cover 1 of 2"},
      {with_state("a = { tensor = [2], shards = [@{ rank = 0, offset = [1], size = [2] }] }"),
       "does not fit"},
      {with_state("emb = { tensor = [2] }\nb = @{ tied = 'emd' }"), "did you mean \"emb\""},
      {with_state("a = @{ tied = 'b' }\nb = { tied = 'a' }"), "no tensor to tie to"},
      {with_state("a = @{ per_rank = [1] }"), "1 item for 2 members"},
      {with_state("a = { bytes = @'0g' }"), "hex"},
      {with_state("a = { dict = [[1, 2], [@1, 3]] }"), "repeated"},
      {with_state("a = { none = true, @b = 1 }"), "stands alone"},
      {with_state("a = " + std::string(62, '[') + "@[[1]]" + std::string(62, ']')), "too deeply"},
      {"description = 'd'\nstep = [{ op = 'drop', state = 's' }]\n"
       "state.s = @{ a = { repeat = 2000000, item = { repeat = 2000000, item = 1 } } }",
       "too many leaves"},
      {with_steps("{ op = @'gahter' }"), "did you mean \"gather\""},
      {with_steps("@{ op = 'gather', from = 's' }"), "needs the key \"into\""},
      {with_steps("{ op = 'drop', state = @'z' }"), "no state \"z\""},
      {with_steps("{ op = 'gather', from = 's', into = @'t' }"), "already exists"},
      {with_steps("{ op = 'save', from = 's', checkpoint = @'../up' }"), "not a checkpoint's name"},
      {with_steps("{ op = 'send', from = 's', into = 'r', src = 0, dst = @0 }"), "to itself"},
      {with_steps(save + "@{ op = 'load', checkpoint = 'c', into = 't' }"),
       "add expect.error = \"shape_mismatch\""},
      {with_steps(save + "{ op = 'load', checkpoint = 'c', into = 't', expect.error = @'io' }"),
       "is shape_mismatch, not io"},
      {with_steps("{ op = 'local', from = 's', into = 'l' }, { op = 'mutate', state = 's' }, "
                  "{ op = 'save', from = @'l', checkpoint = 'c' }"),
       "undefined on rank 0 since step 2"},
      {with_gather("fault = { rank = @2, action = 'kill' }"), "does not take part"},
      {with_gather("fault = { rank = 1, action = 'kill', nth = @2 }"), "starts only once"},
      {with_gather("fault = { rank = 1, action = 'kill', ms = @2 }"), "only a delay"},
      {with_gather("fault = { rank = 1, action = 'kill' }, expect.error = @'io'"), "is peer_lost"},
      {with_steps("{ op = 'drop', state = 't', fault = { rank = 0, action = 'stop' } }, "
                  "@{ op = 'drop', state = 's' }"),
       "put a restart step first"},
      {with_steps("@{ op = 'wait' }"), "no async save is under way"},
      {with_steps("@{ op = 'save', from = 's', checkpoint = 'c', async = true }"), "add a wait"},
      {with_steps("{ op = 'save', from = 's', checkpoint = 'c', async = true }, "
                  "{ op = 'save', from = 's', checkpoint = @'c' }, { op = 'wait' }"),
       "step 1 is still under way"},
      {with_steps(save + "{ op = 'corrupt', checkpoint = @'d', how = 'delete' }"), "no step has"},
      {with_steps(save + "{ op = 'corrupt', checkpoint = 'c', how = 'delete' }, "
                         "@{ op = 'load', checkpoint = 'c', into = 'l' }"),
       "add expect.error = \"corrupt\""},
      {with_steps(save + "{ op = 'save', from = 's', checkpoint = 'c', "
                         "fault = { rank = 0, action = 'eio' } }, "
                         "{ op = 'load', checkpoint = 'c', into = 'l', expect.values.@lr = 2 }"),
       "is 0.5 on rank 0, not 2"},
      {with_gather("to = [@3]"), "does not take part"},
      {with_gather("expect.error = @'unsupported'"), "nothing makes this gather fail"},
      {with_gather("expect.values = { @lr = 0.25 }"), "is 0.5 on rank 0, not 0.25"},
      {with_gather("expect.values = { @w = [1, 2, 3, 5] }"), "element 3 of w is 4"},
      {with_gather("expect.values = { @lrr = 0.5 }"), "did you mean \"lr\""},
      {with_gather("expect.local_shapes = { @w = [[2], [2]] }"), "local shape [4]"},
      {with_gather("expect.device = @'meta'"), "is on cpu"},
      {with_gather("expect.disjoint_from = @'g'"), "may share memory"},
      {with_gather("expect.max_extra_memory = @'64 bananas'"), "not a size"},
      {with_gather("expect.message = @'x'"), "needs expect.error"},
      {with_top("known_failure = [{ subject = 'x', step = @2, verdict = 'wrong', reason = 'r' }]"),
       "1 and 1"},
      {with_top("known_failure = [{ subject = 'x', torch = @'new' }]"), "range of versions"},
      {with_state("a = { tensor = [2], dtype = 'int8', parameter = @true }"), "be a Parameter"},
      {with_state("a = { tensor = [2], requires_grad = @true }"), "add parameter = true"},
      {with_gather("fault = { rank = 1, action = 'short_write', at = @'fsync' }"), "only a write"},
      {with_gather("fault = { rank = 1, action = 'power_cut' }, expect.error = @'io'"),
       "makes no rank raise"},
      {with_steps(save + "{ op = 'move', checkpoint = 'c', into = @'c/d' }"), "is in the way"},
      {with_steps(save + "{ op = 'move', checkpoint = 'c', into = 'd' }, "
                         "{ op = 'move', checkpoint = @'c', into = 'e' }"),
       "no step has"},
  };
}

std::optional<ScenarioError> error_of(const std::string& text) {
  try {
    analyze_case(Scenario("topic/name", text).make_case(0), {});
  } catch (const ScenarioError& error) {
    return error;
  }
  return std::nullopt;
}

TEST(ScenarioErrors, NamePlaceCauseAndHint) {
  for (auto [text, words] : bad_scenarios()) {
    SCOPED_TRACE(text);
    const std::vector<std::string> before = split(text.substr(0, text.find('@')), '\n');
    std::erase(text, '@');
    const auto error = error_of(text);
    if (!error) {
      ADD_FAILURE() << "it was accepted";
      continue;
    }
    EXPECT_EQ(error->where.line, std::ssize(before));
    EXPECT_EQ(error->where.column, std::ssize(before.back()) + 1);
    EXPECT_FALSE(error->hint.empty());
    EXPECT_THAT(error->render("file", ""), HasSubstr(words));
  }
}

TEST(ScenarioErrors, AnEndlessDottedKeyIsRefusedBeforeItIsParsed) {
  std::string key = "a";
  for (int i = 0; i < 200'000; ++i) key += ".a";
  EXPECT_THAT(error_of(key + " = 1").value().what(), HasSubstr("too deeply"));
}

TEST(ScenarioErrors, TheValidFormsAreAccepted) {
  EXPECT_FALSE(error_of(with_gather("expect.values = { w = [1, 2, 3, 4], lr = 0.5 }")));
  EXPECT_FALSE(error_of(with_state("a = { tensor = [2], layout = '(Shard(dim=-1),)' }")));
  EXPECT_FALSE(error_of(with_state("a = { tensor = [8], layout = '_StridedShard(0, sf=2)' }")));
}

TEST(ScenarioErrors, AShardedBroadcastIsUnsupportedWhateverItsValues) {
  EXPECT_FALSE(error_of(R"(
    description = 'd'
    state.s = { a = { tensor = [4] }, b = { tensor = [4], layout = 'shard(0)' } }
    state.t = { a = { tensor = [4] }, b = { tied = 'a' } }
    step = [{ op = 'broadcast', from = 's', into = 't', src = 0, expect.error = 'unsupported' }])"));
}

TEST(Scenario, KeepsTheWrittenOrderAndMatrixTypes) {
  const Scenario scenario("t/n", with_state("z = '${n}'\na = 'n=${n}$${n}'\nm.y = '${d}'") +
                                     "[matrix]\nn = [1, 2]\nd = ['x', 'y', 'z']");
  ASSERT_EQ(scenario.case_count(), 6);
  const Case last = scenario.make_case(4);
  EXPECT_EQ(last.name, "t/n[n=2,d=y]");
  const Declaration& root = last.states[0].root;
  EXPECT_EQ(root.node.keys, (std::vector<Key>{"z", "a", "m"}));
  EXPECT_EQ(show(root.items[0].node), "2");
  EXPECT_EQ(show(root.items[1].node), "\"n=2${n}\"");
}

TEST(VersionRange, ComparesNumbersNotText) {
  const auto holds = [](const char* range, const char* version) {
    return VersionRange::parse(range).value().contains(version);
  };
  EXPECT_TRUE(holds(">=2.3,<2.4", "2.3.1+cpu"));
  EXPECT_FALSE(holds(">=2.3,<2.4", "2.4.0"));
  EXPECT_FALSE(holds("<2.4", "2.14.1"));
  EXPECT_TRUE(holds("==2.6", "2.6.0a0+git"));
  EXPECT_FALSE(holds("!=2.6.*", "2.6.1"));
  EXPECT_FALSE(holds(">2.6", "2.6.0"));
  EXPECT_TRUE(holds("<=2.6", "2.6.0"));
}

}  // namespace
}  // namespace harness
