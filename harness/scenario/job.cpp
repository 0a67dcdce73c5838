#include "scenario/job.h"

#include <fmt/format.h>

#include "scenario/grammar.h"
#include "scenario/toml_value.h"
#include "values/text.h"

namespace harness {
namespace {

double parse_fraction(const TomlValue& value, const char* key, double least) {
  const double number = value.as_number();
  if (!(number >= least && number <= 1)) {
    value.fail(quote(key) + " is out of range", fmt::format("give a number from {} to 1", least));
  }
  return number;
}

std::vector<double> parse_rates(const TomlValue& value) {
  std::vector<double> rates;
  for (const TomlValue& rate : value.one_or_many()) {
    rates.push_back(parse_fraction(rate, "lr", kLeastRate));
  }
  if (rates.size() == 1) rates.push_back(rates[0]);
  if (rates.size() != kParameterGroups) {
    value.fail(fmt::format("lr has {} for {} parameter groups", plural(rates.size(), "value"),
                           kParameterGroups),
               "give one for all, or one for each");
  }
  return rates;
}

}  // namespace

const std::vector<JobParameter>& job_parameters() {
  static const std::vector<JobParameter> all = {{"embed.weight", {11, 6}, 0},
                                                {"hidden.weight", {6, 6}, 0},
                                                {"hidden.bias", {6}, 1},
                                                {"head.bias", {11}, 1},
                                                {"spare", {3}, 1, false}};
  return all;
}

const Shape& job_buffer_shape() {
  static const Shape shape = {6};
  return shape;
}

std::string parse_parameter(const TomlValue& value) {
  std::vector<std::string> names;
  for (const JobParameter& parameter : job_parameters()) names.push_back(parameter.name);
  return value.as_text() == kTiedName ? names[0] : names[value.as_choice(names)];
}

DeclaredJob parse_job(const TomlValue& table) {
  const Fields fields(table, "a job", keys_of(Table::job));
  DeclaredJob job{.name = table.key,
                  .where = table.where,
                  .scheduler = fields.flag("scheduler", true),
                  .tied = fields.flag("tied", true)};
  if (const auto* optimizer = fields.find("optimizer")) {
    job.optimizer = optimizer->as_enum<DeclaredJob::Optimizer>(DeclaredJob::kOptimizers);
  }
  if (const auto* parallel = fields.find("parallel")) {
    job.parallel = parallel->as_enum<DeclaredJob::Parallel>(DeclaredJob::kParallel);
  }
  if (const auto* lr = fields.find("lr")) job.lr = parse_rates(*lr);
  if (const auto* gamma = fields.find("gamma"))
    job.gamma = parse_fraction(*gamma, "gamma", kLeastGamma);
  if (const auto* seed = fields.find("seed")) job.seed = seed->as_integer(INT64_MIN, INT64_MAX);
  if (const auto* frozen = fields.find("frozen")) {
    job.frozen.clear();
    for (const TomlValue& name : frozen->one_or_many()) job.frozen.insert(parse_parameter(name));
  }
  return job;
}

}  // namespace harness
