#include "ops/table.h"

#include "ops/operator_names.h"

namespace fusee::ops {

const Table& Table::instance() {
  static const Table kTable = [] {
    Table table;
    for (const auto add_family :
         {add_activations, add_arithmetic, add_attention, add_convolutions, add_factories, add_foreach,
          add_gathers,     add_jagged,     add_logic,     add_losses,       add_math,      add_normalisations,
          add_optimisers,  add_parts,      add_pools,     add_products,     add_queries,   add_rearrangements,
          add_reductions,  add_resampling, add_scatters,  add_softmaxes}) {
      add_family(table);
    }
    return table;
  }();
  return kTable;
}

const Formula* Table::find(const c10::OperatorName& name) const {
  const auto row = rows_.find(name);
  return row == rows_.end() ? nullptr : &row->second;
}

Formula Table::promoting(Formula formula, const std::vector<bool>& is_operand, Promotion promotion) {
  std::vector<size_t> operands;
  for (size_t index = 0; index < is_operand.size(); ++index) {
    if (is_operand[index]) operands.push_back(index);
  }
  return [formula = std::move(formula), operands, promotion](Site& site) {
    const ScalarType dtype = site.promote(operands, promotion);
    Values results = formula(site);
    for (Value& result : results) {
      if (result.is_float() && c10::isReducedFloatingType(dtype)) result = result.to(dtype);
    }
    return results;
  };
}

void Table::for_each(std::string_view names, const std::string& each) {
  insert(names, [name = parse_names(each).front()](Site& site) {
    const Formula& formula = instance().rows_.at(name);
    const c10::OperatorHandle op =
        c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(), name.overload_name.c_str());
    Values results;
    for (size_t index = 0; index < site.result_count(); ++index) {
      Site item = site.item(index, op.schema());
      results.push_back(formula(item).front());
    }
    return results;
  });
}

void Table::insert(std::string_view names, const Formula& formula) {
  for (const c10::OperatorName& name : parse_names(names)) {
    const bool is_new = rows_.emplace(name, formula).second;
    TORCH_INTERNAL_ASSERT(is_new, name, " has two formulas");
  }
}

}  // namespace fusee::ops
