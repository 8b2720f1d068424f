// What may change between calls without a new trace: symbolic arguments, and variables that are declared as state.

#include <ATen/ops/allclose.h>
#include <ATen/ops/randn.h>
#include <fusee/fusee.h>

#include "examples.h"

namespace {

bool change_an_argument(const at::Tensor& x) {
  auto squash = [](const at::Tensor& input, const c10::SymFloat& rate) { return input.tanh().mul(at::Scalar(rate)); };
  auto compiled = fusee::compile(squash, {.strict = true});
  compiled(x, 0.5);                        // Traces.
  const at::Tensor y = compiled(x, 0.25);  // Runs machine code, with another rate.

  return report("symbol", compiled.stats(), at::allclose(y, squash(x, 0.25)));
}

bool change_a_variable(const at::Tensor& x) {
  double temperature = 1;
  int64_t calls = 0;
  auto soften = fusee::compile([&](const at::Tensor& logits) {
    fusee::write(calls, fusee::read(calls) + 1);
    return logits.div(at::Scalar(fusee::read(temperature))).softmax(-1);
  });
  soften(x);
  temperature = 2;  // The next call sees this, and counts itself.
  const at::Tensor y = soften(x);

  return report("state", soften.stats(), calls == 2 && at::allclose(y, x.div(2).softmax(-1)));
}

}  // namespace

bool change_between_calls() {
  const at::Tensor x = at::randn({4, 16});
  return change_an_argument(x) && change_a_variable(x);
}
