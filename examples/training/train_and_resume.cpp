// A training loop that resumes from a checkpoint if there is one, and saves when it is done.
// Usage: train_and_resume CHECKPOINT LAST_STEP
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adamw.h>
#include <unistd.h>

#include <iostream>

#include "shardproof/checkpoint.h"
#include "shardproof/training.h"

namespace sp = shardproof;

namespace {

void train(const std::filesystem::path& checkpoint, int64_t last_step, const sp::Group& group) {
  at::manual_seed(0);
  torch::nn::Sequential model(torch::nn::Linear(6, 12), torch::nn::ReLU(),
                              torch::nn::Linear(12, 5));
  torch::optim::AdamW optimizer(model->parameters(), 0.01);
  sp::GroupExtras extras;
  int64_t step = 0;

  if (std::filesystem::exists(checkpoint / ".metadata")) {
    const sp::State saved = sp::load(checkpoint, group);
    sp::set_module_state(*model, saved.at("model"));
    extras = sp::set_optimizer_state(optimizer, *model, saved.at("optim"));
    step = saved.at("step").as<int64_t>();
  }

  auto& options = optimizer.param_groups()[0].options();
  for (; step < last_step; ++step) {
    const at::Tensor input = (at::arange(24.0).view({4, 6}) + step).sin();
    const at::Tensor loss = (model->forward(input) - input.slice(1, 1)).square().mean();
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    std::cout << "step " << step + 1 << ": lr " << options.get_lr() << ", loss "
              << loss.item<float>() << '\n';
    options.set_lr(options.get_lr() * 0.9);
  }

  sp::save(sp::Dict{{"model", sp::module_state(*model)},
                    {"optim", sp::optimizer_state(optimizer, *model, extras)},
                    {"step", step}},
           checkpoint, group);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: train_and_resume CHECKPOINT LAST_STEP");
  // A group of one. With more ranks, each gives its own number and all name the same file.
  const auto meeting =
      std::filesystem::temp_directory_path() / ("meeting-" + std::to_string(getpid()));
  train(argv[1], std::stoll(argv[2]), sp::Group::gloo(meeting, 0, {.ranks = {0}}));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
