#include "api/cpp_training.h"

#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>

namespace fusee::api {
namespace {

struct StockStep {
  std::string_view optimiser;
  uintptr_t code = 0;
};

/// C++ gives no address for the code of a virtual function, but the dynamic linker does.
const std::vector<StockStep>& stock_steps() {
  static const std::vector<StockStep> steps = [] {
    std::vector<StockStep> found;
    for (const std::string_view name : {"Adagrad", "Adam", "AdamW", "LBFGS", "RMSprop", "SGD"}) {
      const std::string symbol = c10::str("_ZN5torch5optim", name.size(), name, "4stepESt8functionIFN2at6TensorEvEE");
      found.push_back({name, reinterpret_cast<uintptr_t>(dlsym(RTLD_DEFAULT, symbol.c_str()))});
    }
    return found;
  }();
  return steps;
}

/// The optimiser whose `step` has a frame below `stack_top`, or nothing. One above it has the function as its closure.
std::string_view stepping_optimiser(const void* stack_top) {
  struct Search {
    uintptr_t top;
    std::string_view found;
  } search{reinterpret_cast<uintptr_t>(stack_top), {}};
  const auto visit = [](_Unwind_Context* frame, void* state) {
    Search& own = *static_cast<Search*>(state);
    if (_Unwind_GetCFA(frame) > own.top) return _URC_END_OF_STACK;
    const auto step = std::ranges::find(stock_steps(), _Unwind_GetRegionStart(frame), &StockStep::code);
    if (step == stock_steps().end()) return _URC_NO_REASON;
    own.found = step->optimiser;
    return _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &search);
  return search.found;
}

struct Sightings {
  tracing::Tracer* tracer;
  const void* stack_top;
  TrainingWatch::Leaves leaves;

  void note_leaves(const c10::IValue& value) {
    if (value.isList()) {
      for (const c10::IValue& item : value.toListRef()) note_leaves(item);
    } else if (value.isTensor() && value.toTensor().requires_grad() && !runtime::has_history(value.toTensor())) {
      leaves.emplace(value.unsafeToTensorImpl(), value.toTensor().getIntrusivePtr());
    }
  }

  void check_write() const {
    const std::string_view name = stepping_optimiser(stack_top);
    if (name.empty()) return;
    tracer->refuse(c10::str("it calls torch::optim::", name, "::step(), whose numbers a trace would keep for good. ",
                            name == "LBFGS" ? "Compile its closure instead."
                                            : "Call fusee::step(optimizer), from <fusee/optim.h>, instead."));
  }
};

/// The profiler's callbacks take no state.
thread_local Sightings* sightings = nullptr;

std::unique_ptr<at::ObserverContext> on_operator(const at::RecordFunction& call) {
  if (sightings == nullptr || sightings->tracer->is_refused()) return nullptr;
  if (c10::GradMode::is_enabled()) {
    for (const c10::IValue& value : call.inputs()) sightings->note_leaves(value);
  } else if (std::string_view(call.name()).ends_with('_') && tracing::Tracer::is_recording()) {
    sightings->check_write();
  }
  return nullptr;
}

}  // namespace

void TrainingWatch::run(tracing::Tracer& tracer, std::span<const at::Tensor> arguments,
                        c10::function_ref<void()> function) {
  for (const at::Tensor& leaf : leaves_with_gradients()) tracer.notice(leaf);

  Sightings seen{&tracer, __builtin_frame_address(0), {}};
  const at::CallbackHandle observer = at::addThreadLocalCallback(
      at::RecordFunctionCallback(on_operator).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
  const auto stop = c10::make_scope_exit([observer, before = std::exchange(sightings, &seen)] {
    at::removeCallback(observer);
    sightings = before;
  });
  function();

  for (const at::Tensor& argument : arguments) seen.leaves.erase(argument.unsafeGetTensorImpl());
  const std::scoped_lock lock(mutex_);
  leaves_.merge(seen.leaves);
  std::erase_if(leaves_, [](const auto& entry) { return entry.second.expired(); });
}

std::vector<at::Tensor> TrainingWatch::leaves_with_gradients() {
  const std::scoped_lock lock(mutex_);
  std::vector<at::Tensor> found;
  for (const auto& entry : leaves_) {
    at::Tensor leaf(entry.second.lock());
    if (leaf.defined() && leaf.unsafeGetTensorImpl()->grad().defined()) found.push_back(std::move(leaf));
  }
  return found;
}

}  // namespace fusee::api
