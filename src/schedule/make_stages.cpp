// From a node to its stages: what each evaluates, what that reads, and the order of its loops.

#include <algorithm>
#include <numeric>

#include "schedule/split_scatters.h"
#include "schedule/stage.h"
#include "schedule/store_or_inline.h"
#include "sym/algebra.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;
using loops::Instruction;

/// A scatter with fewer independent elements than this has its serial loops outside, or threads would share lines.
constexpr int64_t kMinParallelScatter = 16;
constexpr int64_t kMinBorderRow = 16;
constexpr int kMaxRank = 12;

/// Fills in the accesses, the indices and the cost from one iteration of the stage, built and thrown away.
void survey(Stage& stage, const Storage& storage) {
  loops::Builder builder;
  sym::Exprs symbols;
  for (const Axis& axis : stage.axes) symbols.push_back(builder.open({.extent = axis.extent}));
  Inliner inliner(storage, builder);
  const auto [value, address] = stage.evaluate(inliner, storage.graph(), symbols);
  if (stage.target != graph::kNone) builder.store(builder.argument(storage.buffer(stage.target)), address, value);

  // For each instruction and each bound symbol, a bit for each loop that it depends on.
  const loops::Nest& nest = builder.nest();
  std::vector<uint64_t> loops_of;
  std::unordered_map<int64_t, uint64_t> loops_of_bound;
  for (const Instruction& instruction : nest.instructions) {
    uint64_t used = 0;
    std::optional<uint64_t> through_data;
    instruction.index.for_each_atom([&](const sym::Atom& atom) {
      if (atom.id >= loops::Builder::kFirstBoundSymbol)
        through_data = through_data.value_or(0) | loops_of_bound[atom.id];
      if (atom.id >= 0 && atom.id < stage.rank()) used |= uint64_t{1} << atom.id;
    });
    for (const loops::Ref operand : instruction.operands) used |= loops_of[operand];
    loops_of.push_back(used | through_data.value_or(0));

    if (instruction.kind == Instruction::Kind::Bind) loops_of_bound[instruction.number] = used;
    if (instruction.kind == Instruction::Kind::Index) stage.indices.push_back(instruction.index);
    if (instruction.kind == Instruction::Kind::Compute && loops_of.back() != 0) stage.cost += info(instruction.op).cost;
    if (instruction.kind != Instruction::Kind::Load && instruction.kind != Instruction::Kind::Store) continue;
    Access& access =
        stage.accesses.emplace_back(Access{nest.buffers[instruction.number].tag, instruction.dtype,
                                           instruction.kind == Instruction::Kind::Store, instruction.index});
    if (!through_data) continue;
    access.indirection = 0;
    for (int k = 0; k < stage.rank(); ++k) {
      if ((*through_data >> k & 1) != 0) access.indirection = *access.indirection + symbols[k];
    }
  }
}

/// The extent of the inner loop, if splitting loop k there does away with the division.
std::optional<sym::Expr> period_of(const sym::Atom& division, int k, const sym::Expr& extent) {
  const std::optional<sym::Expr> step = division.lhs.slope(k);
  std::optional<sym::Expr> period = step ? sym::exact_quotient(division.rhs, *step) : std::nullopt;
  const bool splits = period && *period != 1 && *period != extent && sym::is_nonnegative(*period);
  return splits && sym::exact_quotient(extent, *period) ? period : std::nullopt;
}

/// Finds a loop that some address divides, and splits it there.
bool split_at_a_division(Stage& stage) {
  std::optional<std::pair<int, sym::Expr>> found;
  const auto look = [&](const sym::Atom& atom) {
    const bool divides = atom.kind == sym::Atom::Kind::FloorDiv || atom.kind == sym::Atom::Kind::Mod;
    if (found || !divides || !atom.rhs.is_uniform() || sym::mod(atom.lhs.offset(), atom.rhs) != 0) return;
    for (int k = 0; k < stage.rank(); ++k) {
      if (const std::optional<sym::Expr> period = period_of(atom, k, stage.axes[k].extent)) found = {k, *period};
    }
  };
  for (const Access& access : stage.accesses) access.address.for_each_atom(look);
  for (const sym::Expr& index : stage.indices) index.for_each_atom(look);
  if (found) stage.split(found->first, found->second);
  return found.has_value();
}

/// A part of a stage's source.
struct Box {
  sym::Exprs start;
  sym::Exprs sizes;
};

/// `order` lists the source's dimensions from the outermost loop in; `stage.address` is over its axes.
void add_stage(std::vector<Stage>& stages, Stage stage, const Storage& storage, const Box& box,
               const std::vector<int>& order, const std::vector<int>& serial_dims = {}) {
  if (sym::product(box.sizes) == 0) return;
  stage.coordinates = box.start;
  for (const int dim : order) {
    if (box.sizes[dim] == 1) continue;
    stage.coordinates[dim] = box.start[dim] + sym::Expr::index(stage.rank(), box.sizes[dim]);
    stage.axes.push_back({box.sizes[dim], std::ranges::find(serial_dims, dim) != serial_dims.end()});
  }
  stage.address = stage.address.substitute(stage.coordinates);
  survey(stage, storage);
  while (stage.rank() < kMaxRank && split_at_a_division(stage)) {
  }
  stages.push_back(std::move(stage));
}

void add_stage(std::vector<Stage>& stages, Stage stage, const Storage& storage, const std::vector<int>& order,
               const std::vector<int>& serial_dims = {}) {
  const sym::Exprs& sizes = storage.graph().type(stage.source).sizes;
  add_stage(stages, std::move(stage), storage, {sym::Exprs(sizes.size()), sizes}, order, serial_dims);
}

/// Stores `source` in the buffer of the node's result, with these strides from this offset.
void add_store(std::vector<Stage>& stages, const Storage& storage, const Node& node, ValueId source,
               const sym::Exprs& strides, const sym::Expr& offset) {
  Type region = storage.graph().type(source);
  region.strides = strides;
  const sym::Expr address = offset + sym::dot(graph::axes(region.sizes), strides);
  add_stage(stages, {.node = &node, .source = source, .target = node.result(), .address = address}, storage,
            region.order());
}

/// Where a Pad puts its input's first element, if all it does is to add a border of whole, long rows.
std::optional<sym::Exprs> corner_within_border(const graph::Graph& graph, const Node& node) {
  if (node.kind != Kind::Pad) return std::nullopt;
  const Type& inner = graph.type(node.inputs[0]);
  const Type& outer = graph.type(node.result());
  if (inner.rank() != outer.rank()) return std::nullopt;
  sym::Exprs corner = graph::axes(outer.sizes);
  for (int dim = 0; dim < outer.rank(); ++dim) {
    corner[dim] = corner[dim] - node.map[dim];
    const sym::Expr border = outer.sizes[dim] - inner.sizes[dim];
    if (!corner[dim].is_constant() || !border.is_constant() || !sym::is_within(corner[dim], border + 1))
      return std::nullopt;
    if (outer.strides[dim] == 1 && outer.sizes[dim] != 1 &&
        (border != 0 || outer.sizes[dim].estimate() < kMinBorderRow))
      return std::nullopt;
  }
  return corner;
}

/// The border side by side, and then the inside, which so needs no mask and can be the epilogue of a product.
void add_bordered(std::vector<Stage>& stages, const Storage& storage, const Node& node, const sym::Exprs& corner) {
  const sym::Exprs& inner = storage.graph().type(node.inputs[0]).sizes;
  const Type& outer = storage.graph().type(node.result());
  const sym::Expr address = sym::dot(graph::axes(outer.sizes), outer.strides);
  for (int dim = 0; dim < outer.rank(); ++dim) {
    const sym::Expr end = corner[dim] + inner[dim];
    for (const auto& [start, length] : {std::pair(sym::Expr(), corner[dim]), std::pair(end, outer.sizes[dim] - end)}) {
      Box side{sym::Exprs(outer.rank()), outer.sizes};
      side.start[dim] = start;
      side.sizes[dim] = length;
      add_stage(stages, {.node = &node, .source = node.result(), .target = node.result(), .address = address}, storage,
                side, outer.order());
    }
  }
  add_store(stages, storage, node, node.inputs[0], outer.strides, sym::dot(corner, outer.strides));
}

void add_reduction(std::vector<Stage>& stages, const Storage& storage, const Node& node) {
  const Type& result = storage.graph().type(node.result());
  std::vector<int> order = storage.graph().type(node.inputs[0]).order();
  std::ranges::stable_partition(order, [&](int dim) { return !std::ranges::binary_search(node.dims, dim); });
  add_stage(stages,
            {.action = Stage::Action::Reduce,
             .node = &node,
             .source = node.inputs[0],
             .target = node.result(),
             .address = sym::dot(graph::axes(result.sizes), result.strides)},
            storage, order, node.dims);
}

void add_scatter(std::vector<Stage>& stages, const Storage& storage, const Node& node) {
  const Type& source = storage.graph().type(node.inputs[1]);
  std::vector<int> serial;
  std::vector<int> parallel;
  int64_t independent = 1;
  for (int dim = 0; dim < source.rank(); ++dim) {
    const bool is_parallel = is_independent(storage.graph(), node, dim);
    (is_parallel ? parallel : serial).push_back(dim);
    if (is_parallel) independent *= source.sizes[dim].estimate();
  }
  std::vector<int> order = parallel;
  order.insert(independent < kMinParallelScatter ? order.begin() : order.end(), serial.begin(), serial.end());
  add_stage(stages,
            {.action = Stage::Action::Scatter, .node = &node, .source = node.inputs[1], .target = node.result()},
            storage, order, serial);
}

}  // namespace

std::vector<Stage> make_stages(const Storage& storage, const Node& node) {
  const graph::Graph& graph = storage.graph();
  std::vector<Stage> stages;
  if (node.kind == Kind::Require || node.kind == Kind::Guard) {
    add_stage(stages, {.action = Stage::Action::Check, .node = &node, .source = node.inputs[0]}, storage,
              graph.type(node.inputs[0]).order());
  } else if (node.kind == Kind::Update) {
    add_store(stages, storage, node, node.inputs[1], node.map, node.offset);
  } else if (node.kind == Kind::Scatter) {
    add_scatter(stages, storage, node);
  } else if (node.kind == Kind::Reduce && !is_short_reduction(graph, node)) {
    add_reduction(stages, storage, node);
  } else if (node.kind == Kind::Cat && !is_interleaving(graph, node)) {
    const sym::Exprs& strides = graph.type(node.result()).strides;
    sym::Expr start;
    for (const ValueId part : node.inputs) {
      add_store(stages, storage, node, part, strides, start * strides[node.dims[0]]);
      start = start + graph.type(part).sizes[node.dims[0]];
    }
  } else if (const std::optional<sym::Exprs> corner = corner_within_border(graph, node)) {
    add_bordered(stages, storage, node, *corner);
  } else {
    add_store(stages, storage, node, node.result(), graph.type(node.result()).strides, 0);
  }
  return stages;
}

}  // namespace fusee::schedule
