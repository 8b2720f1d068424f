// A weight that is stored in int8 and passes for a float tensor, in eager libtorch and under fusee::compile.

#include <ATen/ops/allclose.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <fusee/fusee.h>
#include <fusee/wrapper.h>

#include "examples.h"

namespace {

struct Int8 {
  at::Tensor codes;
  at::Tensor scales;

  auto fields() { return std::tie(codes, scales); }
  at::Tensor decode() const { return codes.mul(scales); }

  // Whatever it does not know runs on the decoded weight.
  static fusee::Results dispatch(const fusee::Operation& operation) {
    if (operation.name() != "aten::t") return operation.run<Int8>(&Int8::decode);
    const Int8 weight = *fusee::unwrap<Int8>(operation.arguments()[0].toTensor());
    return {fusee::wrap(Int8{weight.codes.t(), weight.scales.t()}, {.dtype = at::kFloat})};
  }
};

// With one scale for each row.
at::Tensor quantise(const at::Tensor& weight) {
  const at::Tensor scales = weight.abs().amax(/*dim=*/1, /*keepdim=*/true).div(127);
  return fusee::wrap(Int8{weight.div(scales).round().to(at::kChar), scales}, {.dtype = at::kFloat});
}

}  // namespace

bool use_an_int8_weight() {
  const at::Tensor weight = quantise(at::randn({256, 128}));
  auto layer = [&](const at::Tensor& x) { return at::linear(x, weight).relu(); };

  // The handler runs in the first call alone. The second runs machine code, which reads the codes themselves.
  auto compiled = fusee::compile(layer);
  compiled(at::randn({1, 128}));
  const at::Tensor x = at::randn({1, 128});
  const bool is_right = at::allclose(compiled(x), layer(x), /*rtol=*/1e-4, /*atol=*/1e-4);
  return report("int8", compiled.stats(), is_right);
}
