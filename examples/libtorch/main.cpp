// Compiles a lambda and a torch::nn module, and compares each with eager libtorch. Then runs the other examples.

#include <fusee/fusee.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>
#include <torch/utils.h>

#include <cstdlib>
#include <string_view>

#include "examples.h"

namespace {

class BlockImpl : public torch::nn::Module {
 public:
  explicit BlockImpl(int64_t width)
      : linear_(register_module("linear", torch::nn::Linear(width, width))),
        norm_(register_module("norm", torch::nn::LayerNorm(torch::nn::LayerNormOptions({width})))) {}

  torch::Tensor forward(const torch::Tensor& x) { return norm_(x + torch::gelu(linear_(x))); }

 private:
  torch::nn::Linear linear_;
  torch::nn::LayerNorm norm_;
};
TORCH_MODULE(Block);

// The first call runs eagerly while fusee records it. The second, on other values, runs the machine code.
template <typename Eager, typename Compiled>
bool compare(std::string_view name, Eager& eager, Compiled& compiled) {
  compiled(torch::randn({8, 32}));
  const torch::Tensor x = torch::randn({8, 32});
  const bool is_right = torch::allclose(compiled(x), eager(x), /*rtol=*/1e-5, /*atol=*/1e-5);
  return report(name, compiled.stats(), is_right);
}

bool compile_for_inference() {
  const torch::NoGradGuard no_grad;

  auto mish = [](const torch::Tensor& x) { return x * x.exp().log1p().tanh(); };
  auto compiled_mish = fusee::compile(mish);
  const bool lambda_agrees = compare("lambda", mish, compiled_mish);

  Block block(32);
  auto compiled_block = fusee::compile(block);
  const bool module_agrees = compare("module", block, compiled_block);

  return lambda_agrees && module_agrees;
}

}  // namespace

int main() {
  const bool went_well = compile_for_inference() && change_between_calls() && train_a_network() && use_an_int8_weight();
  return went_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
