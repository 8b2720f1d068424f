// The parts of a training step that libtorch computes with plain doubles, in a form that a trace can follow.
//
//   auto train = fusee::compile([&](const at::Tensor& x, const at::Tensor& y) {
//     optimizer.zero_grad();
//     at::Tensor loss = at::mse_loss(model(x), y);
//     loss.backward();
//     fusee::clip_grad_norm_(model->parameters(), 1.0);
//     fusee::step(optimizer);
//     return loss.detach();
//   });
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/SymFloat.h>

#include <vector>

namespace torch::optim {
class Optimizer;
}

namespace fusee {

/// `optimizer.step()`. For SGD, Adam, AdamW, RMSprop and Adagrad it compiles: each call follows the options and
/// advances the optimiser's own state. With any other optimiser the function runs eagerly.
void step(torch::optim::Optimizer& optimizer);

/// As torch::nn::utils::clip_grad_norm_, but the total norm stays a tensor.
at::Tensor clip_grad_norm_(const std::vector<at::Tensor>& parameters, const c10::SymFloat& max_norm,
                           double norm_type = 2, bool error_if_nonfinite = false);

}  // namespace fusee
