// The rules for an Attention node: see attention.h.
#include "graph/attention.h"
#include "graph/node_rules.h"

namespace fusee::graph {
namespace {

class AttentionVerifier : NodeRules {
 public:
  AttentionVerifier(const Graph& graph, const Node& node) : NodeRules(graph, node) {}

  void verify() const {
    const int floats = (is_gradient(*node_) ? kDelta : kFill) + 1;
    require(input_count() == floats || input_count() == floats + 2, "the number of inputs must be ", floats, " or ",
            floats + 2);
    require(result().dtype == c10::kFloat || result().dtype == c10::kDouble, "the result must be f32 or f64");
    operands();
    for (int i = 0; i < floats; ++i) {
      i == kKeep ? require(input(i).dtype == c10::kBool, "the condition must be bool") : keeps_dtype(i);
      require(i < kScale || i == kGradient || broadcasts(input(i).sizes, with_columns(kQueries, keys())), "input ", i,
              " must broadcast to the scores");
    }
    for (const ValueId offsets : offsets_of(*node_)) {
      const Type& type = graph_->type(offsets);
      require(type.dtype == c10::kLong && type.rank() == 1 && type.sizes == input(floats).sizes,
              "the offsets must be i64 vectors of one length");
    }
    require(node_->constant.isDouble(), "the constant must be a float");
    require(result().sizes == part_sizes(), "the sizes of q, k and v must fit the result");
  }

 private:
  const sym::Expr& keys() const { return input(kKeys).sizes.end()[-2]; }

  sym::Exprs with_columns(int index, const sym::Expr& columns) const {
    sym::Exprs sizes = input(index).sizes;
    sizes.back() = columns;
    return sizes;
  }

  void operands() const {
    const int rank = input(kQueries).rank();
    require(rank >= 2 && input(kKeys).rank() == rank && input(kValues).rank() == rank,
            "q, k and v must have one rank, of 2 or more");
    sym::Exprs sizes = input(kQueries).sizes;
    sizes[rank - 2] = keys();
    if (is_gradient(*node_) && rank > 2) sizes[rank - 3] = input(kKeys).sizes[rank - 3];
    require(input(kKeys).sizes == sizes && with_columns(kValues, sizes.back()) == sizes,
            "the sizes of k and v must fit those of q");
  }

  sym::Exprs part_sizes() const {
    sym::Exprs sizes = with_columns(kQueries, input(kValues).sizes.back());
    if (node_->op == scalar::Op::Log) sizes.pop_back();
    if (!is_gradient(*node_)) return sizes;
    require(node_->dims.size() == 1 && node_->dims[0] >= kQueries && node_->dims[0] <= kValues,
            "dims must name q, k or v");
    require(input(kGradient).sizes == sizes, "the gradient must have the sizes of the attention's result");
    return input(node_->dims[0]).sizes;
  }
};

}  // namespace

void verify_attention(const Graph& graph, const Node& node) { AttentionVerifier(graph, node).verify(); }

}  // namespace fusee::graph
