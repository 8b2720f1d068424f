#include "api/saved/portable.h"

#include <fusee/error.h>

#include <algorithm>

#include "sym/scope.h"

namespace fusee::api {
namespace {

using runtime::Boundary;

void require_portable(const Boundary& boundary, const std::vector<bool>& is_argument) {
  const auto is_passed = [&](const Boundary::Wrapper& wrapper) { return is_argument[wrapper.input]; };
  if (std::ranges::any_of(boundary.wrappers, is_passed) || !boundary.assemblies.empty()) {
    throw Error("it takes or makes a wrapper tensor, which needs its class. Pass and return the inner tensors");
  }
  if (!boundary.reshapes.empty() || std::ranges::any_of(boundary.windows, &Boundary::Window::grows)) {
    throw Error("it changes the sizes or strides of a tensor in place. Return a view instead");
  }
}

void add_sharing(const runtime::Guards& guards, std::vector<store::Input>& inputs) {
  for (const auto& [first, second] : guards.same) inputs[second].same_as = first;
  for (const int input : guards.distinct) inputs[input].is_distinct = true;
  for (const runtime::Guards::Neighbours& pair : guards.neighbours) {
    inputs[pair.second].lies_at.push_back({pair.first, pair.distance});
  }
  for (const runtime::Guards::Region& region : guards.regions) inputs[region.input].is_apart = true;
}

std::vector<store::Input> portable_inputs(const CompiledVariant& variant, const std::vector<bool>& is_argument) {
  const Boundary& boundary = variant.boundary;
  std::vector<store::Input> inputs;
  for (const runtime::TensorGuard& guard : boundary.guards.tensors) {
    inputs.push_back({.has_grad = guard.has_grad, .storage_offset = guard.offset});
    // No gradient leaves a loaded function, so it takes an argument that needs one only to use that up itself.
    if (is_argument[inputs.size() - 1]) {
      inputs.back().requires_grad = guard.requires_grad && boundary.guards.modes.grad && !variant.is_differentiable();
    } else if (!guard.has_history) {
      inputs.back().requires_grad = guard.requires_grad;
    }
  }
  int gradient = boundary.first_gradient();
  for (const int owner : boundary.gradients) inputs[gradient++].gradient_of = owner;
  for (const Boundary::Window& window : boundary.windows) {
    inputs.push_back({.window_on = store::Input::Place{window.input, window.geometry.offset}});
  }
  add_sharing(boundary.guards, inputs);
  for (const Boundary::VersionBump& bump : boundary.bumps) inputs[bump.input].bumps = bump.count;
  for (const Boundary::Flag& flag : boundary.flags) inputs[flag.input].sets_requires_grad = flag.requires_grad;
  for (const Boundary::GradientWrite& write : boundary.gradient_writes) {
    store::Input& input = inputs[write.input];
    input.sets_grad = write.result;
    input.discards_old_grad = write.discards_old;
    if (is_argument[write.input]) input.requires_grad = boundary.guards.tensors[write.input].requires_grad;
  }
  return inputs;
}

std::vector<store::Result> portable_results(const Boundary& boundary) {
  std::vector<store::Result> results;
  for (const Boundary::Result& result : boundary.results) {
    const runtime::Geometry& geometry = result.geometry;
    const graph::Type type{geometry.dtype,
                           {geometry.sizes.begin(), geometry.sizes.end()},
                           {geometry.strides.begin(), geometry.strides.end()}};
    results.push_back({result.from, result.as, result.index, {type, geometry.offset}});
  }
  for (const Boundary::Placement& placement : boundary.placements) {
    graph::Placed& placed = results[placement.result].placed;
    placed = {{placed.dtype, placement.sizes, placement.strides}, placement.offset};
  }
  return results;
}

/// The expressions must be constant.
runtime::Geometry geometry_of(const graph::Type& type, const sym::Expr& offset) {
  runtime::Geometry geometry{{.dtype = type.dtype}, offset.value()};
  for (const sym::Expr& size : type.sizes) geometry.sizes.push_back(size.value());
  for (const sym::Expr& stride : type.strides) geometry.strides.push_back(stride.value());
  return geometry;
}

void add_input(int index, const store::Input& input, bool is_written, Boundary& boundary) {
  runtime::Guards& guards = boundary.guards;
  if (input.same_as) guards.same.push_back({*input.same_as, index});
  if (input.is_distinct) guards.distinct.push_back(index);
  for (const store::Input::Place& place : input.lies_at)
    guards.neighbours.push_back({{place.input, index}, place.offset});
  if (input.is_apart) guards.regions.push_back({index, std::nullopt, is_written});
  if (input.bumps > 0) boundary.bumps.push_back({index, input.bumps});
  if (input.sets_requires_grad) boundary.flags.push_back({index, *input.sets_requires_grad});
  if (input.sets_grad) boundary.gradient_writes.push_back({index, *input.sets_grad, input.discards_old_grad});
}

void add_results(const store::Variant& variant, Boundary& boundary) {
  boundary.results_are_outputs = variant.results.size() == variant.graph.outputs.size();
  for (const auto& [from, as, index, placed] : variant.results) {
    const int position = static_cast<int>(boundary.results.size());
    boundary.results_are_outputs &= as == Boundary::Result::As::Restrided && index == position;
    Boundary::Result& result = boundary.results.emplace_back(Boundary::Result{from, as, index});
    result.geometry.dtype = placed.dtype;
    if (placed.is_constant() && placed.offset.is_constant()) {
      result.geometry = geometry_of(placed, placed.offset);
    } else {
      boundary.placements.push_back({position, placed.sizes, placed.strides, placed.offset});
    }
  }
  boundary.number_words = variant.numbers;
  boundary.prepare_exit(variant.graph.scope.get());
}

}  // namespace

store::Variant make_portable(const CompiledVariant& variant, const std::vector<bool>& is_argument) {
  const Boundary& boundary = variant.boundary;
  require_portable(boundary, is_argument);
  return {.graph = variant.forward_graph(),
          .grad_mode = boundary.guards.modes.grad,
          .autocast = boundary.guards.modes.cpu_autocast,
          .default_dtype = boundary.guards.modes.default_dtype,
          .inputs = portable_inputs(variant, is_argument),
          .sources = boundary.parameters.sources,
          .results = portable_results(boundary),
          .numbers = boundary.number_words};
}

Boundary make_boundary(const store::Variant& variant) {
  const graph::Graph& graph = variant.graph;
  std::vector<bool> is_written(variant.inputs.size());
  for (const int input : driver::written_inputs(graph)) is_written[input] = true;

  Boundary boundary;
  sym::CalculatorBuilder entry(graph.scope.get(), sym::CalculatorBuilder::Checks::Entry);
  for (int index = 0; index < std::ssize(variant.inputs); ++index) {
    const store::Input& input = variant.inputs[index];
    if (input.is_absent) continue;
    const graph::Type& type = graph.type(graph.inputs()[index]);
    if (input.window_on) {
      boundary.windows.push_back({input.window_on->input, geometry_of(type, input.window_on->offset)});
    } else {
      boundary.parameters.inputs.emplace_back(index, type.sizes, type.strides, entry);
    }
    add_input(index, input, is_written[index], boundary);
  }
  boundary.parameters.count = graph.scope ? graph.scope->free_count() : 0;
  boundary.parameters.sources = variant.sources;
  boundary.parameters.entry = std::move(entry).finish();
  add_results(variant, boundary);
  return boundary;
}

}  // namespace fusee::api
