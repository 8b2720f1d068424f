// The backward pass of attention as one loop nest, which stores no scores. See attention.h for the words.
//
// A task takes all the rows that share their keys, so no two tasks add to one gradient. For each chunk of the keys and
// each block of the rows it makes two matrices on the stack, and three products of them:
//
//   weights = exp(scores - log_sum)                      dv += weights.mT @ gradient
//   changes = weights * (gradient @ v.mT - delta)        dq += changes @ k,  dk += changes.mT @ q
//
// `changes` includes the slope of the scores. This is algorithm 2 of Dao, "FlashAttention-2" (2023).
#pragma once

#include "kernels/attention.h"

namespace fusee::kernels {

struct AttentionGradients {
  /// This many neighbours in the last dimension of the batch share their keys and values, and the gradients of those.
  int64_t group = 1;
  /// That of the result.
  Attention::Input gradient;
  /// These three take coordinates among the scores. The slope is the derivative of a score by its product.
  Attention::Reader log_sum;
  Attention::Reader delta;
  Attention::Reader slope;
  /// Each may be absent. Their addresses are over the same axes as those of q, k and v.
  std::optional<Operand> dq;
  std::optional<Operand> dk;
  std::optional<Operand> dv;
};

loops::Nest build(const Attention& attention, const AttentionGradients& gradients, const loops::Target& target);
/// In vector instructions.
double gradient_cost(const Attention& attention, const loops::Target& target);

}  // namespace fusee::kernels
