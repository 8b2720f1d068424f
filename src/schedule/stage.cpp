#include "schedule/stage.h"

#include <algorithm>
#include <set>

#include "schedule/in_place.h"
#include "sym/algebra.h"

namespace fusee::schedule {
namespace {

sym::Exprs symbols_of(const std::vector<Axis>& axes) {
  sym::Exprs symbols;
  symbols.reserve(axes.size());
  for (const Axis& axis : axes) symbols.push_back(sym::Expr::index(static_cast<int>(symbols.size()), axis.extent));
  return symbols;
}

}  // namespace

int64_t Stage::iterations(int begin, int end) const {
  int64_t product = 1;
  for (int k = begin; k < end; ++k) product *= axes[k].length();
  return product;
}

sym::Expr Stage::size() const {
  sym::Expr product = 1;
  for (const Axis& axis : axes) product = product * axis.extent;
  return product;
}

int Stage::parallel_rank() const { return static_cast<int>(std::ranges::find_if(axes, &Axis::serial) - axes.begin()); }

bool Stage::overtakes_itself() const {
  const Access& write = accesses.back();
  return std::ranges::any_of(accesses, [&](const Access& read) {
    if (read.writes || read.buffer != write.buffer) return false;
    return action == Action::Scatter || read.address != write.address || read.dtype != write.dtype;
  });
}

void Stage::reindex(std::vector<Axis> new_axes, const sym::Exprs& symbols) {
  axes = std::move(new_axes);
  const auto rewrite = [&](sym::Expr& expr) { expr = expr.substitute(symbols); };
  std::ranges::for_each(coordinates, rewrite);
  std::ranges::for_each(indices, rewrite);
  rewrite(address);
  for (Access& access : accesses) {
    rewrite(access.address);
    if (access.indirection) rewrite(*access.indirection);
  }
}

void Stage::split(int k, const sym::Expr& inner) {
  std::vector<Axis> finer = axes;
  finer[k].extent = sym::divide(axes[k].extent, inner).quotient;
  finer.insert(finer.begin() + k + 1, {inner, axes[k].serial});
  sym::Exprs symbols = symbols_of(finer);
  symbols[k] = symbols[k] * inner + symbols[k + 1];
  symbols.erase(symbols.begin() + k + 1);
  reindex(std::move(finer), symbols);
}

bool Stage::can_merge(int k) const {
  const auto walks_as_one = [&](const sym::Expr& expr) {
    const std::optional<sym::Expr> inner = expr.slope(k + 1);
    return inner && expr.slope(k) == *inner * axes[k + 1].extent;
  };
  return axes[k].serial == axes[k + 1].serial && std::ranges::all_of(indices, walks_as_one) &&
         std::ranges::all_of(accesses, walks_as_one, &Access::address);
}

void Stage::merge(int k) {
  const sym::Expr inner = axes[k + 1].extent;
  std::vector<Axis> coarser = axes;
  coarser[k].extent = coarser[k].extent * inner;
  coarser.erase(coarser.begin() + k + 1);
  sym::Exprs symbols = symbols_of(coarser);
  symbols.insert(symbols.begin() + k + 1, sym::mod(symbols[k], inner));
  symbols[k] = sym::floor_div(symbols[k], inner);
  reindex(std::move(coarser), symbols);
}

std::pair<loops::Ref, sym::Expr> Stage::evaluate(Inliner& inliner, const graph::Graph& graph,
                                                 const sym::Exprs& symbols) const {
  sym::Exprs at = coordinates;
  for (sym::Expr& coordinate : at) coordinate = coordinate.substitute(symbols);
  const loops::Ref value = source == target ? inliner.compute(source, at) : inliner.element(source, at);
  if (action != Action::Scatter) return {value, address.substitute(symbols)};
  return {value, sym::dot(inliner.apply_map(*node, at), graph.type(target).strides)};
}

bool can_repeat(std::span<const Stage* const> stages) {
  std::set<graph::ValueId> read;
  for (const Stage* stage : stages) {
    if (overwrites_base(*stage->node)) return false;
    for (const Access& access : stage->accesses) {
      if (!access.writes) read.insert(access.buffer);
      if (access.writes && read.contains(access.buffer)) return false;
    }
  }
  return true;
}

}  // namespace fusee::schedule
