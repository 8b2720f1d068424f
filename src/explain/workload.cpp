#include "explain/workload.h"

#include <algorithm>
#include <map>

#include "explain/example.h"
#include "graph/attention.h"
#include "graph/lifetimes.h"
#include "loops/builder.h"

namespace fusee::explain {
namespace {

using Instruction = loops::Instruction;

int flops_of(const Instruction& instruction) {
  if (!is_float(instruction.dtype)) return 0;
  if (instruction.kind == Instruction::Kind::Accumulate) return static_cast<int>(instruction.operands.size()) - 1;
  const bool computes = instruction.kind == Instruction::Kind::Compute || instruction.kind == Instruction::Kind::Store;
  if (!computes || instruction.op == scalar::Op::Cast || instruction.op == scalar::Op::Bitcast) return 0;
  if (instruction.op == scalar::Op::Fma) return 2;
  return is_math_function(instruction.op) ? info(instruction.op).cost : 1;
}

bool is_indirect(const sym::Expr& index) {
  bool found = false;
  index.for_each_atom([&](const sym::Atom& atom) { found = found || atom.id >= loops::Builder::kFirstBoundSymbol; });
  return found;
}

/// Multiplies each instruction by the loops around it.
class NestCounter {
 public:
  struct Traffic {
    double read = 0;
    double written = 0;
  };

  explicit NestCounter(const graph::Graph& graph) : graph_(graph) {}

  void add(const loops::Nest& nest) { add(nest, nest.body, 1); }

  double flops = 0;
  /// By buffer. An element that two instructions touch counts twice.
  std::map<graph::ValueId, Traffic> traffic;

 private:
  void add(const loops::Nest& nest, const std::vector<loops::Ref>& body, double iterations) {
    for (const loops::Ref ref : body) {
      const Instruction& instruction = nest.instructions[ref];
      flops += iterations * flops_of(instruction);
      if (instruction.is_access() && instruction.kind != Instruction::Kind::Prefetch) add_access(nest, instruction);
      if (instruction.kind != Instruction::Kind::Loop) continue;
      const loops::Loop& loop = nest.loops[instruction.number];
      const int64_t length = std::max(length_of(loop, /*at_end=*/false), length_of(loop, /*at_end=*/true));
      lengths_[loop.symbol] = length;
      add(nest, loop.body, iterations * static_cast<double>(length));
      lengths_.erase(loop.symbol);
    }
  }

  /// In the first, or else the last, iteration of the loops around it.
  int64_t length_of(const loops::Loop& loop, bool at_end) const {
    return example(graph_, loop.extent.substitute([&](int id) {
      const auto outer = lengths_.find(id);
      return std::optional<sym::Expr>(at_end && outer != lengths_.end() ? outer->second - 1 : 0);
    }));
  }

  void add_access(const loops::Nest& nest, const Instruction& access) {
    const loops::Buffer& buffer = nest.buffers[access.number];
    if (buffer.space == loops::Buffer::Space::Local) return;
    const bool stores = access.kind == Instruction::Kind::Store;
    const size_t width = stores                                   ? access.operands.size()
                         : access.kind == Instruction::Kind::Tile ? loops::kTileColumns
                                                                  : 1;
    auto bytes = static_cast<double>(width * size_of(access.dtype));
    const bool moves_with_all = is_indirect(access.index);
    for (const auto& [symbol, length] : lengths_) {
      if (moves_with_all || access.index.depends_on(symbol)) bytes *= static_cast<double>(length);
    }
    (stores ? traffic[buffer.tag].written : traffic[buffer.tag].read) += bytes;
  }

  const graph::Graph& graph_;
  /// Of the open loops, by symbol.
  std::map<int, int64_t> lengths_;
};

double attention_flops(const graph::Graph& graph, const graph::Node& node) {
  if (node.op == scalar::Op::Log) return 0;
  const sym::Exprs& queries = graph.type(node.inputs[graph::kQueries]).sizes;
  const sym::Exprs& values = graph.type(node.inputs[graph::kValues]).sizes;
  // The middle query sees the mean number of keys.
  const sym::Expr keys =
      1 + node.map[0].substitute([&](int axis) { return std::optional<sym::Expr>(example(graph, queries[axis]) / 2); });
  const auto at = [&](const sym::Expr& expr) { return static_cast<double>(example(graph, expr)); };
  const double scores = at(sym::product(std::span(queries).first(queries.size() - 1))) * at(keys);
  const double two_products = 2 * scores * at(queries.back() + values.back());
  // The three gradients take five products between them.
  return graph::is_gradient(node) ? two_products * 5 / 6 : two_products;
}

/// Without the padding of their tiles, which the nests would count.
double product_flops(const graph::Graph& graph, const graph::Node& node) {
  if (node.kind == graph::Kind::Attention) return attention_flops(graph, node);
  if (node.kind != graph::Kind::Matmul) return 0;
  const int64_t depth = example(graph, graph.type(node.inputs[0]).sizes.back());
  return 2 * static_cast<double>(example(graph, graph.type(node.result()).numel())) * static_cast<double>(depth);
}

bool is_jagged_attention(const graph::Node* node) {
  return node->kind == graph::Kind::Attention && !graph::offsets_of(*node).empty();
}

}  // namespace

Workload workload_of(const graph::Graph& graph, driver::Steps launch) {
  Workload work{.is_double = true};
  NestCounter counter(graph);
  for (const schedule::Step& step : launch) {
    const auto& kernel = std::get<schedule::KernelStep>(step);
    if (std::ranges::any_of(kernel.nodes, is_jagged_attention)) return {.depends_on_data = true};
    counter.flops = 0;
    counter.add(kernel.nest);
    double in_products = 0;
    for (const graph::Node* node : kernel.nodes) in_products += product_flops(graph, *node);
    work.flops += in_products > 0 ? in_products : counter.flops;
  }
  for (const auto& [buffer, traffic] : counter.traffic) {
    const auto size = static_cast<double>(example(graph, graph::bytes_of(graph.type(buffer))));
    work.bytes += std::min(traffic.read, size) + std::min(traffic.written, size);
    work.footprint += std::min(std::max(traffic.read, traffic.written), size);
    work.is_double &= graph.type(buffer).dtype != c10::kFloat && !c10::isReducedFloatingType(graph.type(buffer).dtype);
  }
  return work;
}

}  // namespace fusee::explain
