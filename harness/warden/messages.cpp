#include "warden/messages.h"

#include <nlohmann/json.hpp>

namespace harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StartRank, command, environment, subject, is_reference, rank,
                                   ranks, meeting_folder, backend, device, local_rank, local_ranks,
                                   log, intercepts_files, intercepts_renames)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReportedBytes, name, size, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PassBarrier, trained_bytes, shared)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Control, kind, step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BeginCase, scenario_name, source, index, seed, steps_taken,
                                   checkpoint_folder, setup_timeout, loaded_versions, reads_back,
                                   trees, trained_bytes, control)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TakeStep, loaded_versions, versions, nth, timed, cold_cache,
                                   omitted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, shared, stand_in)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, seconds, has_host_peak, extra_host_bytes,
                                   extra_device_bytes, extra_reserved_device_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, state, path, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Capabilities, versions, functions, devices, own_gpu, gpu,
                                   shows_stacks, fresh_groups)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, status, message, findings, called, raised,
                                   missed_refusal, lost_peer, injected, unchecked_reason, stacks,
                                   versions, cost, trained_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReady, capabilities)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AtBarrier, trained_bytes, shared)

void to_json(Json& /*json*/, const EndCase& /*end*/) {}
void from_json(const Json& /*json*/, EndCase& /*end*/) {}

namespace {

// The header is the index of the variant's alternative. The value goes in the payload as CBOR,
// which unlike JSON can carry a file name that is not UTF-8.
template <class Variant>
void send_variant(Channel& channel, const Variant& message) {
  std::string payload;
  Json::to_cbor(std::visit([](const auto& each) { return Json(each); }, message), payload);
  channel.send(message.index(), payload);
}

template <class Variant>
Variant receive_variant(Channel& channel) {
  Variant message = one_of_each<Variant>().at(channel.receive().get<size_t>());
  std::visit([&](auto& each) { Json::from_cbor(channel.read_payload()).get_to(each); }, message);
  return message;
}

}  // namespace

void send(Channel& channel, const Request& request) {
  send_variant(channel, request);
}

Request receive_request(Channel& channel) {
  return receive_variant<Request>(channel);
}

void send(Channel& channel, const Reply& reply) {
  send_variant(channel, reply);
}

Reply receive_reply(Channel& channel) {
  return receive_variant<Reply>(channel);
}

}  // namespace harness
