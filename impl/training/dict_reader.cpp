#include "training/dict_reader.h"

#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "plan/tree_spec.h"

namespace shardproof::detail {
namespace {

constexpr std::chrono::minutes kPendingTimeout(10);  // How long to wait for a pending tensor.

}  // namespace

std::optional<double> number_in(const State& value) {
  if (const auto* real = value.get_if<double>()) return *real;
  if (const auto* integer = value.get_if<int64_t>()) return static_cast<double>(*integer);
  const auto* tensor = value.get_if<Tensor>();
  if (tensor == nullptr || tensor->data.numel() != 1 || tensor->data.is_meta() ||
      tensor->data.is_complex())
    return std::nullopt;
  if (tensor->pending) tensor->pending->wait(kPendingTimeout);
  return tensor->data.item<double>();
}

DictReader::DictReader(const char* operation, std::string path, const State& dict)
    : operation_(operation), path_(std::move(path)), dict_(dict.get_if<Dict>()) {
  if (dict_ == nullptr) {
    throw Error(
        ErrorKind::unsupported,
        std::string(operation) + ": " + (path_.empty() ? "the state" : path_) + " is not a dict");
  }
  for (size_t i = 0; i < dict_->size(); ++i) positions_[to_text((*dict_)[i].first)] = i;
  is_read_.resize(dict_->size());
}

std::string DictReader::path_of(const std::string& key) const {
  return path_.empty() ? key : path_ + "/" + key;
}

void DictReader::fail(ErrorKind kind, const std::string& key, const std::string& cause) const {
  throw Error(kind, std::string(operation_) + ": " + path_of(key) + " " + cause);
}

const State* DictReader::find(const std::string& key) {
  const auto found = positions_.find(key);
  if (found == positions_.end()) return nullptr;
  is_read_[found->second] = true;
  return &(*dict_)[found->second].second;
}

const State& DictReader::require(const std::string& key) {
  const State* value = find(key);
  if (value == nullptr) fail(ErrorKind::missing_key, key, "is not in the state");
  return *value;
}

DictReader DictReader::dict(const std::string& key, const State& value) const {
  return {operation_, path_of(key), value};
}

double DictReader::number(const std::string& key) {
  const std::optional<double> value = number_in(require(key));
  if (!value) fail(ErrorKind::dtype_mismatch, key, "is not a number");
  return *value;
}

bool DictReader::flag(const std::string& key, bool otherwise) {
  const State* value = find(key);
  if (value == nullptr) return otherwise;
  if (value->get_if<bool>() == nullptr) fail(ErrorKind::dtype_mismatch, key, "is not a bool");
  return value->as<bool>();
}

const std::vector<State>& DictReader::sequence(const std::string& key) {
  const std::vector<State>* items = sequence_of(require(key));
  if (items == nullptr) fail(ErrorKind::dtype_mismatch, key, "is not a list or a tuple");
  return *items;
}

at::Tensor DictReader::tensor(const std::string& key, const at::Tensor& like) {
  const State& value = require(key);
  if (value.get_if<ShardedTensor>() != nullptr)
    fail(ErrorKind::unsupported, key, "is sharded; gather the state first");
  const auto* tensor = value.get_if<Tensor>();
  if (tensor == nullptr) fail(ErrorKind::dtype_mismatch, key, "is not a tensor");
  const at::Tensor& data = tensor->data;
  if (data.sizes() != like.sizes()) {
    fail(ErrorKind::shape_mismatch, key,
         c10::str("has shape ", data.sizes(), " in the state, and ", like.sizes(),
                  " in the module"));
  }
  if (data.scalar_type() != like.scalar_type()) {
    fail(ErrorKind::dtype_mismatch, key,
         c10::str("is ", data.scalar_type(), " in the state, and ", like.scalar_type(),
                  " in the module"));
  }
  if (data.is_meta() || like.is_meta()) {
    fail(ErrorKind::unsupported, key,
         std::string("is on the meta device in the ") + (data.is_meta() ? "state" : "module"));
  }
  if (tensor->pending) tensor->pending->wait(kPendingTimeout);
  return data.detach();
}

Dict DictReader::unread() const {
  Dict rest;
  for (size_t i = 0; i < dict_->size(); ++i) {
    if (!is_read_[i]) rest.push_back((*dict_)[i]);
  }
  return rest;
}

void DictReader::refuse_unread(const std::string& because) const {
  for (const auto& [key, value] : unread()) fail(ErrorKind::unexpected_key, to_text(key), because);
}

}  // namespace shardproof::detail
