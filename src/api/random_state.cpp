#include "api/random_state.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>

namespace fusee::api {

RandomState::RandomState(const graph::Graph& graph) {
  save(at::detail::getDefaultCPUGenerator());
  for (const graph::Node& node : graph.nodes()) {
    if (!node.call) continue;
    for (const graph::Argument& argument : node.call->arguments) {
      if (argument.constant.isGenerator()) save(argument.constant.toGenerator());
    }
  }
}

void RandomState::restore() const {
  for (auto [generator, state] : states_) {
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(state);
  }
}

void RandomState::save(at::Generator generator) {
  if (!generator.defined()) return;
  const std::scoped_lock lock(generator.mutex());
  states_.emplace_back(generator, generator.get_state());
}

}  // namespace fusee::api
