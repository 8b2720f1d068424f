// The table of size rules, and how a family adds its rows.
//
// A row names one or more overloads, as "mm bmm", and gives a function of the Site and then of the schema's first
// arguments, in order: see `Site::read` for their types. It guards what eager checks, and returns Results, nothing, or
// one Result that stands for all. In-place and out= overloads need no row, and nor does what is tagged pointwise.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "sizes/site.h"

namespace fusee::sizes {

using Rule = std::function<Results(Site&)>;

class Table {
 public:
  /// The rows of all families.
  static const Table& instance();

  /// Null if the operator has no rule. One that writes has none unless it has a row.
  const Rule* find(const c10::OperatorHandle& op) const;
  /// By the operator's full name, as "aten::add.Tensor".
  const std::unordered_map<std::string, Rule>& rows() const { return rows_; }

  /// `rule` is a function, or a lambda that captures nothing.
  template <class F>
  void add(std::string_view names, F rule) {
    insert(names, bind(+rule));
  }

  /// For the gradient operators of `forward`, named `forward_backward`, that take its arguments under the same names.
  /// A row guards those as the forward's rule does, and that the first tensor has the sizes of the forward's result.
  template <class F>
  void backward(std::string_view forward, F rule) {
    insert_backward(forward, bind(+rule));
  }

  /// Also adds the rows of each view's in-place and `_copy` forms, where it has them.
  template <class F>
  void view(std::string_view names, F rule) {
    insert_view(names, bind(+rule));
  }

 private:
  template <class Returned, class... Parameters>
  static Rule bind(Returned (*rule)(Site&, Parameters...)) {
    return [rule](Site& site) { return call(site, rule, std::index_sequence_for<Parameters...>()); };
  }

  template <class Returned, class... Parameters, size_t... kIndex>
  static Results call(Site& site, Returned (*rule)(Site&, Parameters...), std::index_sequence<kIndex...> /*indices*/) {
    if constexpr (std::is_void_v<Returned>) {
      rule(site, site.read<std::decay_t<Parameters>>(kIndex)...);
      return {};
    } else {
      return Results{rule(site, site.read<std::decay_t<Parameters>>(kIndex)...)};
    }
  }

  void insert(std::string_view names, const Rule& rule);
  void insert_backward(std::string_view forward, const Rule& rule);
  void insert_view(std::string_view names, const Rule& rule);

  std::unordered_map<std::string, Rule> rows_;
};

// Rules that several families use.

Result scalar(Site& site);
/// The sizes of x, in row-major order.
Result same_sizes(Site& site, const Tensor& x);
/// The sizes of x, in its order or in that of the argument `memory_format`.
Result same_layout(Site& site, const Tensor& x);
/// The sizes of x, with the channels last if they are in x.
Result same_format(Site& site, const Tensor& x);
/// All tensors broadcast.
Result pointwise(Site& site);

// Rules for whole classes of operators.

/// The tensors at each place of the lists broadcast.
Results pointwise_lists(Site& site);
/// Every size depends on data.
Results all_data(Site& site);

// One per file of sizes/families.
void add_data(Table& table);
void add_factories(Table& table);
void add_gradients(Table& table);
void add_images(Table& table);
void add_indexing(Table& table);
void add_jagged(Table& table);
void add_layers(Table& table);
void add_losses(Table& table);
void add_parts(Table& table);
void add_pointwise(Table& table);
void add_products(Table& table);
void add_rearrangements(Table& table);
void add_reductions(Table& table);
void add_views(Table& table);

}  // namespace fusee::sizes
