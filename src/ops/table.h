// The table of formulas, and how a family adds its rows.
//
// A row names one or more overloads, as "add.Tensor add.Scalar", and gives a function whose parameters are the
// schema's, in order. It may leave out trailing ones that it does not need, and take `const Site&` in front. It returns
// a Value, several, or nothing. See `Site::read` for the types of parameters; a Value may be a tensor or a number.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "ops/site.h"

namespace fusee::ops {

using Formula = std::function<Values(Site&)>;

class Table {
 public:
  /// The rows of all families.
  static const Table& instance();

  /// Null if the operator has no formula.
  const Formula* find(const c10::OperatorName& name) const;
  const std::unordered_map<c10::OperatorName, Formula>& rows() const { return rows_; }

  /// `formula` is a function, or a lambda that captures nothing.
  template <class F>
  void add(std::string_view names, F formula) {
    insert(names, bind(+formula));
  }

  /// The parameters of type Value arrive promoted to one dtype, in float if that is a half type. A result of that
  /// dtype is rounded once, at the end. Scalars take no part, and are not rounded to a half type; one that
  /// overflows the type that is computed in declines.
  template <class F>
  void pointwise(std::string_view names, Promotion promotion, F formula) {
    insert(names, promoting(bind(+formula), operands(+formula), promotion));
  }

  /// Rows that call the row of the operator `each` for every item of their lists. The arguments are in its order.
  void for_each(std::string_view names, const std::string& each);

 private:
  template <class Result, class... Parameters>
  static Formula bind(Result (*formula)(Parameters...)) {
    return
        [formula](Site& site) { return call<Parameters...>(site, formula, std::index_sequence_for<Parameters...>()); };
  }

  template <class Result, class... Parameters>
  static Formula bind(Result (*formula)(const Site&, Parameters...)) {
    return [formula](Site& site) {
      return call<Parameters...>(site, std::bind_front(formula, std::cref(site)),
                                 std::index_sequence_for<Parameters...>());
    };
  }

  template <class... Parameters, class F, size_t... kIndex>
  static Values call([[maybe_unused]] const Site& site, F formula, std::index_sequence<kIndex...> /*indices*/) {
    if constexpr (std::is_void_v<std::invoke_result_t<F, Parameters...>>) {
      formula(site.read<std::decay_t<Parameters>>(kIndex)...);
      return {};
    } else {
      return Values{formula(site.read<std::decay_t<Parameters>>(kIndex)...)};
    }
  }

  template <class Result, class... Parameters>
  static std::vector<bool> operands(Result (* /*formula*/)(Parameters...)) {
    return {(std::is_same_v<Parameters, Value> || std::is_same_v<Parameters, std::optional<Value>>)...};
  }

  template <class Result, class... Parameters>
  static std::vector<bool> operands(Result (* /*formula*/)(const Site&, Parameters...)) {
    return operands(static_cast<Result (*)(Parameters...)>(nullptr));
  }

  static Formula promoting(Formula formula, const std::vector<bool>& is_operand, Promotion promotion);
  void insert(std::string_view names, const Formula& formula);

  std::unordered_map<c10::OperatorName, Formula> rows_;
};

// One per file of ops/families.
void add_activations(Table& table);
void add_arithmetic(Table& table);
void add_attention(Table& table);
void add_convolutions(Table& table);
void add_factories(Table& table);
void add_foreach(Table& table);
void add_gathers(Table& table);
void add_jagged(Table& table);
void add_logic(Table& table);
void add_losses(Table& table);
void add_math(Table& table);
void add_normalisations(Table& table);
void add_optimisers(Table& table);
void add_parts(Table& table);
void add_pools(Table& table);
void add_products(Table& table);
void add_queries(Table& table);
void add_rearrangements(Table& table);
void add_reductions(Table& table);
void add_resampling(Table& table);
void add_scatters(Table& table);
void add_softmaxes(Table& table);

}  // namespace fusee::ops
