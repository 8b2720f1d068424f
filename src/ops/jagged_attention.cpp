// fusee::jagged_attention: attention within each of the sequences that are packed in its operands.
//
// PyTorch has no such operator for the CPU, and reads the offsets in Python instead. This one stands in for that code
// while a function is traced, so that the offsets stay data. The operands run over head, position and feature. These
// are its plain kernels and its derivative; its formula is in families/jagged.cpp.
#include <ATen/ops/_safe_softmax.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <limits>
#include <tuple>

namespace fusee::ops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Views of the sequences of x.
std::vector<Tensor> sequences_of(const Tensor& x, const Tensor& offsets) {
  const Tensor lengths = offsets.diff().to(c10::kLong).contiguous();
  return x.split_with_sizes({lengths.const_data_ptr<int64_t>(), static_cast<size_t>(lengths.numel())}, 1);
}

c10::ScalarType computed_type(const Tensor& x) { return c10::promoteTypes(x.scalar_type(), c10::kFloat); }

std::vector<Tensor> widened_sequences(const Tensor& x, const Tensor& offsets) {
  return sequences_of(x.to(computed_type(x)), offsets);
}

/// With the heads and positions of x, and the heads of one position side by side.
Tensor packed_like(const Tensor& x, int64_t features) {
  return at::empty({x.size(1), x.size(0), features}, x.options()).transpose(0, 1);
}

void check_operands(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& query_offsets,
                    const Tensor& key_offsets) {
  TORCH_CHECK(q.dim() == 3 && k.dim() == 3 && v.dim() == 3 && q.size(0) == k.size(0) && q.size(0) == v.size(0),
              "jagged_attention: the operands must have three dimensions, and the same number of heads");
  TORCH_CHECK(q.is_floating_point() && q.dtype() == k.dtype() && q.dtype() == v.dtype(),
              "jagged_attention: the operands must have one floating dtype");
  TORCH_CHECK(query_offsets.dim() == 1 && query_offsets.sizes() == key_offsets.sizes(),
              "jagged_attention: the offsets must be vectors of one length");
}

std::tuple<Tensor, Tensor> attend_by_sequence(const Tensor& q, const Tensor& k, const Tensor& v,
                                              const Tensor& query_offsets, const Tensor& key_offsets, double scale) {
  check_operands(q, k, v, query_offsets, key_offsets);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const Tensor result = packed_like(q, v.size(2));
  const Tensor log_sum = at::empty({q.size(0), q.size(1)}, q.options().dtype(computed_type(q)));
  const auto queries = widened_sequences(q, query_offsets);
  const auto keys = widened_sequences(k, key_offsets);
  const auto values = widened_sequences(v, key_offsets);
  const auto results = sequences_of(result, query_offsets);
  const auto log_sums = sequences_of(log_sum, query_offsets);
  for (size_t i = 0; i < queries.size(); ++i) {
    const Tensor scores = queries[i].matmul(keys[i].mT()).mul_(scale);
    results[i].copy_(at::_safe_softmax(scores, -1).matmul(values[i]));
    log_sums[i].copy_(scores.logsumexp(-1));
  }
  return {result, log_sum.masked_fill_(log_sum.eq(-std::numeric_limits<double>::infinity()), 0)};
}

/// The formula starts from the result and the log-sum-exp. Here it is simpler to compute the weights again.
std::tuple<Tensor, Tensor, Tensor> differentiate_by_sequence(const Tensor& q, const Tensor& k, const Tensor& v,
                                                             const Tensor& query_offsets, const Tensor& key_offsets,
                                                             double scale, const Tensor& gradient,
                                                             const Tensor& /*result*/, const Tensor& /*log_sum*/) {
  check_operands(q, k, v, query_offsets, key_offsets);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const std::tuple all(packed_like(q, q.size(2)), packed_like(k, k.size(2)), packed_like(v, v.size(2)));
  const auto queries = widened_sequences(q, query_offsets);
  const auto keys = widened_sequences(k, key_offsets);
  const auto values = widened_sequences(v, key_offsets);
  const auto gradients = widened_sequences(gradient, query_offsets);
  const auto dq = sequences_of(std::get<0>(all), query_offsets);
  const auto dk = sequences_of(std::get<1>(all), key_offsets);
  const auto dv = sequences_of(std::get<2>(all), key_offsets);
  for (size_t i = 0; i < queries.size(); ++i) {
    const Tensor weights = at::_safe_softmax(queries[i].matmul(keys[i].mT()).mul_(scale), -1);
    const Tensor changes =
        at::_softmax_backward_data(gradients[i].matmul(values[i].mT()), weights, -1, weights.scalar_type()).mul_(scale);
    dq[i].copy_(changes.matmul(keys[i]));
    dk[i].copy_(changes.mT().matmul(queries[i]));
    dv[i].copy_(weights.mT().matmul(gradients[i]));
  }
  return all;
}

template <class Kernel>
c10::TypedOperatorHandle<Kernel> own_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Kernel>();
}

struct JaggedAttention : torch::autograd::Function<JaggedAttention> {
  static variable_list forward(AutogradContext* context, const Tensor& q, const Tensor& k, const Tensor& v,
                               const Tensor& query_offsets, const Tensor& key_offsets, double scale) {
    static const auto kForward = own_operator<decltype(attend_by_sequence)>("fusee::jagged_attention");
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const auto [result, log_sum] = kForward.call(q, k, v, query_offsets, key_offsets, scale);
    context->save_for_backward({q, k, v, query_offsets, key_offsets, result, log_sum});
    context->saved_data["scale"] = scale;
    context->mark_non_differentiable({log_sum});
    return {result, log_sum};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    static const auto kBackward = own_operator<decltype(differentiate_by_sequence)>("fusee::jagged_attention_backward");
    const variable_list saved = context->get_saved_variables();
    const auto [dq, dk, dv] = kBackward.call(saved[0], saved[1], saved[2], saved[3], saved[4],
                                             context->saved_data["scale"].toDouble(), gradients[0], saved[5], saved[6]);
    return {dq, dk, dv, {}, {}, {}};
  }
};

std::tuple<Tensor, Tensor> attend_with_history(const Tensor& q, const Tensor& k, const Tensor& v,
                                               const Tensor& query_offsets, const Tensor& key_offsets, double scale) {
  const variable_list results = JaggedAttention::apply(q, k, v, query_offsets, key_offsets, scale);
  return {results[0], results[1]};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusee, library) {
  library.def(
      "jagged_attention(Tensor q, Tensor k, Tensor v, Tensor query_offsets, Tensor key_offsets, float scale) "
      "-> (Tensor result, Tensor log_sum)");
  library.def(
      "jagged_attention_backward(Tensor q, Tensor k, Tensor v, Tensor query_offsets, Tensor key_offsets, float scale, "
      "Tensor gradient, Tensor result, Tensor log_sum) -> (Tensor, Tensor, Tensor)");
  library.impl("jagged_attention", c10::DispatchKey::CPU, attend_by_sequence);
  library.impl("jagged_attention", c10::DispatchKey::Autograd, attend_with_history);
  library.impl("jagged_attention_backward", c10::DispatchKey::CPU, differentiate_by_sequence);
  library.impl("jagged_attention_backward", c10::DispatchKey::Autograd,
               torch::autograd::autogradNotImplementedFallback());
}

}  // namespace fusee::ops
