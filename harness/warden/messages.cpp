#include "warden/messages.h"

#include <nlohmann/json.hpp>

namespace harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StartRank, command, environment, subject, is_reference, rank,
                                   ranks, meeting_folder, backend, device, local_rank, local_ranks,
                                   log, intercepts_files, intercepts_renames)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Glimpse, name, size, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PassGate, glimpses, shared)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Control, kind, step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BeginCase, scenario_name, source, index, seed, steps_taken,
                                   scratch_folder, patience, discoveries, reads_back, trees,
                                   glimpses, control)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TakeStep, discoveries, versions, nth, timed, cold_cache, omitted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, shared, stand_in)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, seconds, has_host_peak, extra_host_bytes,
                                   extra_device_bytes, extra_reserved_device_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, state, path, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Capabilities, versions, functions, devices, own_gpu, gpu,
                                   shows_stacks, fresh_groups)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, status, message, findings, called, raised,
                                   missed_refusal, lost_peer, struck, unchecked, stacks, versions,
                                   cost, glimpses, at_gate, shared, capabilities)

namespace {

// As CBOR in the payload, which carries a file name that is not UTF-8 as it is.
void send_packed(Channel& channel, size_t kind, const Json& body) {
  std::string payload;
  Json::to_cbor(body, payload);
  channel.send(kind, payload);
}

Json unpack(Channel& channel) {
  return Json::from_cbor(channel.read_payload());
}

}  // namespace

void send(Channel& channel, const Request& request) {
  Json body;
  if (const auto* start = std::get_if<StartRank>(&request)) body = *start;
  if (const auto* begin = std::get_if<BeginCase>(&request)) body = *begin;
  if (const auto* step = std::get_if<TakeStep>(&request)) body = *step;
  if (const auto* pass = std::get_if<PassGate>(&request)) body = *pass;
  send_packed(channel, request.index(), body);
}

Request receive_request(Channel& channel) {
  const auto kind = channel.receive().get<size_t>();
  if (kind == Request(StartRank()).index()) return unpack(channel).get<StartRank>();
  if (kind == Request(BeginCase()).index()) return unpack(channel).get<BeginCase>();
  if (kind == Request(TakeStep()).index()) return unpack(channel).get<TakeStep>();
  if (kind == Request(PassGate()).index()) return unpack(channel).get<PassGate>();
  return EndCase();
}

void send(Channel& channel, const Outcome& outcome) {
  send_packed(channel, 0, outcome);
}

Outcome receive_outcome(Channel& channel) {
  channel.receive();
  return unpack(channel).get<Outcome>();
}

}  // namespace harness
