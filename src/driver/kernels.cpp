#include "driver/kernels.h"

#include "runtime/parallel.h"

namespace fusee::driver {
namespace {

void on_aten_threads(int64_t most, const std::function<void()>& work) {
  runtime::parallel_for(most, 1, [&](int64_t /*begin*/, int64_t /*end*/) { work(); });
}

}  // namespace

Kernels emit_kernels(const schedule::Schedule& schedule, const codegen::Jit& jit) {
  std::vector<const loops::Nest*> nests;
  for (const schedule::Step& step : schedule.steps) {
    if (const auto* kernel = std::get_if<schedule::KernelStep>(&step)) nests.push_back(&kernel->nest);
  }
  const codegen::Library library = jit.compile(nests, on_aten_threads);

  Kernels kernels{.code = {library.owner}};
  auto next = library.kernels.begin();
  for (const schedule::Step& step : schedule.steps)
    kernels.of_step.push_back(std::holds_alternative<schedule::KernelStep>(step) ? *next++ : nullptr);
  return kernels;
}

}  // namespace fusee::driver
