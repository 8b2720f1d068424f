#include "api/cpp/stock_steps.h"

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

struct Lookout {
  tracing::Tracer* tracer;
  const void* stack_top;
};

/// The profiler's callbacks take no state.
thread_local const Lookout* lookout = nullptr;

std::unique_ptr<at::ObserverContext> look_for_step(const at::RecordFunction& call) {
  const bool may_be_update = !c10::GradMode::is_enabled() && std::string_view(call.name()).ends_with('_');
  if (!may_be_update || lookout == nullptr || !tracing::Tracer::is_recording()) return nullptr;
  if (const std::string_view name = stepping_optimiser(lookout->stack_top); !name.empty()) {
    lookout->tracer->refuse(c10::str("it calls torch::optim::", name,
                                     "::step(), whose numbers a trace would keep for good. ",
                                     name == "LBFGS" ? "Compile its closure instead."
                                                     : "Call fusee::step(optimizer), from <fusee/optim.h>, instead."));
  }
  return nullptr;
}

}  // namespace

void run_without_stock_steps(tracing::Tracer& tracer, c10::function_ref<void()> function) {
  const Lookout own{&tracer, __builtin_frame_address(0)};
  const at::CallbackHandle observer =
      at::addThreadLocalCallback(at::RecordFunctionCallback(look_for_step).scopes({at::RecordScope::FUNCTION}));
  const auto stop = c10::make_scope_exit([observer, before = std::exchange(lookout, &own)] {
    at::removeCallback(observer);
    lookout = before;
  });
  function();
}

}  // namespace fusee::api
