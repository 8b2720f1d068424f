// Puts the operators of torch.distributed in the words of runtime/collective.h.
#pragma once

#include "trace/hook.h"

namespace fusee::tracing {

/// Tells the listener of a call.
using Tell = c10::function_ref<void(const c10::OperatorHandle&, torch::jit::Stack&, c10::function_ref<void()> run)>;

/// Replaces the arguments at the end of `stack` by the results, which are ready. Does nothing, and gives false, if `op`
/// is no collective among a whole group, or a tensor is not plain. The hook must be listening.
bool restate_collective(const c10::OperatorHandle& op, torch::jit::Stack& stack, Tell tell);

/// Runs a function eagerly, except that the collectives which are in the journal come from there.
void run_with_journal(c10::function_ref<void()> function);

}  // namespace fusee::tracing
