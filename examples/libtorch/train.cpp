// Trains a small network with torch::nn and torch::optim. Each step is one compiled program.

#include <fusee/fusee.h>
#include <fusee/optim.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/optim/schedulers/step_lr.h>
#include <torch/utils.h>

#include <iostream>

#include "examples.h"

namespace {

class NetworkImpl : public torch::nn::Module {
 public:
  torch::Tensor forward(const torch::Tensor& x) { return output_(hidden_(x).tanh()); }

 private:
  torch::nn::Linear hidden_ = register_module("hidden", torch::nn::Linear(2, 32));
  torch::nn::Linear output_ = register_module("output", torch::nn::Linear(32, 1));
};
TORCH_MODULE(Network);

}  // namespace

bool train_a_network() {
  torch::manual_seed(0);
  Network network;
  torch::optim::Adam optimizer(network->parameters(), /*lr=*/0.03);
  torch::optim::StepLR scheduler(optimizer, /*step_size=*/100, /*gamma=*/0.5);

  auto train = fusee::compile([&](const torch::Tensor& x, const torch::Tensor& y) {
    fusee::watch(network);  // So that a later train() or eval() is seen.
    optimizer.zero_grad();
    const torch::Tensor loss = torch::mse_loss(network(x), y);
    loss.backward();
    fusee::clip_grad_norm_(network->parameters(), /*max_norm=*/1.0);
    fusee::step(optimizer);  // In the place of optimizer.step().
    return loss.detach();
  });

  torch::Tensor loss;
  for (int step = 0; step < 300; ++step) {
    const torch::Tensor x = torch::randn({64, 2});
    loss = train(x, x.sum(/*dim=*/1, /*keepdim=*/true).sin());
    scheduler.step();
  }

  const fusee::Stats stats = train.stats();
  std::cout << "train: " << stats.traces << " traces, " << stats.compiled_calls << " compiled calls, loss "
            << loss.item<double>() << '\n';
  return loss.item<double>() < 0.02;
}
