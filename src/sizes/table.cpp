#include "sizes/table.h"

#include "ops/operator_names.h"

namespace fusee::sizes {
namespace {

using ops::parse_names;

Rule copying(const Rule& view) {
  return [view](Site& site) {
    Results results = view(site);
    for (Result& result : results) result = Result(result.sizes);
    return results;
  };
}

}  // namespace

const Table& Table::instance() {
  static const Table kTable = [] {
    Table table;
    for (const auto add_family :
         {add_data, add_factories, add_gradients, add_images, add_indexing, add_jagged, add_layers, add_losses,
          add_parts, add_pointwise, add_products, add_rearrangements, add_reductions, add_views}) {
      add_family(table);
    }
    return table;
  }();
  return kTable;
}

const Rule* Table::find(const c10::OperatorHandle& op) const {
  static const Rule kPointwise = bind(pointwise);
  static const Rule kPointwiseLists = pointwise_lists;
  static const Rule kAllData = all_data;
  if (const auto row = rows_.find(toString(op.operator_name())); row != rows_.end()) return &row->second;
  if (op.schema().is_mutable()) return nullptr;
  if (op.hasTag(at::Tag::dynamic_output_shape)) return &kAllData;
  if (op.operator_name().name.starts_with("aten::_foreach_")) return &kPointwiseLists;
  return op.hasTag(at::Tag::pointwise) ? &kPointwise : nullptr;
}

void Table::insert(std::string_view names, const Rule& rule) {
  for (const c10::OperatorName& name : parse_names(names)) {
    const bool is_new = rows_.emplace(toString(name), rule).second;
    TORCH_INTERNAL_ASSERT(is_new, name, " has two size rules");
  }
}

void Table::insert_backward(std::string_view forward, const Rule& rule) {
  for (const c10::OperatorName& name : parse_names(forward)) {
    const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(), "");
    const std::string stem = name.name.substr(0, name.name.rfind("_forward"));
    insert(stem + "_backward", [op, rule](Site& site) {
      Site as_forward = site.as_call_of(op.schema());
      site.require_equal(site.read<Tensor>(0).sizes, (*instance().find(op))(as_forward).front().sizes);
      return rule(site);
    });
  }
}

void Table::insert_view(std::string_view names, const Rule& rule) {
  insert(names, rule);
  for (const auto& [name, overload] : parse_names(names)) {
    for (const auto& [suffix, form] : {std::pair("_", rule), std::pair("_copy", copying(rule))}) {
      const c10::OperatorName relative(name + suffix, overload);
      if (c10::Dispatcher::singleton().findSchema(relative)) insert(toString(relative), form);
    }
  }
}

}  // namespace fusee::sizes
